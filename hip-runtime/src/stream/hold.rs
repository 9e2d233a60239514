//! Taking a held stream through its backlog.
//!
//! A held stream has no thread. Whoever finds that it can go on takes its steps, under its lock, until
//! one has to wait. That step is left with the watcher, a poller or a worker, which does the same
//! when the wait is over. No step waits under the lock, so a query can always get it.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use hsa_backend::{Channel, Stall, thread};

use super::backlog::{Backlog, Blocker, Cause, Entry, OnFailure, Step};
use super::failure::Failure;
use super::host_step::{self, Continuation, HostStep, Kind};
use super::watcher::Watcher;
use super::workers::WORKERS;
use super::{Marker, State, Stream};
use crate::epilogue;
use crate::error::{Error, Result};

/// Watches the streams that wait for the GPU or for each other.
static WATCHER: LazyLock<Watcher> = LazyLock::new(Watcher::default);

/// The pause before another try at a marker for which there was no memory.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// How a try at a step ended.
enum Outcome {
    Done,
    /// Somebody will call for another try.
    Blocked(Blocker),
    /// It is worth another try at once.
    Again,
    Failed(Failure),
}

impl Outcome {
    fn failed(error: impl Into<Error>) -> Self {
        Self::Failed(Failure::new(error.into()))
    }
}

impl Stream {
    /// Puts a step on the backlog, and holds the stream if it is not held.
    pub(super) fn defer(self: &Arc<Self>, state: &mut State, step: Step) -> Result {
        WATCHER.start("coxa-resume", self.system(), resume_due_streams)?;
        let was_held = state.backlog.is_some();
        state.last_serial += 1;
        let entry = Entry { step, serial: state.last_serial, failure: state.failure.clone() };
        state.backlog.get_or_insert_default().push(entry);
        if !was_held {
            self.advance(state);
        }
        Ok(())
    }

    /// Like [`defer`](Self::defer), and the call waits at its end if the stream has too much ahead of it.
    pub(super) fn defer_and_limit(self: &Arc<Self>, state: &mut State, step: Step) -> Result {
        // Judged before the step, so that one of any size never has to wait for itself.
        let was_full = state.backlog.as_ref().is_some_and(|backlog| backlog.is_full());
        self.defer(state, step)?;
        let Some(backlog) = &state.backlog else { return Ok(()) };
        if host_step::is_running_for(Arc::as_ptr(self)) {
            return Ok(());
        }
        let stream = self.clone();
        let serial = state.last_serial;
        if was_full {
            epilogue::add(move || stream.wait_for_room(Backlog::is_half_empty));
        } else if backlog.cause == Cause::FullQueue {
            let is_submitted =
                move |backlog: &Backlog| backlog.first().is_none_or(|first| first.serial > serial);
            epilogue::add(move || stream.wait_for_room(is_submitted));
        }
        Ok(())
    }

    fn wait_for_room(&self, has_room: impl Fn(&Backlog) -> bool) -> Result {
        let must_wait =
            |state: &mut State| state.backlog.as_deref().is_some_and(|backlog| !has_room(backlog));
        self.system().wait_outside(&|| self.stall(&format!("room in {self}")), |limit| {
            let mut state = self.state.lock();
            self.advanced.wait_while_for(&mut state, must_wait, limit);
            Ok(!must_wait(&mut state))
        })
    }

    /// Takes steps until one has to wait or none is left.
    fn advance(self: &Arc<Self>, state: &mut State) {
        while let Some(backlog) = &mut state.backlog {
            let Some(entry) = backlog.first_mut() else {
                state.backlog = None;
                break;
            };
            // A panic must not leave the stream held, and its waiters waiting, for ever.
            let outcome = thread::survive(|| self.try_step(&mut state.channel, entry));
            match outcome.unwrap_or_else(|| Outcome::failed(Error::panicked())) {
                Outcome::Done => drop(backlog.pop()),
                Outcome::Again => {}
                Outcome::Blocked(blocker) => {
                    backlog.block_on(blocker);
                    break;
                }
                Outcome::Failed(failure) if entry.failure.is_none() => self.fail(state, failure),
                Outcome::Failed(failure) => {
                    log::info!("{self} will try again: {}", failure.error());
                    self.retry_later();
                    break;
                }
            }
        }
        self.advanced.notify_all();
    }

