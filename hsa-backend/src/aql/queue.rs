//! A hardware compute queue, and what any thread may ask about it without its lock.

use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicPtr, AtomicU64};

use device_rocm::{Buffer, Caching, PAGE, Queue, QueueKind, QueueSpec};
use parking_lot::Mutex;

use super::descriptor::AmdQueue;
use super::packet::{self, Packet};
use super::ring::{ARGUMENT_BYTES, PACKETS, Ring, RingState};
use super::save_area;
use crate::signal::AmdSignal;
use crate::{Gpu, QueueClass, Result, Stall, shared};

/// A compute queue. It is never destroyed: making one takes milliseconds.
pub struct AqlQueue {
    pub(super) gpu: &'static Gpu,
    pub(super) hardware: &'static Queue,
    pub(super) slots: &'static [[AtomicU64; 8]; PACKETS],
    /// In its control page.
    descriptor: &'static AmdQueue,
    /// Where its memory for kernel arguments starts.
    pub(super) arguments: u64,
    /// The kernel descriptor in each slot, or 0. The GPU may clear the slots themselves.
    pub(super) kernels: Box<[AtomicU64; PACKETS]>,
    /// The completion signal of the last packet, or null if it has none.
    pub(super) last_signal: AtomicPtr<AmdSignal>,
    /// The channel that wrote the last packet. Changed only under the lock.
    pub user: AtomicU64,
    /// How often it was found idle and given out. Whatever was written before the last time is done.
    /// Changed only under the lock.
    pub handovers: AtomicU64,
    state: Mutex<RingState>,
}

impl AqlQueue {
    pub fn create(gpu: &'static Gpu, class: &QueueClass) -> Result<&'static Self> {
        // The trap handler must be in place before any wave runs.
        let programs = gpu.programs()?;
        let ring = Buffer::gtt(gpu.vm(), (PACKETS * size_of::<Packet>()) as u64, Caching::Uncached)?;
        for slot in shared::slice::<[AtomicU64; 8]>(&ring, 0, PACKETS) {
            slot[0].store(packet::TYPE_INVALID, Relaxed);
        }
        let control = Buffer::gtt(gpu.vm(), PAGE, Caching::Uncached)?;
        shared::view::<AmdQueue>(&control, 0).describe(gpu, ring.address(), PACKETS as u32);
        let arguments = Buffer::gtt(gpu.vm(), ARGUMENT_BYTES, Caching::Uncached)?;
        let spec = QueueSpec {
            kind: QueueKind::Compute(save_area::allocate(gpu)?),
            ring,
            control,
            read_offset: offset_of!(AmdQueue, read_dispatch_id) as u64,
            write_offset: offset_of!(AmdQueue, write_dispatch_id) as u64,
            priority: class.kfd_priority(),
        };
        let hardware = Queue::create(gpu.vm(), spec)?;
        match class {
            QueueClass::Masked(mask) => hardware.set_cu_mask(&gpu.model().compute_unit_mask(mask))?,
            // Even where grids meet in memory, this keeps two processes' grids from starving each other.
            QueueClass::Cooperative if gpu.node().gws_count > 0 => hardware.claim_gws()?,
            _ => {}
        }
        let hardware: &'static Queue = Box::leak(Box::new(hardware));
        let queue: &'static Self = Box::leak(Box::new(Self {
            gpu,
            hardware,
            slots: shared::view(&hardware.spec().ring, 0),
            descriptor: shared::view(&hardware.spec().control, 0),
            arguments: Box::leak(Box::new(arguments)).address(),
            kernels: Box::new([const { AtomicU64::new(0) }; PACKETS]),
            last_signal: AtomicPtr::default(),
            user: AtomicU64::new(0),
            handovers: AtomicU64::new(0),
            state: Mutex::new(RingState::new(class.clone())),
        }));
        // The CPU wrote our own programs, so the caches may hold other code at their addresses.
        queue.lock().write(programs.invalidate_code_packet(), 0);
        Ok(queue)
    }

    #[inline]
    pub fn lock(&'static self) -> Ring {
        Ring { queue: self, state: self.state.lock() }
    }

    pub fn try_lock(&'static self) -> Option<Ring> {
        Some(Ring { queue: self, state: self.state.try_lock()? })
    }

    #[inline]
    pub(super) fn descriptor(&self) -> &AmdQueue {
        self.descriptor
    }

    /// Whether all its work is known to be done. That takes a signal on the last packet.
    pub fn is_idle(&self) -> bool {
        // SAFETY: the pointer is null or came from a `&'static AmdSignal`.
        unsafe { self.last_signal.load(Acquire).as_ref() }
            .is_some_and(|signal| signal.value.load(Acquire) == 0)
    }

    /// The packets that the GPU has started.
    pub fn read_index(&self) -> u64 {
        self.descriptor().read_dispatch_id.load(Relaxed)
    }

    /// The packets that it has not.
    pub fn backlog(&self) -> u64 {
        self.descriptor().write_dispatch_id.load(Relaxed).saturating_sub(self.read_index())
    }

    /// The kernels that may be running. The read index passes a packet at some time between its
    /// start and its end, so this looks to both sides of it.
    pub fn kernels_in_flight(&self) -> Vec<String> {
        if self.is_idle() {
            return Vec::new();
        }
        let read = self.read_index();
        let kernel_in =
            |index: u64| Some(self.kernels[index as usize % PACKETS].load(Relaxed)).filter(|&at| at != 0);
        let started = (read.saturating_sub(2)..read).rev().find_map(kernel_in);
        let next = (read..read + self.backlog().min(1)).find_map(kernel_in);
        let mut names: Vec<_> =
            started.into_iter().chain(next).map(|kernel| self.gpu.kernel_name(kernel)).collect();
        names.dedup();
        names
    }

    pub fn stall(&self, what: &str) -> Stall {
        let (gpu, kernels) = (self.gpu.index(), self.kernels_in_flight());
        let what = match kernels.is_empty() {
            true => format!("{what}; GPU {gpu} is busy with {}", self.gpu.kernels_in_flight()),
            false => format!("{what}; GPU {gpu} is running kernel {}", kernels.join(" or ")),
        };
        Stall { what, progress: self.read_index() }
    }

    pub fn release_scratch(&'static self) {
        if let Some(mut ring) = self.try_lock().filter(|_| self.is_idle()) {
            ring.state.scratch.release(self.descriptor());
        }
    }
}
