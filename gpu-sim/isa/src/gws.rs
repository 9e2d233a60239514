//! Global wave sync: the barriers and semaphores behind a cooperative launch.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The 64 resources that `ALLOC_QUEUE_GWS` gives a queue. They last from one dispatch to the next.
#[derive(Debug)]
pub struct Gws([Mutex<Resource>; 64]);

impl Default for Gws {
    fn default() -> Self {
        Self(std::array::from_fn(|_| Mutex::default()))
    }
}

impl Gws {
    pub(crate) fn resource(&self, id: usize) -> MutexGuard<'_, Resource> {
        self.0[id].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Resource {
    /// A semaphore's count, or the waves that a barrier still expects before the last.
    pub counter: u32,
    /// Advances each time that all waiting waves are released.
    pub round: u64,
}
