//! Letting many threads sleep on one KFD event.
//!
//! All signals share one event, and that event wakes only one thread reliably. So only one sleeper
//! at a time, the *leader*, is in the kernel. The *followers* sleep on a condition variable, and
//! the leader wakes them all whenever it returns. Each then checks its own condition, and one of
//! those that must go on waiting becomes the next leader.
//!
//! # Why no wake-up is lost
//!
//! A thread checks its condition under the lock, and keeps the lock until it is a follower or the
//! leader. If the condition becomes true after that check:
//!
//! - A GPU that made it so interrupts. The event stays set until a leader consumes it, and that
//!   leader then takes the lock and wakes the followers.
//! - A thread that made it so calls [`Sleepers::has_leader`], which takes the lock, and sets the
//!   event if there is a leader. With no leader, every follower has been woken already.

use std::sync::PoisonError;
use std::time::Duration;

use crate::sync::{Condvar, Mutex};

/// The threads that sleep until an interrupt. Any thread may call any method.
#[derive(Default)]
pub struct Sleepers {
    /// A panic in a condition leaves this true to the facts, so poisoning is ignored.
    has_leader: Mutex<bool>,
    leader_returned: Condvar,
}

impl Sleepers {
    /// Sleeps once unless `ready`, and returns whether it is ready afterwards. The leader sleeps by
    /// calling `sleep_in_kernel`, and a follower for at most `limit`.
    pub fn sleep<E>(
        &self,
        ready: &mut dyn FnMut() -> bool,
        limit: Duration,
        sleep_in_kernel: impl FnOnce() -> Result<(), E>,
    ) -> Result<bool, E> {
        let lock = || {
            self.has_leader
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
        };
        let mut has_leader = lock();
        if ready() {
            return Ok(true);
        }
        if *has_leader {
            drop(self.leader_returned.wait_timeout(has_leader, limit));
        } else {
            *has_leader = true;
            drop(has_leader);
            let outcome = sleep_in_kernel();
            *lock() = false;
            self.leader_returned.notify_all();
            outcome?;
        }
        Ok(ready())
    }

    /// Whether a thread is in the kernel, or on its way there or back.
    pub fn has_leader(&self) -> bool {
        *self
            .has_leader
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}
