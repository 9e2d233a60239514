//! How the thread that takes a host step tells the step's timeline that it is over.

use std::cell::Cell;

use hsa_backend::System;

use crate::error::Result;

thread_local! {
    /// The id of the timeline whose task this thread is running.
    static RUNNING_TASK_OF: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The right to let a held timeline go on. The timeline stays held until it is used.
pub(crate) struct Continuation {
    pub timeline_id: u64,
    pub system: &'static System,
    pub resume: Box<dyn FnOnce(Result) + Send>,
}

impl Continuation {
    /// Ends the step. An error fails the timeline.
    pub fn finish(self, outcome: Result) {
        (self.resume)(outcome);
    }

    /// Runs `task`, which must not panic, and then ends the step with its outcome.
    pub fn finish_after(self, task: impl FnOnce() -> Result) {
        RUNNING_TASK_OF.set(Some(self.timeline_id));
        let outcome = task();
        RUNNING_TASK_OF.set(None);
        self.finish(outcome);
    }
}

/// Whether this thread is running a task of a timeline. If it then waited for that timeline, it
/// would deadlock.
pub(super) fn is_in_task_of(timeline_id: u64) -> bool {
    RUNNING_TASK_OF.get() == Some(timeline_id)
}
