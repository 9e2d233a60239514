//! Sleeping on KFD's events, and finding out that a GPU will never finish.
//!
//! The kernel reports page faults and resets through events. Traps and stopped queues are reported
//! in each GPU's [`TrapRecord`], with an interrupt that only wakes the waiters.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use device_rocm::{Event, EventKind, Vm};

use crate::abi::signal::Mailbox;
use crate::abi::trap::{QUEUE_WAVE_ABORT, TrapRecord};
use crate::error::Result;
use crate::failure::{Failure, TrapCause};
use crate::hostcall::HostcallService;
use crate::queue::Engines;
use crate::wait::Interrupts;

/// The process's events.
pub struct KfdEvents {
    /// Every completion signal that interrupts sets this one.
    completion: Event,
    reset: Event,
    memory_fault: Event,
}

impl KfdEvents {
    pub fn new(vms: &[&'static Vm]) -> Result<Self> {
        Ok(Self {
            // This is made first, for a small id. KFD takes bits 10 and up of the trap
            // handler's interrupt for an exception code (`KFD_CTXID0_TRAP_CODE`).
            completion: Event::new(vms, EventKind::Signal)?,
            reset: Event::new(vms, EventKind::Reset)?,
            memory_fault: Event::new(vms, EventKind::MemoryFault)?,
        })
    }

    /// How a GPU wakes the waiters.
    pub fn mailbox(&self) -> Mailbox {
        Mailbox {
            address: self.completion.mailbox(),
            event_id: self.completion.id(),
        }
    }
}

/// What a report on one GPU is made from.
pub struct WatchedGpu {
    pub record: &'static TrapRecord,
    pub engines: &'static Engines,
    pub hostcalls: &'static HostcallService,
}

pub struct KfdInterrupts {
    events: KfdEvents,
    gpus: Vec<WatchedGpu>,
    fault_grace: FaultGrace,
}

impl KfdInterrupts {
    /// `gpus` are in the order of their indices.
    pub fn new(events: KfdEvents, gpus: Vec<WatchedGpu>) -> Self {
        Self {
            events,
            gpus,
            fault_grace: FaultGrace::default(),
        }
    }

    fn kernel_report(&self) -> Result<Option<Failure>> {
        let KfdEvents {
            reset,
            memory_fault,
            ..
        } = &self.events;
        if !Event::wait_any([memory_fault, reset], Some(Duration::ZERO))? {
            return Ok(None);
        }
        // Linux 6.1 copies out nothing about a reset, so only the result of a wait for it alone
        // shows one.
        if Event::wait_any([reset], Some(Duration::ZERO))? {
            return Ok(Some(Failure::Reset));
        }
        let Some(fault) = memory_fault.memory_fault()? else {
            return Ok(None);
        };
        let gpu = self
            .gpus
            .iter()
            .position(|gpu| gpu.engines.model.node.gpu_id == fault.gpu_id)
            .unwrap_or(0);
        let kernels = self.gpus[gpu].engines.compute.kernels_in_flight();
        Ok(Some(Failure::PageFault {
            gpu,
            page: fault.page,
            read_only: fault.read_only,
            kernels,
        }))
    }

    fn gpu_report(&self, gpu: usize) -> Option<Failure> {
        let WatchedGpu {
            record,
            engines,
            hostcalls,
        } = self.gpus[gpu];
        // The trap handler stores the PC last, so this acquire also covers the status.
        let has_trapped = record.pc.load(Acquire) != 0;
        let queue_error = record.queue_error.load(Relaxed);
        if !has_trapped && queue_error & QUEUE_WAVE_ABORT == 0 {
            let code = queue_error | record.queue_inactive.value.load(Relaxed);
            if code == 0 {
                return None;
            }
            return Some(Failure::QueueStopped {
                gpu,
                code,
                kernels: engines.compute.kernels_in_flight(),
            });
        }
        let status = record.trap_status.load(Relaxed);
        let bits = &engines.model.generation.trap_bits;
        if status & bits.page_fault != 0 && self.fault_grace.lasts_at(Instant::now()) {
            return None;
        }
        let cause = if status & bits.illegal_instruction != 0 {
            TrapCause::IllegalInstruction
        } else if status & (bits.memory_violation | bits.page_fault) != 0 {
            TrapCause::BadAddress
        } else {
            hostcalls
                .failed_assertion()
                .map_or(TrapCause::Trap, TrapCause::Assert)
        };
        Some(Failure::Trap {
            gpu,
            cause,
            kernels: engines.compute.kernels_in_flight(),
        })
    }
}

impl Interrupts for KfdInterrupts {
    fn sleep(&self, limit: Duration) -> Result<bool> {
        let KfdEvents {
            completion,
            memory_fault,
            reset,
        } = &self.events;
        Ok(Event::wait_any(
            [completion, memory_fault, reset],
            Some(limit),
        )?)
    }

    fn interrupt(&self) -> Result<()> {
        Ok(self.events.completion.set()?)
    }

    fn find_failure(&self) -> Result<Option<Failure>> {
        let failure = self
            .kernel_report()?
            .or_else(|| (0..self.gpus.len()).find_map(|gpu| self.gpu_report(gpu)));
        if failure.is_some() {
            // No queue will ever be idle again.
            for gpu in &self.gpus {
                gpu.engines.compute.stop_sweeping();
            }
        }
        Ok(failure)
    }
}

/// The time for which a wave's trap on a page fault is not reported.
///
/// The kernel's report of the same fault is better, since it names the page. But it comes from a
/// worker thread, a little later.
#[derive(Default)]
struct FaultGrace {
    start: OnceLock<Instant>,
}

impl FaultGrace {
    const LENGTH: Duration = Duration::from_secs(1);

    /// The first call starts it.
    fn lasts_at(&self, now: Instant) -> bool {
        now < *self.start.get_or_init(|| now) + Self::LENGTH
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trap_on_a_page_fault_waits_for_the_kernels_report_but_not_for_ever() {
        let grace = FaultGrace::default();
        let start = Instant::now();
        assert!(grace.lasts_at(start));
        assert!(grace.lasts_at(start + FaultGrace::LENGTH / 2));
        assert!(!grace.lasts_at(start + FaultGrace::LENGTH));
    }
}
