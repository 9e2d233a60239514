//! A point in a timeline.
//!
//! A marker is a signal that a hardware queue completes. While its timeline is held, the signal
//! cannot go into a queue yet, and the marker is only a *promise*.
//!
//! A marker behind a gate is in a queue, and keeps its promise, since it may still fail.
//!
//! Failed is not finished. A marker behind dropped work *fails* at once, so that its waiters learn
//! of that. It is *complete* only when the GPU is past it, since earlier kernels may still be
//! running.
//!
//! Any thread may read a marker without a lock. Its timeline changes it, under the timeline's lock,
//! and always in this order: it fails or does not, it is submitted, it is complete. (Behind a gate
//! it may fail after it is submitted, and still before it is complete.) Readers look in
//! the reverse order, so one that finds it submitted or complete also finds its failure.

use std::fmt::Display;
use std::slice;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};

use hsa_backend::{Signal, Stall, System, WaitMode};
use parking_lot::Mutex;

use super::continuation::is_in_task_of;
use super::failure::{Failure, Report};
use super::gates::GateState;
use crate::error::{Result, error};

/// A point in a timeline, which any thread may query or wait for.
#[derive(Clone)]
pub struct Marker {
    signal: Signal,
    /// `None` if the signal was in a hardware queue from the start.
    promise: Option<Arc<Promise>>,
}

/// How far a marker has come on its way into a hardware queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Promised,
    /// It has failed, and is still to be submitted.
    Failed,
    Submitted,
}

/// What a promised marker is waiting behind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Behind {
    /// Work that the GPU finishes by itself.
    GpuWork,
    /// A host function, or a wait for something outside this process's GPU work.
    HostStep,
}

/// The timeline that has promised a marker.
pub(super) trait Promiser: Send + Sync {
    fn id(&self) -> u64;

    /// Describes a wait for `subject`, with the step that holds the timeline, if one does.
    fn stall(&self, subject: &str) -> Option<Stall>;
}

type Listener = Box<dyn FnOnce() + Send>;

struct Promise {
    timeline: Weak<dyn Promiser>,
    timeline_id: u64,
    behind: Behind,
    is_submitted: AtomicBool,
    failure: OnceLock<Arc<Failure>>,
    /// The last gate before it in its queue. This is set before it is submitted.
    gate: OnceLock<Arc<GateState>>,
    /// They are called at the next change of stage. The lock is held across that change.
    listeners: Mutex<Vec<Listener>>,
}

impl Promise {
    /// The listeners are called before the change. A synchronising call that finds the marker
    /// complete then also finds that the actions which follow it are due.
    fn change_stage(&self, change: impl FnOnce()) {
        let mut listeners = self.listeners.lock();
        for listener in listeners.drain(..) {
            listener();
        }
        change();
    }
}

impl Marker {
    pub(super) fn submitted(signal: Signal) -> Self {
        Self {
            signal,
            promise: None,
        }
    }

