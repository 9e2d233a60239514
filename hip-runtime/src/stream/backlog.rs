//! The work of a held stream, and the worker that runs it.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hsa_backend::{Channel, Stall};
use parking_lot::MutexGuard;

use super::{Marker, State, Stream, workers};
use crate::error::{Error, Result};

thread_local! {
    static RUNNING: Cell<*const Stream> = const { Cell::new(std::ptr::null()) };
}

type GpuWork = Box<dyn FnOnce(&mut Channel) -> Result + Send>;

pub(super) enum Step {
    Gpu(GpuWork),
    /// GPU work that would block, with the stream locked, unless the channel were idle.
    Blocking(GpuWork),
    Wait(Marker),
    Mark {
        marker: Marker,
        timed: bool,
    },
    Host(HostStep),
}

/// `hipHostFn_t`.
pub type HostFunction = extern "C" fn(u64);

/// Something that the host does in a stream's order.
pub struct HostStep {
    /// What it is, as a noun phrase, should it stall.
    what: String,
    /// Whether the stream's earlier GPU work must be done first.
    after_gpu: bool,
    /// Called once, with the error if the stream has failed before it.
    run: Box<dyn FnOnce(Result) -> Result + Send>,
}

impl HostStep {
    /// A step that uses the results of earlier work.
    pub fn task(what: impl Into<String>, run: impl FnOnce() -> Result + Send + 'static) -> Self {
        Self::always(what, |earlier| earlier.and_then(|()| run()))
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
        Self { what: what.into(), after_gpu: true, run: Box::new(run) }
    }

    /// A step that only waits, which it can do while earlier work runs.
    pub fn wait(what: impl Into<String>, run: impl FnOnce() -> Result + Send + 'static) -> Self {
        Self { after_gpu: false, ..Self::task(what, run) }
    }
}

/// What a stream's worker is doing.
#[derive(Default)]
pub(super) struct Hold {
    blocker: Option<Blocker>,
    steps_done: u64,
    /// The last step on the backlog, if it is a marker.
    last_marker: Option<Marker>,
}

#[derive(Clone)]
enum Blocker {
    Marker(Marker),
    Host(String),
}

impl Hold {
    /// Whether the worker has nothing left to do but to leave.
    pub fn is_ending(&self) -> bool {
        self.last_marker.as_ref().is_some_and(Marker::is_complete)
    }
}

/// Whether this thread is the worker of `stream`.
pub(super) fn is_running(stream: *const Stream) -> bool {
    RUNNING.get() == stream
}

impl Stream {
    /// Puts a step on the backlog, and holds the stream if it is not held.
    pub(super) fn defer(self: &Arc<Self>, state: &mut State, step: Step) -> Result {
        if state.hold.is_none() {
            let stream = self.clone();
            workers::run(move || stream.run_backlog())?;
        }
        state.hold.get_or_insert_default().last_marker = match &step {
            Step::Mark { marker, .. } => Some(marker.clone()),
            _ => None,
        };
        state.backlog.push_back(step);
        Ok(())
    }

    #[cold]
    pub(super) fn promise_marker(self: &Arc<Self>, state: &mut State, timed: bool) -> Result<Marker> {
        if let Some(marker) = state.hold.as_ref().and_then(|hold| hold.last_marker.clone()).filter(|_| !timed)
        {
            return Ok(marker);
        }
        let marker = Marker::promised(self)?;
        self.defer(state, Step::Mark { marker: marker.clone(), timed })?;
        Ok(marker)
    }

    fn run_backlog(self: Arc<Self>) {
        RUNNING.set(Arc::as_ptr(&self));
        let mut state = self.state.lock();
        let mut failure = None;
        while failure.is_none()
            && let Some(step) = state.backlog.pop_front()
        {
            // A worker that died would leave the stream held, and its waiters waiting, for ever.
            let outcome = catch_unwind(AssertUnwindSafe(|| self.run_step(&mut state, step)));
            failure = outcome.unwrap_or_else(|_| Err(Error::panicked())).err();
            state.hold.iter_mut().for_each(|hold| hold.steps_done += 1);
        }
        // What follows a failed step may depend on it, so none of it runs.
        let dropped = std::mem::take(&mut state.backlog);
        state.hold = None;
        state.failure = failure.clone();
        drop(state);
        if let Some(failure) = failure {
            dropped.into_iter().for_each(|step| abandon(step, &failure));
        }
        RUNNING.set(std::ptr::null());
    }

    fn run_step(&self, state: &mut MutexGuard<'_, State>, step: Step) -> Result {
        match step {
            Step::Gpu(work) => work(&mut state.channel),
            Step::Blocking(work) => self.await_gpu(state).and_then(|()| work(&mut state.channel)),
            Step::Wait(marker) => {
                if let Some(signal) = marker.submitted_signal() {
                    return Ok(state.channel.wait_for(signal)?);
                }
                self.unlocked(state, Blocker::Marker(marker.clone()), || marker.wait(self.system(), self))
            }
            Step::Mark { marker, timed } => {
                if !timed && state.channel.is_idle() {
                    marker.signal().complete();
                } else if let Err(failure) = state.channel.mark_with(marker.signal()).map_err(Error::from) {
                    marker.fail(&failure);
                    return Err(failure);
                }
                marker.set_submitted();
                Ok(())
            }
            Step::Host(HostStep { what, after_gpu, run }) => {
                let earlier = if after_gpu { self.await_gpu(state) } else { Ok(()) };
                self.unlocked(state, Blocker::Host(what), || run(earlier))
            }
        }
    }

    fn await_gpu(&self, state: &mut MutexGuard<'_, State>) -> Result {
        let Some(marker) = state.channel.mark()?.map(Marker::submitted) else { return Ok(()) };
        self.unlocked(state, Blocker::Marker(marker.clone()), || marker.wait(self.system(), self))
    }

    fn unlocked(
        &self,
        state: &mut MutexGuard<'_, State>,
        blocker: Blocker,
        body: impl FnOnce() -> Result,
    ) -> Result {
        state.hold.get_or_insert_default().blocker = Some(blocker);
        let outcome = MutexGuard::unlocked(state, body);
        state.hold.get_or_insert_default().blocker = None;
        state.channel.acquire_from_system();
        outcome
    }

    /// Describes a wait for something on this stream's backlog.
    pub(super) fn stall(&self, subject: &str) -> Stall {
        let held = self.state.try_lock().and_then(|state| {
            let hold = state.hold.as_ref()?;
            Some((hold.blocker.clone()?, hold.steps_done))
        });
        match held {
            Some((Blocker::Host(what), progress)) => {
                Stall { what: format!("{subject}, which is held by {what}"), progress }
            }
            Some((Blocker::Marker(marker), steps_done)) => {
                let stall = marker.stall(subject);
                Stall { progress: stall.progress.wrapping_add(steps_done << 32), ..stall }
            }
            None => Stall { what: subject.into(), progress: 0 },
        }
    }
}

fn abandon(step: Step, failure: &Error) {
    match step {
        Step::Mark { marker, .. } => marker.fail(failure),
        Step::Host(step) => drop((step.run)(Err(failure.clone()))),
        Step::Gpu(_) | Step::Blocking(_) | Step::Wait(_) => {}
    }
}
