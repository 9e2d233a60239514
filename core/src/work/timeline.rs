//! Work that runs in order: a channel, and the backlog in front of it.
//!
//! A held timeline has no thread of its own. Whoever finds that it can go on takes its steps, under
//! its lock, until one has to wait. That step is left with the watcher, a poller or a worker, which
//! does the same when the wait is over.
//!
//! Nothing waits under the lock, so a query can always get it. A call that has to wait for room on
//! the backlog does so in its [epilogue](crate::call).

mod gate_watch;
mod marks;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hsa_backend::{Channel, Signal, Stall, System, thread};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::backlog::{Backlog, Blocker, Cause};
use super::continuation::{Continuation, is_in_task_of};
use super::failure::Failure;
use super::gates::Gates;
use super::host_step::HostStep;
use super::marker::{Marker, Promiser};
use super::step::{Attempt, Entry, OnFailure, Step, Submitted};
use super::watcher::Watcher;
use super::workers::WORKERS;
use crate::call;
use crate::error::{Error, Result};

/// The pause before another attempt at a marker for which there was no memory.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// GPU work and host steps that run one after another. Any thread may add to it.
///
/// It has a cache line to itself, so that threads which launch on different timelines do not slow
/// each other.
#[repr(align(64))]
pub struct Timeline {
    id: u64,
    name: Box<dyn fmt::Display + Send + Sync>,
    /// Resumes the timeline when the GPU, or another timeline, has done what its first step waits
    /// for.
    watcher: &'static Watcher<Arc<Self>>,
    state: Mutex<State>,
    /// Notified when steps have left the backlog.
    advanced: Condvar,
}

struct State {
    channel: Channel,
    /// `Some` while the timeline is held.
    backlog: Option<Box<Backlog>>,
    gates: Gates,
    /// The number of steps that have ever been on the backlog.
    last_serial: u64,
    /// Why work was dropped. It stays until the timeline's owner clears it.
    failure: Option<Arc<Failure>>,
}

/// A timeline with its lock held, to which steps can be added.
pub struct LockedTimeline<'a> {
    timeline: &'a Arc<Timeline>,
    state: MutexGuard<'a, State>,
}

impl Timeline {
    /// A timeline that submits to `channel`. Messages call it by `name`.
    pub fn new(
        channel: Channel,
        name: impl fmt::Display + Send + Sync + 'static,
        watcher: &'static Watcher<Arc<Self>>,
    ) -> Arc<Self> {
        let id = channel.id();
        let state = State {
            channel,
            backlog: None,
            gates: Gates::default(),
            last_serial: 0,
            failure: None,
        };
        Arc::new(Self {
            id,
            name: Box::new(name),
            watcher,
            state: Mutex::new(state),
            advanced: Condvar::new(),
        })
    }

