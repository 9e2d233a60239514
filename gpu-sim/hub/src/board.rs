//! The page that every process of a machine maps.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use nix::errno::Errno;
use nix::time::{ClockId, clock_gettime};

use crate::Result;

macro_rules! counters {
    ($($variant:ident $name:literal $doc:literal,)*) => {
        /// Something that the machine counts, over all its processes.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Counter { $(#[doc = $doc] $variant),* }

        impl Counter {
            /// Every counter, with its name.
            pub const ALL: &[(Self, &str)] = &[$((Self::$variant, $name)),*];
        }
    };
}

counters! {
    Ioctls "ioctls" "Ioctls on simulated descriptors.",
    IoctlTime "ioctl_ns" "Wall time spent inside the ioctls that do not wait.",
    Packets "packets" "AQL packets of every kind.",
    Dispatches "dispatches" "Kernel launches.",
    CheckedDispatches "checked_dispatches" "Launches of the program's own kernels under `--check`.",
    SdmaPackets "sdma_packets" "SDMA packets, padding aside.",
    SdmaBytes "sdma_bytes" "Bytes that SDMA copied or filled.",
    Doorbells "doorbells" "Changes of a doorbell that the engines saw.",
    Interrupts "interrupts" "Interrupts from the GPUs.",
    Acquires "acquires" "Acquire fences of agent or system scope.",
    Releases "releases" "Release fences of agent or system scope.",
    SystemAcquires "system_acquires" "Invalidations of an L2, by a packet or a wave.",
    SystemReleases "system_releases" "Write-backs of an L2, by a packet or a wave.",
    HostArgumentBytes "host_argument_bytes" "Bytes of dispatches' arguments that lay in host memory.",
    HostCodeBytes "host_code_bytes" "Bytes of instructions that waves ran from host memory.",
    HostSignalBytes "host_signal_bytes" "Bytes of signals in host memory that packets awaited or changed.",
    ScratchWaves "scratch_waves" "The waves that could have scratch at once, summed over the dispatches that use it.",
    WaveInstructions "wave_instructions" "Instructions that waves ran.",
    WaveAccesses "wave_accesses" "Vector memory instructions that waves ran.",
    Submissions "submissions" "Command submissions on render nodes.",
    Queues "queues_created" "Queues created.",
    Oversubscriptions "oversubscriptions" "Compute queues that took a process past what its GPU runs at once.",
    PageFaults "page_faults" "GPU page faults.",
    Imports "cross_process_imports" "Imports of a buffer that another process created.",
    LostHandles "lost_handles" "Numbers that the stress mode deleted from KFD's shared table of handles.",
    Buffers "live_buffers" "VRAM and GTT buffers that exist now.",
    BuffersAtExit "buffers_at_exit" "Buffers that processes still held when they ended.",
    VramBytes "vram_bytes" "VRAM in use now.",
    PeakVramBytes "peak_vram_bytes" "The most VRAM that was in use at once.",
    GttBytes "gtt_bytes" "GTT in use now.",
    Syncobjs "live_syncobjs" "Syncobjs that exist now.",
    Violations "violations" "Broken rules.",
}

/// A word in a cache line of its own, since different threads count different things.
#[repr(align(64))]
struct Word(AtomicU64);

/// The machine's counters, its reset and the futex on which fences are awaited.
#[repr(C)]
pub struct Board {
    counters: [Word; Counter::ALL.len()],
    /// The monotonic time of the reset in nanoseconds, shifted left by 4, and the GPU; or 0.
    reset: Word,
    wakeups: AtomicU32,
}

impl Board {
    pub(crate) const SIZE: usize = 4096;

    /// Maps the first page of the machine's memory, for good.
    pub(crate) fn map(memory: BorrowedFd<'_>) -> Result<&'static Self> {
        const { assert!(size_of::<Self>() <= Self::SIZE) };
        let (protection, fd) = (libc::PROT_READ | libc::PROT_WRITE, memory.as_raw_fd());
        // SAFETY: a new mapping replaces nothing.
        let page = unsafe {
            libc::syscall(
                libc::SYS_mmap,
                0usize,
                Self::SIZE,
                protection,
                libc::MAP_SHARED,
                fd,
                0usize,
            )
        };
        // SAFETY: the page is never unmapped, and any bytes are valid atomics.
        Errno::result(page).map(|page| unsafe { &*(page as *const Self) })
    }

    /// Adds to a counter and returns its new value.
    pub fn add(&self, counter: Counter, amount: u64) -> u64 {
        self.counters[counter as usize]
            .0
            .fetch_add(amount, Ordering::Relaxed)
            + amount
    }

    pub(crate) fn subtract(&self, counter: Counter, amount: u64) {
        self.counters[counter as usize]
            .0
            .fetch_sub(amount, Ordering::Relaxed);
    }

    pub(crate) fn raise(&self, counter: Counter, value: u64) {
        self.counters[counter as usize]
            .0
            .fetch_max(value, Ordering::Relaxed);
    }

    /// The value of a counter.
    pub fn get(&self, counter: Counter) -> u64 {
        self.counters[counter as usize].0.load(Ordering::Relaxed)
    }

    /// Arranges for a reset of `gpu` after `delay`.
    pub fn schedule_reset(&self, gpu: usize, delay: Duration) {
        let time = monotonic_now()
            .saturating_add(delay)
            .as_nanos()
            .min((u64::MAX >> 4).into()) as u64;
        self.reset
            .0
            .store(time << 4 | gpu as u64, Ordering::Release);
    }

    /// The GPU that has been reset since the monotonic time `since`, if any.
    pub fn reset_since(&self, since: Duration) -> Option<usize> {
        let word = self.reset.0.load(Ordering::Acquire);
        let time = Duration::from_nanos(word >> 4);
        (word != 0 && since <= time && time <= monotonic_now()).then_some(word as usize & 15)
    }

    /// A number that changes whenever a wait for fences has ended.
    pub fn wakeups(&self) -> u32 {
        self.wakeups.load(Ordering::Acquire)
    }

    pub(crate) fn wake(&self) {
        self.wakeups.fetch_add(1, Ordering::Release);
        // SAFETY: the futex word lives for ever.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.wakeups.as_ptr(),
                libc::FUTEX_WAKE,
                i32::MAX,
            )
        };
    }

    /// Sleeps until [`Board::wakeups`] differs from `seen`, or for `limit`. A signal gives `EINTR`.
    pub fn sleep(&self, seen: u32, limit: Duration) -> Result<()> {
        let limit = libc::timespec {
            tv_sec: limit.as_secs() as i64,
            tv_nsec: limit.subsec_nanos().into(),
        };
        let word = self.wakeups.as_ptr();
        // SAFETY: both pointers outlive the call.
        match Errno::result(unsafe {
            libc::syscall(
                libc::SYS_futex,
                word,
                libc::FUTEX_WAIT,
                seen,
                ptr::from_ref(&limit),
            )
        }) {
            Err(Errno::EINTR) => Err(Errno::EINTR),
            _ => Ok(()),
        }
    }
}

/// `CLOCK_MONOTONIC`.
pub fn monotonic_now() -> Duration {
    clock_gettime(ClockId::CLOCK_MONOTONIC)
        .map(Duration::from)
        .unwrap_or_default()
}
