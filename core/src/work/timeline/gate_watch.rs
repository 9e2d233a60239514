//! The host's watch over a timeline's gates: it opens one whose wait has ended, and drops the work
//! behind one whose wait has failed.

use std::sync::Arc;

use hsa_backend::Gate;

use super::{LockedTimeline, Timeline};
use crate::error::{Error, Result};
use crate::work::continuation::Continuation;
use crate::work::failure::Failure;
use crate::work::gates;
use crate::work::workers::WORKERS;

impl Timeline {
    /// Goes on after the host has seen the end of a wait that the GPU makes.
    fn end_watch(self: &Arc<Self>, gate: &Gate, outcome: Result) {
        let mut locked = self.lock();
        locked.state.gates.is_watched = false;
        match outcome {
            Ok(()) => gate.open(),
            Err(error) => locked.fail_at_gate(gate, error),
        }
        locked.watch_next_gate();
        drop(locked);
        self.resume();
    }
}

impl LockedTimeline<'_> {
    pub(super) fn watch_next_gate(&mut self) {
        while !self.state.gates.is_watched
            && let Some((gate, wait)) = self.state.gates.next_to_watch()
        {
            let (timeline, watched) = (self.timeline.clone(), gate.clone());
            let continuation = Continuation {
                timeline_id: timeline.id,
                system: timeline.system(),
                resume: Box::new(move |outcome| timeline.end_watch(&watched, outcome)),
            };
            match wait.watch(continuation) {
                Ok(()) => self.state.gates.is_watched = true,
                // Unwatched, the wait might never end.
                Err(error) => self.fail_at_gate(&gate, error),
            }
        }
    }

    /// Drops the work behind a gate, in the queue and on the backlog, unless the GPU has passed it.
    fn fail_at_gate(&mut self, gate: &Gate, error: Error) {
        if !gate.doom() {
            return;
        }
        let failure = Arc::new(Failure::new(error));
        let doomed = self.state.gates.fail_from(gate, &failure);
        self.fail_with(failure);
        let system = self.timeline.system();
        let abandon =
            |queue| WORKERS.run(move || gates::abandon_when_stuck(system, queue, &doomed));
        let left = self.state.channel.leave_doomed_queue().map_err(Error::from);
        if let Err(error) = left.and_then(|queue| queue.map_or(Ok(()), abandon)) {
            log::warn!("{} stays held: {error}", self.timeline);
        }
    }
}