    /// A number that no other timeline of the process has had.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The system whose waits watch over its GPU.
    pub fn system(&self) -> &'static System {
        self.watcher.system()
    }

    /// Takes the lock. Its holders never wait.
    #[inline]
    pub fn lock(self: &Arc<Self>) -> LockedTimeline<'_> {
        LockedTimeline {
            timeline: self,
            state: self.state.lock(),
        }
    }

    /// Takes the lock if it is free.
    pub fn try_lock(self: &Arc<Self>) -> Option<LockedTimeline<'_>> {
        Some(LockedTimeline {
            timeline: self,
            state: self.state.try_lock()?,
        })
    }

    fn wait_for_room(&self, has_room: impl Fn(&Backlog) -> bool) -> Result {
        let must_wait = |state: &mut State| {
            state
                .backlog
                .as_deref()
                .is_some_and(|backlog| !has_room(backlog))
        };
        self.system()
            .wait_outside(&|| self.stall_of_room(), |limit| {
                let mut state = self.state.lock();
                self.advanced.wait_while_for(&mut state, must_wait, limit);
                Ok(!must_wait(&mut state))
            })
    }

    fn stall_of_room(&self) -> Stall {
        let what = format!("room in {self}");
        self.stall(&what).unwrap_or(Stall { what, progress: 0 })
    }

    /// Goes on after the watcher's wait.
    fn resume(self: &Arc<Self>) {
        let mut locked = self.lock();
        // The wait for an earlier step may end late, when a host step has begun. Only that step's
        // end resumes.
        if locked
            .state
            .backlog
            .as_ref()
            .is_some_and(|backlog| !backlog.is_in_host_step())
        {
            locked.advance();
        }
    }

    /// Goes on after the host step that is first on the backlog.
    fn end_host_step(self: &Arc<Self>, outcome: Result) {
        let mut locked = self.lock();
        let Some(backlog) = &mut locked.state.backlog else {
            return;
        };
        backlog.blocker = None;
        let has_not_failed_yet = backlog.pop().is_some_and(|entry| entry.failure.is_none());
        // The step may have written memory that the GPU has cached.
        locked.state.channel.acquire_from_system();
        if let Err(error) = outcome
            && has_not_failed_yet
        {
            locked.fail(Failure::new(error));
        }
        locked.advance();
    }

    /// Hands the first step, which is a host step, to its thread. Returns `None` if that was tried
    /// before.
    fn start_host_step(self: &Arc<Self>, entry: &mut Entry) -> Result<Option<Blocker>> {
        let earlier = entry.earlier_outcome();
        let Step::Host(step) = &mut entry.step else {
            return Ok(None);
        };
        let Some(start) = step.start.take() else {
            return Ok(None);
        };
        let timeline = self.clone();
        let resume = Box::new(move |outcome| timeline.end_host_step(outcome));
        start(
            earlier,
            Continuation {
                timeline_id: self.id,
                system: self.system(),
                resume,
            },
        )?;
        Ok(Some(Blocker::Host(step.what.clone())))
    }

    /// Attempts a step. If it has to wait, this arranges for the timeline to be resumed, and
    /// returns why.
    fn take_step(
        self: &Arc<Self>,
        entry: &mut Entry,
        channel: &mut Channel,
        gates: &mut Gates,
    ) -> std::result::Result<Option<Blocker>, Failure> {
        match entry.attempt(channel, gates, self.system()) {
            Attempt::Done => Ok(None),
            Attempt::ChannelBusy(busy) => {
                self.watcher
                    .watch_signals(self.id, self.clone(), &busy.until);
                Ok(Some(Blocker::Channel(busy)))
            }
            Attempt::MarkerNotSubmitted(marker, stage) => {
                self.watcher
                    .watch_stage(self.id, self.clone(), &marker, stage);
                Ok(Some(Blocker::Marker(marker)))
            }
            Attempt::GpuStillRunning(signal) => {
                self.watcher
                    .watch_signals(self.id, self.clone(), std::slice::from_ref(&signal));
                Ok(Some(Blocker::Marker(Marker::submitted(signal))))
            }
            Attempt::HostStepDue => self.start_host_step(entry).map_err(Failure::new),
            Attempt::Failed(failure) => Err(failure),
        }
    }

    fn resume_after_pause(self: &Arc<Self>) {
        let timeline = self.clone();
        let retry = move || {
            std::thread::sleep(RETRY_PAUSE);
            timeline.resume();
        };
        if let Err(error) = WORKERS.run(retry) {
            log::warn!("{self} stays held: {error}");
        }
    }
}

impl Promiser for Timeline {
    fn id(&self) -> u64 {
        self.id
    }

    fn stall(&self, subject: &str) -> Option<Stall> {
        if let Some(stall) = self.state.lock().gates.stall(subject) {
            return Some(stall);
        }
        let first_step =
            |backlog: &Backlog| Some((backlog.blocker.clone()?, backlog.first()?.serial));
        // The lock is let go here, because the blocker may be another timeline's marker.
        let (blocker, serial) = self.state.lock().backlog.as_deref().and_then(first_step)?;
        let stall = match blocker {
            Blocker::Host(what) => Stall {
                what: format!("{subject}, which is held by {what}"),
                progress: 0,
            },
            Blocker::Marker(marker) => marker.stall(subject),
            Blocker::Channel(busy) => busy.stall(subject),
        };
        // Getting on to another step counts as progress too.
        Some(Stall {
            progress: stall.progress.wrapping_add(serial << 32),
            ..stall
        })
    }
}

impl fmt::Display for Timeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

