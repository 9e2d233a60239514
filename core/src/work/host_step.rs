//! Steps that the host takes in a timeline's order: tasks on a worker thread, and waits in a
//! poller.

use std::sync::Arc;

use hsa_backend::thread;

use super::continuation::Continuation;
use super::gates::GpuWait;
use super::poller::{Condition, Poller};
use super::workers::WORKERS;
use crate::error::{Error, Result};

/// A function of the application's, which takes one pointer of the application's.
pub type HostFunction = extern "C" fn(u64);

/// Hands a step to the thread that takes it. It gets the timeline's error, if that has failed
/// before the step. It is called with the timeline locked. If it fails, it has not kept the
/// continuation.
type Start = Box<dyn FnOnce(Result, Continuation) -> Result + Send>;

/// What becomes of a step if earlier work fails.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It is dropped, because it uses the results of that work.
    Task,
    /// It runs in its turn, and gets the error.
    Callback,
    /// It still waits, because a free that comes after it counts on that.
    Wait,
}

/// Something that the host does or waits for, and that the timeline's later work must come after.
pub struct HostStep {
    /// A noun phrase for it, for the notice of a stalled wait.
    pub(super) what: String,
    pub(super) kind: Kind,
    /// Whether the timeline's earlier GPU work must be done before it starts.
    pub(super) after_gpu: bool,
    /// The memory that it keeps until its turn.
    pub(super) bytes: u64,
    /// `None` once it has started.
    pub(super) start: Option<Start>,
    /// The same wait as a GPU would make it, until that has been tried.
    pub(super) on_gpu: Option<Box<dyn GpuWait>>,
}

impl HostStep {
    /// A step that uses the results of earlier work, and is dropped without running if that fails.
    ///
    /// It is dropped under the timeline's lock, before anyone learns of the failure. So the
    /// destructors of what `run` captures must not use a timeline.
    pub fn task(what: impl Into<String>, run: impl FnOnce() -> Result + Send + 'static) -> Self {
        Self {
            kind: Kind::Task,
            ..Self::callback(what, |_| run())
        }
    }

    /// A task that calls a function of the application's.
    pub fn function(function: HostFunction, data: u64) -> Self {
        Self::task("a host function", move || {
            function(data);
            Ok(())
        })
    }

    /// A step that runs even if earlier work has failed. `run` gets the outcome of that work.
    pub fn callback(
        what: impl Into<String>,
        run: impl FnOnce(Result) -> Result + Send + 'static,
    ) -> Self {
        let start = |earlier, continuation: Continuation| {
            let task =
                || thread::survive(|| run(earlier)).unwrap_or_else(|| Err(Error::panicked()));
            WORKERS.run(move || continuation.finish_after(task))
        };
        Self {
            what: what.into(),
            kind: Kind::Callback,
            after_gpu: true,
            bytes: 0,
            start: Some(Box::new(start)),
            on_gpu: None,
        }
    }

    /// A step that drops `resource` once the earlier work has ended or been dropped. Like a wait, it
    /// uses no results, so a timeline that has failed takes it too.
    pub fn release(what: impl Into<String>, resource: impl Send + 'static) -> Self {
        let run = move |_| {
            drop(resource);
            Ok(())
        };
        Self {
            kind: Kind::Wait,
            ..Self::callback(what, run)
        }
    }

    /// A step that waits for a condition. It starts while earlier GPU work is still running.
    pub fn wait<C: Condition>(poller: Arc<Poller<C>>, condition: C) -> Self {
        let what = condition.to_string();
        let start = move |_, continuation| poller.add(condition, continuation);
        Self {
            what,
            kind: Kind::Wait,
            after_gpu: false,
            bytes: 0,
            start: Some(Box::new(start)),
            on_gpu: None,
        }
    }

    /// Makes a wait start only when the timeline's earlier GPU work is done.
    pub fn after_gpu(self) -> Self {
        Self {
            after_gpu: true,
            ..self
        }
    }

    /// Lets the timeline's GPU make a wait, if its queue can be spared.
    pub(crate) fn or_on_gpu(self, wait: impl GpuWait + 'static) -> Self {
        Self {
            on_gpu: Some(Box::new(wait)),
            ..self
        }
    }

    /// Says how much memory the step keeps, which counts towards the backlog's limit.
    pub fn keeping(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// Whether the step only waits, and so uses no results of earlier work.
    pub fn is_wait(&self) -> bool {
        self.kind == Kind::Wait
    }
}
