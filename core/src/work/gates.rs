//! A timeline's waits that its GPU makes, with the later work already in the queue behind them.
//!
//! The host only *watches* such a wait, for a failure or a stall. It watches the oldest, and is not
//! woken when that ends, so a chain of waits costs a few wake-ups each second and none for each hop.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use hsa_backend::{Channel, DoomedQueue, Gate, Stall, System};

use super::continuation::Continuation;
use super::failure::Failure;
use crate::error::Result;

/// How often a doomed queue is looked at, while the work before its gate runs.
const DOOMED_QUEUE_PAUSE: Duration = Duration::from_millis(2);

/// A wait that a GPU can make in the host's place.
pub(crate) trait GpuWait: Send {
    /// Whether it is over, and has not failed.
    fn is_met(&self) -> bool;

    /// Puts it in a channel, unless that declines.
    fn submit(&self, channel: &mut Channel) -> hsa_backend::Result<Option<Gate>>;

    /// Has a thread finish `continuation` at some time after the wait has ended or failed.
    fn watch(&self, continuation: Continuation) -> Result;
}

/// What the markers behind a gate know of it.
pub(super) struct GateState {
    pub gate: Gate,
    pub failure: OnceLock<Arc<Failure>>,
}

struct Submitted {
    state: Arc<GateState>,
    /// How many came before it.
    serial: u64,
    /// A noun phrase for it, for the notice of a stalled wait.
    what: String,
    /// `None` once it is watched.
    wait: Option<Box<dyn GpuWait>>,
}

/// The gates that a timeline's queue may not have passed, the oldest first.
#[derive(Default)]
pub(super) struct Gates {
    submitted: VecDeque<Submitted>,
    count: u64,
    pub is_watched: bool,
}

impl Gates {
    pub fn push(&mut self, gate: Gate, what: String, wait: Box<dyn GpuWait>) {
        self.forget_passed();
        let failure = OnceLock::new();
        self.submitted.push_back(Submitted {
            state: Arc::new(GateState { gate, failure }),
            serial: self.count,
            what,
            wait: Some(wait),
        });
        self.count += 1;
    }

    fn forget_passed(&mut self) {
        let is_passed = |first: &mut Submitted| first.state.gate.is_passed();
        while self.submitted.pop_front_if(is_passed).is_some() {}
    }

    /// The gate that new work would be behind.
    #[inline]
    pub fn last(&self) -> Option<&Arc<GateState>> {
        let last = &self.submitted.back()?.state;
        (!last.gate.is_passed()).then_some(last)
    }

    /// Describes a wait for `subject`, with the oldest gate that is still closed.
    pub fn stall(&self, subject: &str) -> Option<Stall> {
        let mut waits = self.submitted.iter();
        let first = waits.find(|one| !one.state.gate.is_passed() && !one.state.gate.is_open())?;
        Some(Stall {
            what: format!("{subject}, which is held by {}", first.what),
            progress: first.serial,
        })
    }

    /// The oldest wait that has not been watched.
    pub fn next_to_watch(&mut self) -> Option<(Gate, Box<dyn GpuWait>)> {
        self.forget_passed();
        let mut waits = self.submitted.iter_mut();
        waits.find_map(|one| Some((one.state.gate.clone(), one.wait.take()?)))
    }

    /// Fails the markers behind `first`, which is doomed, and dooms the later gates. Returns them
    /// all.
    pub fn fail_from(&mut self, first: &Gate, failure: &Arc<Failure>) -> Vec<Gate> {
        let position = self
            .submitted
            .iter()
            .position(|one| one.state.gate == *first);
        let mut doomed = Vec::new();
        for Submitted { state, .. } in self.submitted.drain(position.unwrap_or(0)..) {
            state.failure.get_or_init(|| failure.clone());
            state.gate.doom();
            doomed.push(state.gate.clone());
        }
        doomed
    }
}

/// Waits until the work before a doomed gate is done, and then drops what is behind it.
pub(super) fn abandon_when_stuck(system: &'static System, queue: DoomedQueue, gates: &[Gate]) {
    while !queue.is_finished() && system.poll().is_ok() {
        if gates.iter().any(Gate::is_stuck) {
            if let Err(error) = system.abandon(queue) {
                log::warn!("the work behind a failed wait stays unfinished: {error}");
            }
            return;
        }
        std::thread::sleep(DOOMED_QUEUE_PAUSE);
    }
}
