//! A graph's hold on its plan, and getting the plan its memory for a launch.
//!
//! Graphs that follow each other in a busy stream would each hold their memory from the call that
//! launches them. So once the device has a quarter more than any one of them needs, a launch begins
//! with a host step. That waits for the stream's earlier work, gives back what is idle by then, and
//! only then takes its own memory.

use std::sync::Arc;

use coxa_core::Result;
use coxa_core::memory::BusyMemory;
use coxa_core::work::{HostStep, Marker};

use super::ledger::{Admission, Start};
use super::plans::Plans;
use crate::stream::Stream;

/// One graph's addresses on one device. The device's ledger has the details, under this id.
pub struct Plan {
    pub(super) plans: &'static Plans,
    pub(super) id: u64,
}

impl Plan {
    pub(super) fn new(plans: &'static Plans) -> Self {
        Self {
            plans,
            id: plans.ledger().add_plan(),
        }
    }

    /// Sees to it that the plan has its memory for the work that comes next in `stream`. It may
    /// wait for other work to free some.
    pub fn enter(self: &Arc<Self>, stream: &Stream) -> Result<UseGuard> {
        let device = self.plans.device;
        let missing = self.plans.ledger().entry(self.id).missing_bytes();
        let admit = || {
            self.plans
                .ledger_to_change()
                .admit(device.gpu, self.id, stream.id)
        };
        let Admission {
            use_id,
            start,
            earlier_uses,
        } = device
            .core
            .memory
            .reclaimer
            .with_room_or_wait(device.index(), missing, admit)?;
        // Both are made before anything can fail, because their drops undo the admission.
        let guard = UseGuard {
            plan: self.clone(),
            use_id,
            end: None,
        };
        let queued = (start == Start::InStep).then(|| QueuedUse {
            plan: self.clone(),
            use_id,
            has_started: false,
        });
        for marker in &earlier_uses {
            stream.wait_for_completion(marker)?;
        }
        if let Some(queued) = queued {
            let stream_id = stream.id;
            stream.enqueue_host(HostStep::task(
                "the allocation of a graph's memory",
                move || queued.run(stream_id),
            ))?;
        }
        Ok(guard)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        self.plans.ledger_to_change().abandon(self.id);
    }
}

/// Keeps a plan's memory in place while a launch is submitted.
pub struct UseGuard {
    plan: Arc<Plan>,
    use_id: u64,
    end: Option<Marker>,
}

impl UseGuard {
    /// Keeps the memory until the launch's last marker is complete.
    pub fn end_at(mut self, end: Option<Marker>) {
        self.end = end;
    }
}

impl Drop for UseGuard {
    fn drop(&mut self) {
        self.plan
            .plans
            .ledger_to_change()
            .close_use(self.plan.id, self.use_id, self.end.take());
    }
}

/// The step that starts a use, on a stream's backlog.
struct QueuedUse {
    plan: Arc<Plan>,
    use_id: u64,
    has_started: bool,
}

impl QueuedUse {
    fn run(mut self, stream_id: u64) -> Result {
        let Plan { plans, id } = *self.plan;
        let device = plans.device;
        let reclaimer = &device.core.memory.reclaimer;
        self.has_started = true;
        let mut ledger = plans.ledger_to_change();
        ledger.start_use(id, self.use_id);
        ledger.make_room_for(id);
        let mut outcome = ledger.back(device.gpu, id);
        drop(ledger);

        let mut may_wait = true;
        while may_wait
            && outcome
                .as_ref()
                .is_err_and(|error| error.is_out_of_memory())
        {
            // It waits only for graphs that run in other streams. They have their memory, so they
            // can finish without this one. Any other free might be queued behind this
            // very step.
            let mut busy = BusyMemory::default();
            plans.ledger().add_busy_memory(&mut busy, Some(stream_id));
            reclaimer.trim(device.index());
            outcome = plans.ledger_to_change().back(device.gpu, id);
            may_wait = busy.bytes > 0;
            if outcome.is_err() && may_wait {
                reclaimer.wait_for_any(device.index(), &busy.markers)?;
            }
        }
        outcome
    }
}

impl Drop for QueuedUse {
    /// If the stream has failed, the application may still go on to use what the launch allocates.
    fn drop(&mut self) {
        if self.has_started {
            return;
        }
        let Plan { plans, id } = *self.plan;
        let mut ledger = plans.ledger_to_change();
        let is_still_needed = ledger.start_use(id, self.use_id);
        if is_still_needed && let Err(error) = ledger.back(plans.device.gpu, id) {
            log::warn!("a graph in a stream that has failed has no memory: {error}");
        }
    }
}
