//! Memory that a graph allocates.
//!
//! An allocation's address is fixed when its node is made, by the graph's [`Layout`]. All that one
//! graph allocates on one device is a [`Plan`]. A launch puts memory behind the whole plan, and that
//! stays for the next launch until a synchronise or another graph needs it.
//!
//! The lock of a device's [`Plans`] may be taken under a graph's, an exec's or a stream's.

mod entry;
mod launch;
mod layout;
mod ledger;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use hsa_backend::Gpu;
use parking_lot::Mutex;

pub use layout::Layout;

use self::ledger::Ledger;
use super::reclaim::BusyMemory;
use super::{Allocation, Backing, Kind, Usage};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

/// The freed bytes of a device that survive a synchronise.
const KEPT_BYTES: u64 = 32 << 20;
/// How many running graphs a synchronise looks at before it leaves the rest to the next.
const PATIENCE: usize = 64;

/// One graph's addresses on one device. The device's ledger has the details.
pub struct Plan {
    device: &'static Device,
    id: u64,
}

/// What an allocation node allocates.
pub struct PlannedMemory {
    pub device: &'static Device,
    pub size: u64,
    peers: Vec<&'static Device>,
    /// Its plan and its address, once its node is in a graph.
    place: OnceLock<(Arc<Plan>, u64)>,
}

/// Planned memory between its allocation and its free.
pub struct Tenancy {
    plan: Arc<Plan>,
    address: u64,
    size: u64,
    /// Tells it from a later tenancy of the same address.
    id: u64,
    has_ended: AtomicBool,
}

/// One device's planned memory.
#[derive(Default)]
pub struct Plans {
    ledger: Mutex<Ledger>,
    /// Whether a synchronise may find something to give back.
    wants_attention: AtomicBool,
}

impl PlannedMemory {
    pub fn new(device: &'static Device, size: u64, peers: Vec<&'static Device>) -> Result<Arc<Self>> {
        ensure!(size != 0, InvalidValue, "a graph cannot allocate 0 bytes");
        let total = device.gpu.node().vram.size;
        ensure!(size <= total, OutOfMemory, "{size} bytes were asked for, and the GPU has {total}");
        Ok(Arc::new(Self { device, size, peers, place: OnceLock::new() }))
    }

    /// 0 until its node is in a graph.
    pub fn address(&self) -> u64 {
        self.place.get().map_or(0, |&(_, address)| address)
    }

    pub fn plan(&self) -> Option<&Arc<Plan>> {
        self.place.get().map(|(plan, _)| plan)
    }

    /// Makes the allocation known, in a launch that has [entered](Plan::enter) its plan. What an
    /// earlier launch left allocated at these addresses is taken over.
    pub fn allocate(&self, runtime: &Runtime) -> Result {
        let (plan, address) =
            self.place.get().ok_or_else(|| error!(InvalidValue, "the node is in no graph"))?;
        let address = *address;
        let allocations = &runtime.memory.allocations;
        if allocations.find(address).is_some_and(|left| left.address == address && left.size == self.size) {
            return Ok(());
        }
        let span = address..address + self.size;
        let leftovers = self.device.plans.ledger.lock().entry(plan.id).tenants_in(&span);
        for leftover in leftovers {
            if let Ok(allocation) = allocations.remove(leftover, |kind| kind == Kind::Planned)
                && let Backing::Tenancy(tenancy) = &allocation.backing
            {
                tenancy.end(None);
            }
        }
        let id = self.device.plans.ledger.lock().add_tenant(plan.id, span);
        let tenancy = Tenancy { plan: plan.clone(), address, size: self.size, id, has_ended: false.into() };
        for peer in &self.peers {
            tenancy.map_on(peer.gpu)?;
        }
        let allocation = Allocation::new(
            address,
            self.size,
            Kind::Planned,
            self.device.index(),
            Backing::Tenancy(tenancy),
        );
        runtime.publish(allocation).map(drop)
    }
}

