//! Finding out that a GPU will never finish: faults, traps, stopped queues and resets.
//!
//! KFD stops a process's queues for good after any of them, and work on one GPU may wait for work
//! on another, so the first failure holds for the whole process.

use std::fmt;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use device_rocm::{Buffer, Event, EventKind, ResetDetector, Vm};

use crate::shared::{self, Shared};
use crate::signal::AmdSignal;
use crate::{Error, Gpu, Result, System};

/// In a queue's error word. gfx11 can skip the trap of an abort, so compilers report it this way too.
const WAVE_ABORTED: u64 = 1;
/// How often a caller that only polls makes the ioctl that reveals a fault.
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// The end of all work in this process.
#[derive(Debug)]
pub enum Failure {
    /// A GPU was reset.
    Reset,
    /// A GPU touched a page that it may not.
    PageFault {
        /// The GPU's index.
        gpu: usize,
        /// The page; the kernel does not tell the exact address.
        page: u64,
        /// It is mapped, but not for writing.
        read_only: bool,
        /// The kernels in flight.
        kernels: String,
    },
    /// A wave entered the trap handler.
    Trap {
        /// The GPU's index.
        gpu: usize,
        /// Why.
        cause: TrapCause,
        /// The kernels in flight.
        kernels: String,
    },
    /// The firmware refused a packet.
    QueueStopped {
        /// The GPU's index.
        gpu: usize,
        /// The firmware's or the kernel's error bits.
        code: u64,
        /// The kernels in flight.
        kernels: String,
    },
}

/// Why a wave trapped.
#[derive(Debug)]
pub enum TrapCause {
    /// A device `assert`, with the text that it printed.
    Assert(String),
    /// `__builtin_trap`, `abort` or an arithmetic exception.
    Trap,
    /// Bytes that are no instruction.
    IllegalInstruction,
    /// An address outside every aperture, or a misaligned atomic.
    BadAddress,
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reset => write!(f, "the GPU was reset, and the work and memory on it are lost"),
            Self::PageFault { gpu, page, read_only, kernels } => {
                let kind = if *read_only { "wrote to the read-only" } else { "faulted on the" };
                write!(f, "GPU {gpu} {kind} page at {page:#x} while running {kernels}")
            }
            Self::Trap { gpu, cause, kernels } => match cause {
                TrapCause::Assert(text) => write!(f, "an assert failed on GPU {gpu} in {kernels}: {text}"),
                TrapCause::Trap => write!(f, "GPU {gpu} hit a trap in {kernels}"),
                TrapCause::IllegalInstruction => {
                    write!(f, "GPU {gpu} met an illegal instruction in {kernels}")
                }
                TrapCause::BadAddress => {
                    write!(f, "GPU {gpu} used an address outside its address space in {kernels}")
                }
            },
            Self::QueueStopped { gpu, code, kernels } => {
                write!(f, "GPU {gpu} stopped a queue with error {code:#x} at {kernels}")
            }
        }
    }
}

/// Where one GPU reports trouble. `programs/trap.s` knows the offsets of the first four fields.
#[repr(C)]
pub(crate) struct TrapRecord {
    pc: AtomicU64,
    trap_status: AtomicU64,
    mailbox: AtomicU64,
    event_id: AtomicU64,
    /// Written by the kernel, through the header of a queue's save area.
    pub queue_error: AtomicU64,
    /// Written by the firmware when it stops a queue.
    pub queue_inactive: AmdSignal,
}

// SAFETY: only atomics.
unsafe impl Shared for TrapRecord {}

pub(crate) struct Health {
    pub memory_fault: Event,
    pub reset: Event,
    records: Buffer,
    failure: OnceLock<Failure>,
    created: Instant,
    last_poll_ms: AtomicU64,
    first_fault_trap: FaultTrap,
}

/// When a wave was first seen to have trapped on a page fault. The kernel's report names the page, but
/// comes from a worker, a little later.
#[derive(Default)]
struct FaultTrap(OnceLock<Instant>);

impl FaultTrap {
    const PATIENCE: Duration = Duration::from_secs(1);

    /// Whether the kernel's report is still worth waiting for.
    fn is_recent(&self, now: Instant) -> bool {
        now < *self.0.get_or_init(|| now) + Self::PATIENCE
    }
}

