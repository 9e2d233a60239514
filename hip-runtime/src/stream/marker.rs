//! A point in a stream, which may still be on the stream's backlog.
//!
//! Failed is not finished. A marker behind dropped work *fails* at once, so that its waiters learn of
//! that. It is *complete* only when the GPU is past it, since earlier kernels may still be running.

use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};

use hsa_backend::{Signal, Stall, System};
use parking_lot::Mutex;

use super::Stream;
use super::failure::{Failure, Report};
use super::watcher::Watcher;
use crate::error::{Result, ensure};

#[derive(Clone)]
pub struct Marker {
    signal: Signal,
    /// `None` if the signal was in a hardware queue from the start.
    promise: Option<Arc<Promise>>,
}

/// The part of a marker that was handed out while its turn had not come.
struct Promise {
    stream: Weak<Stream>,
    /// Whether a host function or another process stands before it.
    needs_host: bool,
    is_submitted: AtomicBool,
    /// Set before the marker is submitted, or never.
    failure: OnceLock<Arc<Failure>>,
    /// Who is told when it fails or is submitted, each with the id of the stream that it watches for.
    watchers: Mutex<Vec<(&'static Watcher, u64)>>,
}

impl Promise {
    /// Makes `change` under the lock, so that a watcher that looks again finds it.
    fn announce(&self, change: impl FnOnce()) {
        let mut watchers = self.watchers.lock();
        for (watcher, stream) in std::mem::take(&mut *watchers) {
            watcher.make_due(stream);
        }
        change();
    }
}

impl Marker {
    #[inline]
    pub(super) fn submitted(signal: Signal) -> Self {
        Self { signal, promise: None }
    }

    pub(super) fn promised(stream: &Arc<Stream>, needs_host: bool) -> Result<Self> {
        let promise = Promise {
            stream: Arc::downgrade(stream),
            needs_host,
            is_submitted: AtomicBool::new(false),
            failure: OnceLock::new(),
            watchers: Mutex::default(),
        };
        Ok(Self { signal: stream.system().new_signal()?, promise: Some(Arc::new(promise)) })
    }

    pub(super) fn signal(&self) -> &Signal {
        &self.signal
    }

    /// A signal that completes with the marker. No queue may wait for it: it may not be submitted yet.
    pub fn into_signal(self) -> Signal {
        self.signal
    }

    /// Notes that the signal of a promised marker is in a hardware queue, or complete. The watchers
    /// come first: a synchronise that finds the marker complete must find their actions due.
    pub(super) fn set_submitted(&self, system: &System) {
        let Some(promise) = &self.promise else { return };
        promise.announce(|| promise.is_submitted.store(true, Release));
        // Its interrupt may have come too early to end a wait.
        if self.signal.is_complete() {
            system.wake();
        }
    }

    /// Notes that work before a promised marker was dropped. The caller wakes the sleeping threads.
    pub(super) fn fail(&self, failure: &Arc<Failure>) {
        let Some(promise) = &self.promise else { return };
        promise.announce(|| drop(promise.failure.set(failure.clone())));
    }

    #[inline]
    fn is_submitted(&self) -> bool {
        self.promise.as_ref().is_none_or(|promise| promise.is_submitted.load(Acquire))
    }

    /// The signal, if a hardware queue may wait for it.
    #[inline]
    pub(super) fn submitted_signal(&self) -> Option<&Signal> {
        self.is_submitted().then_some(&self.signal)
    }

    /// Whether it is still behind something that the GPU cannot finish by itself.
    pub(super) fn needs_host(&self) -> bool {
        !self.is_submitted() && self.promise.as_ref().is_some_and(|promise| promise.needs_host)
    }

    #[inline]
    pub(super) fn failure(&self) -> Option<&Arc<Failure>> {
        self.promise.as_ref()?.failure.get()
    }

    /// Whether the GPU is past it, so that what the work before it used is free. It may have failed.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.is_submitted() && self.signal.is_complete()
    }

    /// Whether it was reached, or why it never will be.
    #[inline]
    pub fn query(&self) -> Result<bool> {
        // In this order, because a failure comes before the completion.
        let is_complete = self.is_complete();
        match self.failure() {
            Some(failure) => Err(failure.error()),
            None => Ok(is_complete),
        }
    }

    /// Notes that the application's thread is given its failure, if it has one.
    pub fn report_failure(&self, how: Report) {
        if let Some(failure) = self.failure() {
            failure.report(how);
        }
    }

    /// The GPU's clock when it reached a timed marker.
    pub fn timestamp(&self) -> u64 {
        self.signal.timestamp()
    }

    /// Waits until it is reached or has failed. `subject` is what the caller would say that it waits for.
    #[inline]
    pub fn wait(&self, system: &System, subject: &dyn Display) -> Result {
        self.wait_for(system, subject, || self.is_complete() || self.failure().is_some())?;
        self.query().map(drop)
    }

    /// Waits until it is complete, whether or not it has failed.
    pub fn wait_until_complete(&self, system: &System, subject: &dyn Display) -> Result {
        self.wait_for(system, subject, || self.is_complete())
    }

    /// Waits until any of some markers is complete, whether or not it has failed.
    pub fn wait_until_any_is_complete(markers: &[Self], system: &System, subject: &str) -> Result {
        let Some(first) = markers.first() else { return Ok(()) };
        first.wait_for(system, &subject, || markers.iter().any(Self::is_complete))
    }

    #[inline]
    fn wait_for(&self, system: &System, subject: &dyn Display, is_over: impl Fn() -> bool) -> Result {
        if let Some(promise) = &self.promise {
            let is_own = super::host_step::is_running_for(promise.stream.as_ptr()) && !is_over();
            ensure!(!is_own, NotSupported, "a host function cannot wait for its own stream");
        }
        Ok(system.wait(is_over, &|| self.stall(&subject.to_string()))?)
    }

    /// Has `watcher` hand `stream` back once this is complete, or perhaps sooner.
    pub fn watch_completion(&self, watcher: &'static Watcher, stream: &Arc<Stream>) {
        if !self.watch_promise(watcher, stream, || false) {
            watcher.watch(stream, std::slice::from_ref(&self.signal));
        }
    }

    /// Has `watcher` hand `stream` back once this is submitted or fails, and returns true. Returns
    /// false, and does nothing, if it is submitted already or `is_late` says so.
    pub(super) fn watch_promise(
        &self,
        watcher: &'static Watcher,
        stream: &Arc<Stream>,
        is_late: impl FnOnce() -> bool,
    ) -> bool {
        let Some(promise) = &self.promise else { return false };
        let mut watchers = promise.watchers.lock();
        if self.is_submitted() || is_late() {
            return false;
        }
        watcher.watch(stream, &[]);
        watchers.push((watcher, stream.id));
        true
    }

    pub(super) fn stall(&self, subject: &str) -> Stall {
        let held = self.promise.as_ref().filter(|_| !self.is_submitted());
        match held.and_then(|promise| promise.stream.upgrade()) {
            Some(stream) => stream.stall(subject),
            None => self.signal.stall(subject),
        }
    }
}
