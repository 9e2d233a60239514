//! Steps that the host takes in a stream's order: tasks on a worker thread, and waits in a poller.

use std::cell::Cell;
use std::sync::Arc;

use hsa_backend::{System, thread};

use super::Stream;
use super::poller::{Condition, Poller};
use super::workers::WORKERS;
use crate::error::{Error, Result};

thread_local! {
    /// The stream whose task this thread is running.
    static RUNNING_FOR: Cell<*const Stream> = const { Cell::new(std::ptr::null()) };
}

/// `hipHostFn_t`.
pub type HostFunction = extern "C" fn(u64);

/// Hands a step to the thread that takes it, with the error if the stream has failed before it. It is
/// called with the stream locked. If it fails, nobody will use the continuation.
type Start = Box<dyn FnOnce(Result, Continuation) -> Result + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// It uses the results of earlier work, so it is dropped if that fails.
    Task,
    /// It is told of a failure instead, in its turn.
    Callback,
    /// It waits even after a failure, because a free behind it counts on that.
    Wait,
}

pub struct HostStep {
    /// What it is, as a noun phrase, should it stall.
    pub(super) what: String,
    pub(super) kind: Kind,
    /// Whether the stream's earlier GPU work must be done first.
    pub(super) after_gpu: bool,
    /// The memory that it keeps until its turn.
    pub(super) bytes: u64,
    /// `None` once it has started.
    pub(super) start: Option<Start>,
}

/// The right to let a stream go on after its host step.
pub(super) struct Continuation(pub(super) Arc<Stream>);

impl Continuation {
    pub fn system(&self) -> &'static System {
        self.0.system()
    }

    pub fn finish(self, outcome: Result) {
        self.0.end_host_step(outcome);
    }
}

impl HostStep {
    /// A step that uses the results of earlier work, and is dropped unrun if that fails. The drop comes
    /// before anyone learns of the failure, under the stream's lock, so it must not use a stream.
    pub fn task(what: impl Into<String>, run: impl FnOnce() -> Result + Send + 'static) -> Self {
        Self { kind: Kind::Task, ..Self::always(what, |_| run()) }
    }

    /// A call of the application's.
    pub fn function(function: HostFunction, data: u64) -> Self {
        Self::task("a host function", move || {
            function(data);
            Ok(())
        })
    }

    /// A step that must run even if earlier work failed.
    pub fn always(what: impl Into<String>, run: impl FnOnce(Result) -> Result + Send + 'static) -> Self {
        let start = |earlier, continuation: Continuation| {
            WORKERS.run(move || {
                RUNNING_FOR.set(Arc::as_ptr(&continuation.0));
                let outcome = thread::survive(|| run(earlier));
                RUNNING_FOR.set(std::ptr::null());
                continuation.finish(outcome.unwrap_or_else(|| Err(Error::panicked())));
            })
        };
        Self {
            what: what.into(),
            kind: Kind::Callback,
            after_gpu: true,
            bytes: 0,
            start: Some(Box::new(start)),
        }
    }

    /// A step that only waits, which it can do while earlier work runs.
    pub fn wait<C: Condition>(poller: Arc<Poller<C>>, condition: C) -> Self {
        let what = condition.to_string();
        let start = move |_, continuation| poller.add(condition, continuation);
        Self { what, kind: Kind::Wait, after_gpu: false, bytes: 0, start: Some(Box::new(start)) }
    }

    /// Makes a wait begin only when the stream's earlier GPU work is done.
    pub fn after_gpu(self) -> Self {
        Self { after_gpu: true, ..self }
    }

    /// Says how much memory the step keeps, which counts towards the backlog's limit.
    pub fn keeping(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }
}

/// Whether this thread is running a task of `stream`.
pub(super) fn is_running_for(stream: *const Stream) -> bool {
    RUNNING_FOR.get() == stream
}
