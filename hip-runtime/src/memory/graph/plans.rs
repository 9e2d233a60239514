//! One device's ledger behind its lock, and how it shrinks.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::memory::{BusyMemory, Shrinker};
use parking_lot::{Mutex, MutexGuard};

use super::ledger::{BUSY_PLANS_PER_CALL, Ledger};
use crate::device::Device;
use crate::memory::arena::Usage;

/// The idle bytes of a device that are kept across a synchronising call.
const KEPT_BYTES: u64 = 32 << 20;

/// The plans of one device.
pub struct Plans {
    pub(super) device: &'static Device,
    ledger: Mutex<Ledger>,
    /// Whether a synchronising call may find something to give back. It changes only under the
    /// lock.
    may_shrink: AtomicBool,
}

impl Plans {
    pub(super) fn new(device: &'static Device) -> Self {
        Self {
            device,
            ledger: Mutex::default(),
            may_shrink: AtomicBool::new(false),
        }
    }

    /// The ledger, for anything that cannot make memory idle.
    pub(super) fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock()
    }

    /// The ledger, for a change after which memory may become idle.
    pub(super) fn ledger_to_change(&self) -> MutexGuard<'_, Ledger> {
        let ledger = self.ledger.lock();
        self.may_shrink.store(true, Relaxed);
        ledger
    }

    pub fn with_usage<T>(&self, body: impl FnOnce(&mut Usage) -> T) -> T {
        body(&mut self.ledger().usage)
    }
}

impl Shrinker for Plans {
    fn after_synchronize(&self) {
        if self.may_shrink.load(Relaxed)
            && let Some(mut ledger) = self.ledger.try_lock()
        {
            ledger.find_idle(BUSY_PLANS_PER_CALL);
            ledger.trim_to(KEPT_BYTES);
            self.may_shrink.store(ledger.has_active(), Relaxed);
        }
    }

    fn trim(&self) {
        let mut ledger = self.ledger();
        ledger.find_idle(usize::MAX);
        ledger.trim_to(0);
    }

    fn add_busy_memory(&self, busy: &mut BusyMemory) {
        self.ledger().add_busy_memory(busy, None);
    }
}
