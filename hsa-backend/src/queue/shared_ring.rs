//! A ring behind its lock, where every channel of a GPU can find it.

use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::ring::Ring;
use crate::signal::StallSource;

/// A ring that this thread has locked. It must not wait for a GPU while it holds this.
pub type LockedRing = MappedMutexGuard<'static, Ring>;

/// A place for a ring.
///
/// The place lasts for ever, so that channels and signals can point to it without counting
/// references. The ring in it is destroyed once it has been idle for a while, and another may
/// follow.
pub struct SharedRing {
    ring: Mutex<Option<Ring>>,
    pub stall_source: StallSource,
}

impl SharedRing {
    /// A place with no ring in it.
    pub fn vacant(stall_source: StallSource) -> &'static Self {
        Box::leak(Box::new(Self {
            ring: Mutex::new(None),
            stall_source,
        }))
    }

    /// Puts a ring in this vacant place.
    pub fn fill(&'static self, ring: Ring) -> LockedRing {
        MutexGuard::map(self.ring.lock(), |place| place.insert(ring))
    }

    /// Returns `None` if the place is vacant.
    #[inline(always)]
    pub fn lock(&'static self) -> Option<LockedRing> {
        MutexGuard::try_map(self.ring.lock(), Option::as_mut).ok()
    }

    /// Takes the ring out. Dropping it destroys the queue, with any work that is left.
    pub fn take(&self) -> Option<Ring> {
        self.ring.lock().take()
    }

    /// Takes the ring out if all its work is known to be done. Dropping it destroys the queue.
    pub fn take_if_idle(&self) -> Option<Ring> {
        self.ring.lock().take_if(|ring| ring.is_idle())
    }
}