    pub(super) fn promised<T: Promiser + 'static>(
        signal: Signal,
        timeline: &Arc<T>,
        behind: Behind,
    ) -> Self {
        let promise = Promise {
            timeline: Arc::<T>::downgrade(timeline),
            timeline_id: timeline.id(),
            behind,
            is_submitted: AtomicBool::new(false),
            failure: OnceLock::new(),
            gate: OnceLock::new(),
            listeners: Mutex::default(),
        };
        Self {
            signal,
            promise: Some(Arc::new(promise)),
        }
    }

    /// A hardware queue may wait for this only once the marker is submitted.
    pub(super) fn signal(&self) -> &Signal {
        &self.signal
    }

    /// A signal that completes with the marker. No queue may wait for it, since it may not be
    /// submitted yet.
    pub fn into_signal(self) -> Signal {
        self.signal
    }

    /// Notes that the signal of a promised marker is complete, or is in a hardware queue behind
    /// `gate`.
    pub(super) fn set_submitted(&self, system: &System, gate: Option<&Arc<GateState>>) {
        let Some(promise) = &self.promise else { return };
        if let Some(gate) = gate {
            promise.gate.get_or_init(|| gate.clone());
        }
        promise.change_stage(|| promise.is_submitted.store(true, Release));
        // A waiter that the signal's interrupt woke before this point has gone back to sleep.
        if self.signal.is_complete() {
            system.wake();
        }
    }

    /// Notes that work before a promised marker was dropped. The caller wakes the sleeping threads.
    pub(super) fn fail(&self, failure: &Arc<Failure>) {
        let Some(promise) = &self.promise else { return };
        promise.change_stage(|| drop(promise.failure.set(failure.clone())));
    }

    pub(super) fn is_submitted(&self) -> bool {
        self.promise
            .as_ref()
            .is_none_or(|promise| promise.is_submitted.load(Acquire))
    }

    pub(super) fn stage(&self) -> Stage {
        if self.is_submitted() {
            Stage::Submitted
        } else if self.failure().is_some() {
            Stage::Failed
        } else {
            Stage::Promised
        }
    }

    /// Calls `listener` when the marker leaves a stage that comes before its submission, or now if
    /// it has left it.
    pub(super) fn on_leaving(&self, stage: Stage, listener: impl FnOnce() + Send + 'static) {
        if let Some(promise) = &self.promise {
            let mut listeners = promise.listeners.lock();
            if self.stage() == stage {
                listeners.push(Box::new(listener));
                return;
            }
        }
        listener();
    }

    /// Whether it is submitted, and yet may fail. No other queue may wait for it then.
    pub(super) fn is_behind_gate(&self) -> bool {
        let state = self.promise.as_ref().and_then(|promise| promise.gate.get());
        state.is_some_and(|state| !state.gate.is_passed() && !self.signal.is_complete())
    }

    /// What it is waiting behind, unless the GPU will get to it by itself.
    pub(super) fn behind(&self) -> Option<Behind> {
        if self.is_behind_gate() {
            return Some(Behind::HostStep);
        }
        self.open_promise().map(|promise| promise.behind)
    }

    fn open_promise(&self) -> Option<&Promise> {
        self.promise
            .as_deref()
            .filter(|promise| !promise.is_submitted.load(Acquire))
    }

    /// Why work before it was dropped, if any was.
    pub fn failure(&self) -> Option<&Arc<Failure>> {
        let promise = self.promise.as_ref()?;
        let of_gate = || promise.gate.get()?.failure.get();
        promise.failure.get().or_else(of_gate)
    }

    /// Whether the GPU is past it, so that what the work before it used is free. It may have
    /// failed.
    pub fn is_complete(&self) -> bool {
        self.is_submitted() && self.signal.is_complete()
    }

    /// Whether the work before it is done, or why it never will be.
    pub fn query(&self) -> Result<bool> {
        let is_complete = self.is_complete();
        match self.failure() {
            Some(failure) => Err(failure.error()),
            None => Ok(is_complete),
        }
    }

    /// Notes that a call is returning the marker's failure, if it has one, to this thread.
    pub fn report_failure(&self, how: Report) {
        if let Some(failure) = self.failure() {
            failure.report(how);
        }
    }

    /// The GPU's clock when it reached a timed marker.
    pub fn timestamp(&self) -> u64 {
        self.signal.timestamp()
    }

    /// Waits until it is complete or has failed, for a call that returns the failure to this
    /// thread. `subject` is what a stall notice says that the call waits for.
    pub fn wait(&self, system: &System, subject: &dyn Display, how: Report) -> Result {
        self.wait_in(system, system.wait_mode(), subject, how)
    }

    /// Like [`wait`](Self::wait), in the way that a stream or an event asks for.
    pub fn wait_in(
        &self,
        system: &System,
        mode: WaitMode,
        subject: &dyn Display,
        how: Report,
    ) -> Result {
        let is_over = || self.is_complete() || self.failure().is_some();
        self.wait_until(system, mode, subject, is_over, slice::from_ref(self))?;
        match self.failure() {
            Some(failure) => Err(failure.report(how)),
            None => Ok(()),
        }
    }

    /// Waits until it is complete, whether or not it has failed.
    pub fn wait_until_complete(&self, system: &System, subject: &dyn Display) -> Result {
        self.wait_until(
            system,
            system.wait_mode(),
            subject,
            || self.is_complete(),
            slice::from_ref(self),
        )
    }

    /// Waits until any of some markers is complete, whether or not it has failed.
    pub fn wait_until_any_is_complete(markers: &[Self], system: &System, subject: &str) -> Result {
        let Some(first) = markers.first() else {
            return Ok(());
        };
        let is_over = || markers.iter().any(Self::is_complete);
        first.wait_until(system, system.wait_mode(), &subject, is_over, markers)
    }

    /// The signals on which a wait for some markers sleeps.
    pub fn signals_of(markers: &[Self]) -> Vec<Signal> {
        markers.iter().map(|marker| marker.signal.clone()).collect()
    }

    fn wait_until(
        &self,
        system: &System,
        mode: WaitMode,
        subject: &dyn Display,
        is_over: impl Fn() -> bool,
        awaited: &[Self],
    ) -> Result {
        if let Some(promise) = &self.promise
            && is_in_task_of(promise.timeline_id)
            && !is_over()
        {
            return Err(error!(
                NotSupported,
                "a host function cannot wait for its own stream"
            ));
        }
        let signals = || Self::signals_of(awaited);
        Ok(system.wait(mode, is_over, &signals, &|| {
            self.stall(&subject.to_string())
        })?)
    }

    /// Describes a wait for `subject`, with whatever the marker is behind.
    pub(super) fn stall(&self, subject: &str) -> Stall {
        let promise = self.promise.as_ref().filter(|_| self.behind().is_some());
        let timeline = promise.and_then(|promise| promise.timeline.upgrade());
        timeline
            .and_then(|timeline| timeline.stall(subject))
            .unwrap_or_else(|| self.signal.stall(subject))
    }
}