impl LockedTimeline<'_> {
    /// Lets go of the lock while `body` runs.
    pub fn unlocked<T>(&mut self, body: impl FnOnce() -> T) -> T {
        MutexGuard::unlocked(&mut self.state, body)
    }

    /// The timeline's [id](Timeline::id).
    pub fn id(&self) -> u64 {
        self.timeline.id
    }

    /// Why work was dropped, if the timeline has failed.
    #[inline]
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        self.state.failure.as_ref()
    }

    /// Ends the failure for the steps that are added from now on, and returns it.
    pub fn clear_failure(&mut self) -> Option<Arc<Failure>> {
        self.state.failure.take()
    }

    /// Whether all of its work is known to be done.
    pub fn is_idle(&self) -> bool {
        self.state.backlog.is_none() && self.state.channel.is_idle()
    }

    /// Whether it waits for something that the caller itself may have to bring about.
    pub fn waits_for_host(&self) -> bool {
        self.cause() == Some(Cause::Host)
    }

    /// Whether it is held by anything but a full queue. New work then goes on the backlog, for any
    /// length of time.
    pub fn is_deferring(&self) -> bool {
        self.cause().is_some_and(|cause| cause != Cause::FullQueue)
    }

    fn cause(&self) -> Option<Cause> {
        if self.state.gates.last().is_some() {
            return Some(Cause::Host);
        }
        self.state.backlog.as_ref().map(|backlog| backlog.cause)
    }

    /// Submits GPU work now and returns true, unless the timeline is held or the channel is busy.
    #[inline(always)]
    pub fn try_submit(&mut self, submit: impl FnOnce(&mut Channel) -> Submitted) -> Result<bool> {
        if self.state.backlog.is_some() {
            return Ok(false);
        }
        match submit(&mut self.state.channel) {
            Ok(()) => Ok(true),
            Err(error) => not_submitted(&mut self.state.channel, error),
        }
    }

    /// Like [`try_submit`](Self::try_submit), for work that ends with a signal of its own. Returns a
    /// marker for that, or `None` if the work is left to the caller.
    #[inline]
    pub fn try_submit_marked(
        &mut self,
        submit: impl FnOnce(&mut Channel) -> hsa_backend::Result<Signal>,
    ) -> Result<Option<Marker>> {
        if !self.channel_has_all_work() {
            return Ok(None);
        }
        match submit(&mut self.state.channel) {
            Ok(signal) => Ok(Some(Marker::submitted(signal))),
            Err(error) => not_submitted(&mut self.state.channel, error).map(|_| None),
        }
    }

    /// Puts GPU work that [`try_submit`](Self::try_submit) has not taken on the backlog. `submit`
    /// is called again whenever the channel answers that it is busy.
    pub fn defer_work(
        &mut self,
        submit: impl FnMut(&mut Channel) -> Submitted + Send + 'static,
        bytes_kept: u64,
    ) -> Result {
        self.defer_within_limit(Step::Gpu {
            submit: Box::new(submit),
            bytes_kept,
        })
    }

    /// Submits GPU work that keeps no memory, now or from the backlog. Returns whether it was
    /// deferred.
    #[inline]
    pub fn submit_or_defer(
        &mut self,
        mut submit: impl FnMut(&mut Channel) -> Submitted + Send + 'static,
    ) -> Result<bool> {
        if self.try_submit(&mut submit)? {
            return Ok(false);
        }
        self.defer_work(submit, 0)?;
        Ok(true)
    }

    /// Adds a step that the host takes. Later work waits for it.
    pub fn add_host_step(&mut self, step: HostStep) -> Result {
        self.defer_within_limit(Step::Host(step))
    }

    /// Adds the wait that `make_step` makes, unless the timeline is not held and `is_over` finds
    /// nothing left to wait for. If `is_over` finds an error, the step will find it too, and so
    /// fail the timeline.
    pub fn add_host_wait(
        &mut self,
        is_over: impl FnOnce() -> Result<bool>,
        make_step: impl FnOnce() -> HostStep,
    ) -> Result {
        let is_over = if self.state.backlog.is_none() {
            is_over()
        } else {
            Ok(false)
        };
        if let Ok(true) = is_over {
            // What was waited for may have written memory that the GPU has cached.
            self.state.channel.acquire_from_system();
            return Ok(());
        }
        self.add_host_step(make_step())?;
        is_over.map(drop)
    }

    /// Makes later work wait for a marker of any timeline.
    pub fn wait_for(&mut self, marker: &Marker, on_failure: OnFailure) -> Result {
        let gpu_can_wait = marker.is_submitted()
            && !marker.is_behind_gate()
            && (marker.failure().is_none() || on_failure == OnFailure::GoOn);
        if gpu_can_wait && self.try_submit(|channel| channel.wait_for(marker.signal()))? {
            return Ok(());
        }
        self.defer_within_limit(Step::Wait(marker.clone(), on_failure))
    }

    /// Puts a step on the backlog, and holds the timeline if it is not held.
    fn defer(&mut self, step: Step) -> Result {
        let watcher = self.timeline.watcher;
        watcher.start(|| watcher.take_due().iter().for_each(Timeline::resume))?;
        let state = &mut *self.state;
        let was_held = state.backlog.is_some();
        state.last_serial += 1;
        let entry = Entry {
            step,
            serial: state.last_serial,
            failure: state.failure.clone(),
        };
        state.backlog.get_or_insert_default().push(entry);
        if !was_held {
            self.advance();
        }
        Ok(())
    }

    /// Like [`defer`](Self::defer), and the call waits at its end if the timeline has too much work
    /// ahead.
    fn defer_within_limit(&mut self, step: Step) -> Result {
        // This is judged without the new step, so that a step of any size never has to wait for
        // itself.
        let was_full = self
            .state
            .backlog
            .as_ref()
            .is_some_and(|backlog| backlog.is_full());
        self.defer(step)?;
        let Some(cause) = self.cause() else {
            return Ok(());
        };
        if is_in_task_of(self.timeline.id) {
            return Ok(());
        }
        let timeline = self.timeline.clone();
        if was_full {
            call::wait_at_end(move || timeline.wait_for_room(Backlog::is_half_empty));
        } else if cause == Cause::FullQueue {
            let serial = self.state.last_serial;
            let is_submitted =
                move |backlog: &Backlog| backlog.first().is_none_or(|first| first.serial > serial);
            call::wait_at_end(move || timeline.wait_for_room(is_submitted));
        }
        Ok(())
    }

    /// Takes steps until one has to wait or none is left.
    fn advance(&mut self) {
        let timeline = self.timeline;
        while let State {
            backlog: Some(backlog),
            channel,
            gates,
            ..
        } = &mut *self.state
        {
            let Some(entry) = backlog.first_mut() else {
                self.state.backlog = None;
                break;
            };
            // A panic must not leave the timeline held, and its waiters waiting, for ever.
            let outcome = thread::survive(|| timeline.take_step(entry, channel, gates));
            match outcome.unwrap_or_else(|| Err(Failure::new(Error::panicked()))) {
                Ok(None) => drop(backlog.pop()),
                Ok(Some(blocker)) => {
                    backlog.block_on(blocker);
                    break;
                }
                Err(failure) if entry.failure.is_none() => self.fail(failure),
                // A step that has survived a failure cannot be dropped. Memory is freed when its
                // marker completes.
                Err(failure) => {
                    log::info!("{timeline} will try again: {}", failure.error());
                    timeline.resume_after_pause();
                    break;
                }
            }
        }
        self.watch_next_gate();
        timeline.advanced.notify_all();
    }

    /// Drops the work on the backlog, since it may depend on the step that has failed.
    fn fail(&mut self, failure: Failure) {
        self.fail_with(Arc::new(failure));
    }

    fn fail_with(&mut self, failure: Arc<Failure>) {
        self.state.failure = Some(failure.clone());
        self.state.channel.abandon_call();
        if let Some(backlog) = &mut self.state.backlog {
            backlog.fail(&failure);
        }
        self.timeline.system().wake();
    }
}

/// A busy channel is no error: the caller puts the work on the backlog.
#[cold]
fn not_submitted(channel: &mut Channel, error: hsa_backend::Error) -> Result<bool> {
    if let hsa_backend::Error::Busy(_) = error {
        return Ok(false);
    }
    channel.abandon_call();
    Err(error.into())
}

#[cfg(test)]
mod tests;
