//! When a dispatch must acquire at system scope.
//!
//! An acquire at agent scope leaves the GPU's L2 cache as it is. That is enough until the CPU, a
//! copy engine or another GPU writes to memory that the L2 may hold.
//!
//! The L2 belongs to the GPU, not to a stream. Once the host has seen any work finish, it may hand
//! that work's results to any stream, or overwrite what the work has read. So the process counts
//! those occasions, and calls the count the *epoch*. A channel's first dispatch in each epoch
//! acquires at system scope.
//!
//! Another process shares the L2 and not the count. So a process that shares memory also
//! invalidates the L2 at each signal, before anyone can learn that its work is done.
//!
//! The count needs only relaxed order. A thread that hands data to another must synchronise with it
//! anyway, and that also publishes the new count.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::packet::{Fences, Scope};

/// It has a cache line to itself, since every launch reads it.
#[repr(align(64))]
struct Counter(AtomicU64);

static EPOCH: Counter = Counter(AtomicU64::new(1));

/// Makes the next dispatch of every channel see what has been written outside its GPU's cache by
/// now.
pub fn acquire_everywhere() {
    EPOCH.0.fetch_add(1, Relaxed);
}

/// The fences of a signal that hands the work before it to the whole system.
#[inline]
pub fn signal_fences() -> Fences {
    if device_rocm::sharing::has_begun() {
        return Fences::SYSTEM;
    }
    Fences {
        acquire: Scope::None,
        release: Scope::System,
    }
}

/// Whether a dispatch can stand in for such a signal. It cannot acquire after its kernel.
#[inline]
pub fn dispatch_can_signal() -> bool {
    signal_fences().acquire == Scope::None
}

/// A value of the count.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Epoch(u64);

impl Epoch {
    /// The count never has this value.
    const NEVER: Self = Self(0);

    pub fn now() -> Self {
        Self(EPOCH.0.load(Relaxed))
    }
}

/// When one channel last acquired at system scope.
pub struct LastAcquire {
    epoch: Epoch,
    /// All ones, or 0 on a GPU whose every dispatch must acquire at system scope. That turns each
    /// epoch into [`Epoch::NEVER`], and costs a launch less than a branch would.
    mask: u64,
}

impl LastAcquire {
    /// `min_scope` is the narrowest acquire that the GPU's dispatches can have.
    pub fn new(min_scope: Scope) -> Self {
        let mask = if min_scope == Scope::System {
            0
        } else {
            u64::MAX
        };
        Self {
            epoch: Epoch::NEVER,
            mask,
        }
    }

    /// The acquire that a dispatch in the epoch `now` needs.
    pub fn scope_in(&self, now: Epoch) -> Scope {
        if self.epoch == now {
            Scope::Agent
        } else {
            Scope::System
        }
    }

    /// Notes that a dispatch with that scope has been written.
    pub fn record(&mut self, now: Epoch) {
        self.epoch = Epoch(now.0 & self.mask);
    }

    /// Makes the next dispatch acquire at system scope, whatever the epoch.
    pub fn forget(&mut self) {
        self.epoch = Epoch::NEVER;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_first_dispatch_of_an_epoch_acquires_at_system_scope() {
        let mut last = LastAcquire::new(Scope::Agent);
        assert_eq!(last.scope_in(Epoch(5)), Scope::System);
        last.record(Epoch(5));
        assert_eq!(last.scope_in(Epoch(5)), Scope::Agent);
        assert_eq!(last.scope_in(Epoch(6)), Scope::System);
        last.forget();
        assert_eq!(last.scope_in(Epoch(5)), Scope::System);
    }

    #[test]
    fn a_gpu_that_always_needs_system_scope_always_gets_it() {
        let mut last = LastAcquire::new(Scope::System);
        last.record(Epoch(5));
        assert_eq!(last.scope_in(Epoch(5)), Scope::System);
    }
}
