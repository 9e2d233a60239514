//! When a dispatch must acquire from the system.
//!
//! The L2 cache belongs to the GPU, not to a stream. Once the host has seen any work finish, it may
//! hand that work's results to any stream, or overwrite what the work has read. So each such sighting
//! starts a new epoch, and every channel's first dispatch in an epoch acquires at system scope.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::aql::packet::Scope;

/// A cache line of its own, since every launch reads it.
#[repr(align(64))]
struct Counter(AtomicU64);

/// Relaxed order is enough: a thread that hands data over also synchronises with the thread that launches.
static EPOCH: Counter = Counter(AtomicU64::new(1));

/// Makes the next dispatch of every channel see what has been written outside its GPU's cache by now.
#[inline]
pub fn acquire_everywhere() {
    EPOCH.0.fetch_add(1, Relaxed);
}

/// The epoch in which a channel last acquired from the system.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Epoch(u64);

impl Epoch {
    /// Differs from every real epoch, so it forces an acquire.
    pub const NEVER: Self = Self(0);

    #[inline(always)]
    pub fn now() -> Self {
        Self(EPOCH.0.load(Relaxed))
    }

    /// What a channel remembers of an acquire in this epoch.
    #[inline(always)]
    pub fn remembered(self, mask: EpochMask) -> Self {
        Self(self.0 & mask.0)
    }

    /// The acquire that a dispatch in the epoch `now` needs.
    #[inline(always)]
    pub fn scope_in(self, now: Self) -> Scope {
        if self == now { Scope::Agent } else { Scope::System }
    }
}

/// Makes a channel forget each acquire, if its GPU needs one for every dispatch. A mask costs a launch
/// less than a branch would.
#[derive(Clone, Copy)]
pub(crate) struct EpochMask(u64);

impl EpochMask {
    pub fn new(least_acquire: Scope) -> Self {
        if least_acquire == Scope::System { Self(Epoch::NEVER.0) } else { Self(u64::MAX) }
    }
}
