//! Telling another API of each allocation that comes or goes, whichever call made it.

use std::sync::{Arc, OnceLock};

use super::allocation::Allocation;

/// Hears of changes to the registry, on the thread that makes them and outside its lock.
pub trait Observer: Sync {
    /// An allocation has been added.
    fn added(&self, allocation: &Arc<Allocation>);
    /// One has been taken out. Its memory serves no other yet.
    fn removed(&self, allocation: &Arc<Allocation>);
}

pub(super) static OBSERVER: OnceLock<&'static dyn Observer> = OnceLock::new();

/// Sets the process's one observer. It stays for good, and later calls do nothing.
pub fn observe(observer: &'static dyn Observer) {
    OBSERVER.get_or_init(|| observer);
}
