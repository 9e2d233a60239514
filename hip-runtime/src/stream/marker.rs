//! A point in a stream, which may still be on the stream's backlog.

use std::fmt::Display;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, OnceLock, Weak};

use hsa_backend::{Signal, Stall, System};

use super::Stream;
use crate::error::{Error, Result, ensure};

#[derive(Clone)]
pub struct Marker {
    signal: Signal,
    /// `None` if the signal was in a hardware queue from the start.
    promise: Option<Arc<Promise>>,
}

struct Promise {
    stream: Weak<Stream>,
    submitted: AtomicBool,
    failure: OnceLock<Error>,
}

impl Marker {
    #[inline]
    pub(super) fn submitted(signal: Signal) -> Self {
        Self { signal, promise: None }
    }

    pub(super) fn promised(stream: &Arc<Stream>) -> Result<Self> {
        let promise = Promise {
            stream: Arc::downgrade(stream),
            submitted: AtomicBool::new(false),
            failure: OnceLock::new(),
        };
        Ok(Self { signal: Signal::new(stream.system())?, promise: Some(Arc::new(promise)) })
    }

    pub(super) fn signal(&self) -> &Signal {
        &self.signal
    }

    pub(super) fn set_submitted(&self) {
        self.promise.iter().for_each(|promise| promise.submitted.store(true, Release));
    }

    /// Ends a promised marker whose work will never run.
    pub(super) fn fail(&self, failure: &Error) {
        self.promise.iter().for_each(|promise| drop(promise.failure.set(failure.clone())));
        self.signal.complete();
    }

    /// The signal, if a hardware queue may wait for it.
    pub(super) fn submitted_signal(&self) -> Option<&Signal> {
        self.promise.as_ref().is_none_or(|promise| promise.submitted.load(Acquire)).then_some(&self.signal)
    }

    /// Whether it was reached, or failed.
    #[inline]
    pub fn is_complete(&self) -> bool {
        self.signal.is_complete()
    }

    /// Whether it was reached.
    #[inline]
    pub fn query(&self) -> Result<bool> {
        if !self.is_complete() {
            return Ok(false);
        }
        self.promise
            .as_ref()
            .and_then(|promise| promise.failure.get())
            .map_or(Ok(true), |failure| Err(failure.clone()))
    }

    /// The GPU's clock when it reached a timed marker.
    pub fn timestamp(&self) -> u64 {
        self.signal.timestamp()
    }

    /// Waits for it. `subject` is what the caller would say that it waits for.
    #[inline]
    pub fn wait(&self, system: &System, subject: &dyn Display) -> Result {
        if let Some(promise) = &self.promise {
            let is_own = super::backlog::is_running(promise.stream.as_ptr()) && !self.is_complete();
            ensure!(!is_own, NotSupported, "a host function cannot wait for its own stream");
        }
        system.wait(|| self.is_complete(), &|| self.stall(&subject.to_string()))?;
        self.query().map(drop)
    }

    pub(super) fn stall(&self, subject: &str) -> Stall {
        let held = self.promise.as_ref().filter(|promise| !promise.submitted.load(Acquire));
        match held.and_then(|promise| promise.stream.upgrade()) {
            Some(stream) => stream.stall(subject),
            None => self.signal.stall(subject),
        }
    }
}
