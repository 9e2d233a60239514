//! Stream-ordered allocation.
//!
//! A pool keeps what is freed in a [free list](super::free_list), with a marker for the work that
//! last used it. The stream that freed it can reuse it at once, and so can one that has waited for
//! a later event of that stream. Any other stream can once the marker is complete.
//!
//! When nothing that is free fits, the pool grows. Once it has a quarter more than was ever in use,
//! it gives back as much as it adds. If work that is still queued uses the memory that it gives
//! back, this is a *relocation*: a host step in the stream, which frees the old buffers and makes
//! the new ones.
//!
//! A pool's lock may be taken under a stream's, so it is never held while a stream is called.

mod allocator;
mod placement;
mod spare;
mod store;
mod worklist;

use std::sync::{Arc, Weak};

use coxa_core::memory::{BusyMemory, Shrinker};
use coxa_core::sweep::push_weak;
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

pub use allocator::{POOLS, Pool, PoolAllocation, Sharing};

use self::spare::SpareBudget;
use self::worklist::Worklist;
use crate::device::{Device, Devices};
use crate::error::{Result, ensure};

/// The pools of one device.
pub struct Pools {
    devices: Devices,
    device: &'static Device,
    default: OnceCell<Arc<Pool>>,
    /// The one that `hipMallocAsync` uses, if that is not the default one.
    current: Mutex<Option<Arc<Pool>>>,
    all: Mutex<Vec<Weak<Pool>>>,
    /// Those that may have memory to give back at the next synchronising call.
    to_shrink: Worklist<Pool>,
    spare_budget: SpareBudget,
}

impl Pools {
    pub(super) fn new(devices: Devices, device: &'static Device) -> Self {
        Self {
            devices,
            device,
            default: OnceCell::new(),
            current: Mutex::default(),
            all: Mutex::default(),
            to_shrink: Worklist::default(),
            spare_budget: SpareBudget::default(),
        }
    }

    /// A `max_size` of 0 sets no limit.
    pub fn create(&'static self, sharing: Sharing, max_size: u64) -> Result<Arc<Pool>> {
        let pool = Pool::create(
            self.devices,
            self.device,
            sharing,
            max_size,
            &self.to_shrink,
            &self.spare_budget,
        )?;
        push_weak(&mut self.all.lock(), &pool);
        Ok(pool)
    }

    /// Its allocations stay valid until they are freed.
    pub fn destroy(&self, pool: &Arc<Pool>) -> Result {
        ensure!(
            !self.is_default(pool),
            InvalidValue,
            "a device's default pool cannot be destroyed"
        );
        self.current
            .lock()
            .take_if(|current| current.handle == pool.handle);
        pool.destroy()
    }

    fn is_default(&self, pool: &Pool) -> bool {
        self.default
            .get()
            .is_some_and(|default| default.handle == pool.handle)
    }

    pub fn default_pool(&'static self) -> Result<Arc<Pool>> {
        self.default
            .get_or_try_init(|| self.create(Sharing::Private, 0))
            .cloned()
    }

    pub fn current(&'static self) -> Result<Arc<Pool>> {
        let current = self.current.lock().clone();
        current.map_or_else(|| self.default_pool(), Ok)
    }

    pub fn set_current(&self, pool: Arc<Pool>) {
        *self.current.lock() = Some(pool);
    }

    fn all(&self) -> Vec<Arc<Pool>> {
        self.all.lock().iter().filter_map(Weak::upgrade).collect()
    }

    /// Destroys all but the default pool.
    pub(super) fn reset(&self) {
        self.current.lock().take();
        for pool in self.all().iter().filter(|pool| !self.is_default(pool)) {
            // This fails only for a pool that was destroyed before, and is kept for its
            // allocations.
            pool.destroy().ok();
        }
    }
}

impl Shrinker for Pools {
    fn after_synchronize(&self) {
        // Every synchronise comes here, and even a loop over no pools takes 50 instructions.
        if self.to_shrink.is_empty() {
            return;
        }
        for pool in self.to_shrink.take() {
            pool.apply_release_threshold();
        }
    }

    fn trim(&self) {
        for pool in self.all() {
            pool.trim_to(0);
        }
    }

    fn cached_bytes(&self) -> u64 {
        self.spare_budget.used()
    }

    fn add_busy_memory(&self, busy: &mut BusyMemory) {
        for pool in self.all() {
            pool.add_busy_memory(busy);
        }
    }
}