impl Drop for Plan {
    fn drop(&mut self) {
        self.device.plans.change(|ledger| ledger.abandon(self.id));
    }
}

impl Tenancy {
    pub(super) fn map_on(&self, gpu: &Gpu) -> Result {
        let gpu = &gpu.system().gpus()[gpu.index()];
        self.plan.device.plans.ledger.lock().entry(self.plan.id).map_on(gpu)
    }

    /// Frees it, and keeps the memory in place until a marker of `stream` is complete.
    pub(super) fn end_at(&self, stream: &Stream, marker: Marker) {
        self.end(Some((stream.id, marker)));
    }

    fn end(&self, last_use: Option<(u64, Marker)>) {
        if self.has_ended.swap(true, Relaxed) {
            return;
        }
        self.plan.device.plans.change(|ledger| {
            if let Some((stream, marker)) = last_use {
                ledger.use_until(self.plan.id, stream, marker);
            }
            ledger.remove_tenant(self.plan.id, self.id, self.address..self.address + self.size);
        });
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.end(None);
    }
}

impl Plans {
    pub fn with_usage<T>(&self, body: impl FnOnce(&mut Usage) -> T) -> T {
        body(&mut self.ledger.lock().usage)
    }

    fn change<T>(&self, body: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut ledger = self.ledger.lock();
        self.wants_attention.store(true, Relaxed);
        body(&mut ledger)
    }

    /// Gives back idle memory beyond a small amount. It never blocks.
    #[inline]
    pub fn after_synchronize(&self) {
        if self.wants_attention.load(Relaxed) {
            self.attend();
        }
    }

    #[cold]
    fn attend(&self) {
        let Some(mut ledger) = self.ledger.try_lock() else { return };
        ledger.settle(PATIENCE);
        ledger.trim_to(KEPT_BYTES);
        self.wants_attention.store(ledger.has_unsettled(), Relaxed);
    }

    /// Gives back all idle memory.
    pub fn trim(&self) {
        let mut ledger = self.ledger.lock();
        ledger.settle(usize::MAX);
        ledger.trim_to(0);
    }

    pub(super) fn add_busy_memory(&self, busy: &mut BusyMemory) {
        self.ledger.lock().add_busy_memory(busy, None);
    }
}

impl Runtime {
    /// Frees an allocation if it is in one of the plans that a launch has entered, and says whether.
    /// The launch keeps the memory in place until its end, so this needs no marker.
    pub fn release_in_launch(&self, plans: &[Arc<Plan>], address: u64) -> bool {
        let Some(allocation) = self.memory.allocations.find(address) else { return false };
        let Backing::Tenancy(tenancy) = &allocation.backing else { return false };
        let is_released = plans.iter().any(|plan| Arc::ptr_eq(plan, &tenancy.plan))
            && self.memory.allocations.remove(address, |kind| kind == Kind::Planned).is_ok();
        if is_released {
            tenancy.end(None);
        }
        is_released
    }

    /// Whether any graph has an allocation that holds a byte, whether or not it is allocated now.
    pub fn is_in_planned(&self, address: u64) -> bool {
        self.end_of_planned(address).is_some()
    }

    /// Whether any graph has an allocation that starts at `address`.
    pub fn starts_planned(&self, address: u64) -> bool {
        self.devices.iter().any(|device| device.plans.ledger.lock().has_allocation_at(address))
    }

    fn end_of_planned(&self, address: u64) -> Option<u64> {
        self.devices.iter().find_map(|device| device.plans.ledger.lock().end_of_allocation(address))
    }

    /// Whether `size` bytes at `address` are planned memory. They must not run past its end.
    pub(super) fn is_planned(&self, address: u64, size: u64) -> Result<bool> {
        let Some(end) = self.end_of_planned(address) else { return Ok(false) };
        ensure!(
            size <= end - address,
            InvalidValue,
            "{size} bytes at {address:#x} run past the end of a graph's allocation"
        );
        Ok(true)
    }
}
