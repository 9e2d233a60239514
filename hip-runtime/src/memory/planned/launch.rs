//! Getting a plan its memory for a launch.
//!
//! Graphs that follow each other in a busy stream would each hold their memory from the call on. Past
//! a quarter more than any of them needs, a launch therefore begins with a step that waits for the
//! stream's earlier work, gives back what is idle by then, and only then takes its own.

use std::sync::Arc;

use super::Plan;
use super::ledger::Admission;
use crate::Status;
use crate::error::Result;
use crate::memory::reclaim::BusyMemory;
use crate::runtime::Runtime;
use crate::stream::{HostStep, Marker, Stream};

/// Keeps a plan's memory in place while a launch is submitted.
pub struct Residence {
    plan: Arc<Plan>,
    use_id: u64,
    end: Option<Marker>,
}

impl Plan {
    /// Sees to it that the plan has its memory for the work that comes next in `stream`. It may wait
    /// for other work to free some.
    pub fn enter(self: &Arc<Self>, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result<Residence> {
        let plans = &self.device.plans;
        let missing = plans.ledger.lock().entry(self.id).missing_bytes();
        let admit = || plans.change(|ledger| ledger.admit(self.device.gpu, self.id, stream.id));
        let Admission { use_id, needs_step, earlier } =
            runtime.with_room_or_wait(self.device, missing, admit)?;
        let residence = Residence { plan: self.clone(), use_id, end: None };
        let step = needs_step.then(|| QueuedUse { plan: self.clone(), use_id, has_started: false });
        for marker in &earlier {
            stream.wait_for_completion(marker)?;
        }
        if let Some(step) = step {
            let stream_id = stream.id;
            let run = move || step.run(runtime, stream_id);
            stream.enqueue_host(HostStep::task("the allocation of a graph's memory", run))?;
        }
        Ok(residence)
    }
}

impl Residence {
    /// Keeps the memory until the launch's last marker is complete.
    pub fn leave_at(mut self, end: Option<Marker>) {
        self.end = end;
    }
}

impl Drop for Residence {
    fn drop(&mut self) {
        self.plan.device.plans.change(|ledger| ledger.close_use(self.plan.id, self.use_id, self.end.take()));
    }
}

/// The step that starts a use, on a stream's backlog.
struct QueuedUse {
    plan: Arc<Plan>,
    use_id: u64,
    has_started: bool,
}

impl QueuedUse {
    fn run(mut self, runtime: &Runtime, stream: u64) -> Result {
        let Plan { device, id } = *self.plan;
        self.has_started = true;
        let mut outcome = device.plans.change(|ledger| {
            ledger.start_use(id, self.use_id);
            ledger.make_room_for(id);
            ledger.back(device.gpu, id)
        });
        let mut may_wait = true;
        while may_wait && outcome.as_ref().is_err_and(|error| error.status() == Status::OutOfMemory) {
            // Graphs that run in other streams have their memory, so they can finish without this one.
            let mut busy = BusyMemory::default();
            device.plans.ledger.lock().add_busy_memory(&mut busy, Some(stream));
            runtime.trim(device);
            outcome = device.plans.change(|ledger| ledger.back(device.gpu, id));
            may_wait = busy.bytes > 0;
            if outcome.is_err() && may_wait {
                runtime.wait_for_any(device, &busy.markers)?;
            }
        }
        outcome
    }
}

impl Drop for QueuedUse {
    /// If the stream has failed, the application may still go on to use what the launch allocates.
    fn drop(&mut self) {
        let Plan { device, id } = *self.plan;
        if self.has_started {
            return;
        }
        device.plans.change(|ledger| {
            if ledger.start_use(id, self.use_id)
                && let Err(error) = ledger.back(device.gpu, id)
            {
                log::warn!("a graph in a stream that has failed has no memory: {error}");
            }
        });
    }
}