    fn try_step(self: &Arc<Self>, channel: &mut Channel, entry: &mut Entry) -> Outcome {
        let earlier = entry.failure.as_ref().map_or(Ok(()), |failure| Err(failure.error()));
        if let Err(error) = self.system().check() {
            // No queue will move again, so only the callbacks are left to tell.
            return match &mut entry.step {
                _ if earlier.is_ok() => Outcome::failed(error),
                Step::Host(step) if step.kind == Kind::Callback => self.start_host_step(step, earlier),
                _ => Outcome::Done,
            };
        }
        let submitted = match &mut entry.step {
            Step::Gpu(work, _) => work(channel),
            Step::Wait(marker, on_failure) => {
                // In this order, because a marker fails before it is submitted.
                let signal = marker.submitted_signal();
                let new_failure =
                    || marker.failure().filter(|_| earlier.is_ok() && *on_failure != OnFailure::GoOn);
                if let Some(failure) = new_failure() {
                    return match on_failure {
                        OnFailure::Inherit => Outcome::Failed(Failure::inherited(failure)),
                        _ => Outcome::failed(failure.error()),
                    };
                }
                match signal {
                    Some(signal) => channel.wait_for(signal),
                    None if marker.watch_promise(&WATCHER, self, || new_failure().is_some()) => {
                        return Outcome::Blocked(Blocker::Marker(marker.clone()));
                    }
                    None => return Outcome::Again,
                }
            }
            Step::Mark { marker, timed } => {
                let needs_timestamp = *timed && earlier.is_ok();
                self.submit_marker(channel, marker, needs_timestamp)
            }
            Step::Host(step) => match if step.after_gpu { channel.mark() } else { Ok(None) } {
                Ok(Some(signal)) if !signal.is_complete() => {
                    WATCHER.watch(self, std::slice::from_ref(&signal));
                    return Outcome::Blocked(Blocker::Marker(Marker::submitted(signal)));
                }
                Ok(_) => return self.start_host_step(step, earlier),
                Err(error) => Err(error),
            },
        };
        match submitted {
            Ok(()) => Outcome::Done,
            Err(hsa_backend::Error::Busy(busy)) => {
                WATCHER.watch(self, &busy.until);
                Outcome::Blocked(Blocker::Channel(busy))
            }
            Err(error) => Outcome::failed(error),
        }
    }

    fn submit_marker(&self, channel: &mut Channel, marker: &Marker, timed: bool) -> hsa_backend::Result<()> {
        if !timed && channel.is_idle() {
            marker.signal().complete();
        } else {
            channel.mark_with(marker.signal())?;
        }
        marker.set_submitted(self.system());
        Ok(())
    }

    fn start_host_step(self: &Arc<Self>, step: &mut HostStep, earlier: Result) -> Outcome {
        // An earlier try has failed to start it, and has failed the stream.
        let Some(start) = step.start.take() else { return Outcome::Done };
        match start(earlier, Continuation(self.clone())) {
            Ok(()) => Outcome::Blocked(Blocker::Host(step.what.clone())),
            Err(error) => Outcome::failed(error),
        }
    }

    /// Lets the stream go on after the host step that is first on its backlog.
    pub(super) fn end_host_step(self: &Arc<Self>, outcome: Result) {
        let mut state = self.state.lock();
        let Some(backlog) = &mut state.backlog else { return };
        backlog.blocker = None;
        let is_first_failure = backlog.pop().is_some_and(|entry| entry.failure.is_none());
        state.channel.acquire_from_system();
        if let Err(error) = outcome
            && is_first_failure
        {
            self.fail(&mut state, Failure::new(error));
        }
        self.advance(&mut state);
    }

    /// Goes on after a wait, unless a host step has the stream: an earlier wait may end late.
    fn resume(self: &Arc<Self>) {
        let mut state = self.state.lock();
        if state.backlog.as_ref().is_some_and(|backlog| !matches!(backlog.blocker, Some(Blocker::Host(_)))) {
            self.advance(&mut state);
        }
    }

    /// A marker cannot be dropped even after a failure, since memory is freed when it completes.
    fn retry_later(self: &Arc<Self>) {
        let stream = self.clone();
        let retry = move || {
            std::thread::sleep(RETRY_PAUSE);
            stream.resume();
        };
        if let Err(error) = WORKERS.run(retry) {
            log::warn!("{self} stays held: {error}");
        }
    }

    /// Drops the work on the backlog: it may depend on the step that has failed.
    fn fail(&self, state: &mut State, failure: Failure) {
        let failure = Arc::new(failure);
        state.failure = Some(failure.clone());
        state.channel.abandon_call();
        if let Some(backlog) = &mut state.backlog {
            backlog.fail(&failure);
        }
        self.system().wake();
    }

    /// Describes a wait for something on this stream's backlog.
    pub(super) fn stall(&self, subject: &str) -> Stall {
        let state = self.state.lock();
        let held = state
            .backlog
            .as_ref()
            .and_then(|backlog| Some((backlog.blocker.clone()?, backlog.first()?.serial)));
        drop(state);
        let Some((blocker, serial)) = held else { return Stall { what: subject.into(), progress: 0 } };
        let stall = match blocker {
            Blocker::Host(what) => Stall { what: format!("{subject}, which is held by {what}"), progress: 0 },
            Blocker::Marker(marker) => marker.stall(subject),
            Blocker::Channel(busy) => busy.stall(subject),
        };
        Stall { progress: stall.progress.wrapping_add(serial << 32), ..stall }
    }
}

fn resume_due_streams() {
    for stream in WATCHER.take_due() {
        stream.resume();
    }
}
