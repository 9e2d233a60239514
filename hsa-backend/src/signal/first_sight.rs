//! Doing something when the host first sees a signal complete.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::sync::AtomicBool;

/// Whether any thread has seen a signal complete. Any thread may call [`note`](Self::note).
#[derive(Default)]
pub struct FirstSight(AtomicBool);

impl FirstSight {
    /// Runs `action` unless an earlier call has. Two threads that race may both run it.
    ///
    /// The flag is stored after the action, with release order, and loaded with acquire order. So a
    /// thread that skips the action also sees its effects.
    pub fn note(&self, action: impl FnOnce()) {
        if !self.has_happened() {
            action();
            self.0.store(true, Release);
        }
    }

    #[inline(always)]
    pub fn has_happened(&self) -> bool {
        self.0.load(Acquire)
    }

    /// Starts afresh. No other thread may have access meanwhile.
    pub fn reset(&self) {
        self.0.store(false, Relaxed);
    }
}