impl Health {
    /// `records` is uncached, on every GPU, and has room for a record each.
    ///
    /// A reset stops the queues of every process that has KFD open, but tells only those that have a reset
    /// event by then. `witnesses` date from before KFD was opened, and cover the time between.
    pub fn new(
        vms: &[&'static Vm],
        records: Buffer,
        wake: &Event,
        witnesses: Vec<ResetDetector>,
    ) -> Result<Self> {
        for record in shared::slice::<TrapRecord>(&records, 0, vms.len()) {
            record.mailbox.store(wake.mailbox(), Relaxed);
            record.event_id.store(wake.id().into(), Relaxed);
            record.queue_inactive.connect(wake);
        }
        let (reset, failure) = (Event::new(vms, EventKind::Reset)?, OnceLock::new());
        for witness in witnesses {
            if witness.saw_reset()? {
                failure.get_or_init(|| Failure::Reset);
            }
        }
        Ok(Self {
            memory_fault: Event::new(vms, EventKind::MemoryFault)?,
            reset,
            records,
            failure,
            created: Instant::now(),
            last_poll_ms: AtomicU64::new(0),
            first_fault_trap: FaultTrap::default(),
        })
    }

    pub fn record(&self, gpu: usize) -> &TrapRecord {
        shared::view(&self.records, (gpu * size_of::<TrapRecord>()) as u64)
    }
}

impl System {
    /// Fails if a failure has been found. Costs one load.
    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.health.failure.get() {
            // The system is never dropped.
            Some(_) => Err(Error::Gpu(self.failure())),
            None => Ok(()),
        }
    }

    #[cold]
    fn failure(&self) -> &'static Failure {
        self.gpus()[0].system().health.failure.wait()
    }

    /// Looks for a new failure, but not more often than a polling loop can afford.
    pub fn poll(&self) -> Result<()> {
        let now = self.health.created.elapsed().as_millis() as u64;
        if now.abs_diff(self.health.last_poll_ms.load(Relaxed)) < POLL_INTERVAL.as_millis() as u64 {
            return self.check();
        }
        self.health.last_poll_ms.store(now, Relaxed);
        self.probe()
    }

    /// Looks for a new failure.
    pub fn probe(&self) -> Result<()> {
        self.check()?;
        let found = match self.kernel_report()? {
            Some(failure) => Some(failure),
            None => self.gpus().iter().find_map(|gpu| self.gpu_report(gpu)),
        };
        if let Some(failure) = found
            && self.health.failure.set(failure).is_ok()
        {
            self.wake();
        }
        self.check()
    }

    fn kernel_report(&self) -> Result<Option<Failure>> {
        let Health { memory_fault, reset, .. } = &self.health;
        if !Event::wait_any([memory_fault, reset], Some(Duration::ZERO))? {
            return Ok(None);
        }
        // Linux 6.1 copies out nothing about a reset, so only the wait's result shows one.
        if Event::wait_any([reset], Some(Duration::ZERO))? {
            return Ok(Some(Failure::Reset));
        }
        Ok(memory_fault.memory_fault()?.map(|fault| {
            let gpus = self.gpus();
            let gpu = gpus.iter().find(|gpu| gpu.node().gpu_id == fault.gpu_id).unwrap_or(&gpus[0]);
            let kernels = gpu.kernels_in_flight();
            Failure::PageFault { gpu: gpu.index(), page: fault.page, read_only: fault.read_only, kernels }
        }))
    }

    fn gpu_report(&self, gpu: &Gpu) -> Option<Failure> {
        let record = self.health.record(gpu.index());
        if record.pc.load(Acquire) != 0 || record.queue_error.load(Relaxed) & WAVE_ABORTED != 0 {
            let status = record.trap_status.load(Relaxed);
            let bits = &gpu.model().generation.trap_bits;
            if status & bits.page_fault != 0 && self.health.first_fault_trap.is_recent(Instant::now()) {
                return None;
            }
            let cause = if status & bits.illegal_instruction != 0 {
                TrapCause::IllegalInstruction
            } else if status & (bits.memory_violation | bits.page_fault) != 0 {
                TrapCause::BadAddress
            } else {
                gpu.failed_assertion().map_or(TrapCause::Trap, TrapCause::Assert)
            };
            return Some(Failure::Trap { gpu: gpu.index(), cause, kernels: gpu.kernels_in_flight() });
        }
        let code = record.queue_error.load(Relaxed) | record.queue_inactive.value.load(Relaxed);
        (code != 0).then(|| Failure::QueueStopped {
            gpu: gpu.index(),
            code,
            kernels: gpu.kernels_in_flight(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trap_on_a_page_fault_waits_for_the_kernels_report_but_not_for_ever() {
        let trap = FaultTrap::default();
        let start = Instant::now();
        assert!(trap.is_recent(start));
        assert!(trap.is_recent(start + FaultTrap::PATIENCE / 2));
        assert!(!trap.is_recent(start + FaultTrap::PATIENCE));
    }
}
