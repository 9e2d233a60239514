//! Memory that a graph allocates. Its address is fixed when its node is made, and has memory behind
//! it from a launch until it is freed.
//!
//! Freed memory stays in place for the next launch. A synchronise gives back what is idle, beyond a
//! small amount.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use device_rocm::{Buffer, Mapping};
use parking_lot::Mutex;

use super::{Allocation, Backing, Kind, Usage};
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::stream::Marker;

/// The freed bytes of a device that survive a synchronise.
const KEPT_BYTES: u64 = 32 << 20;

pub struct PlannedMemory {
    pub device: &'static Device,
    pub size: u64,
    peers: Vec<&'static Device>,
    range: Arc<Mapping>,
}

/// Memory behind a planned address. It may outlive the plan, and keeps the addresses meanwhile.
struct Backed {
    buffer: Buffer,
    _range: Arc<Mapping>,
    last_use: Mutex<Option<Marker>>,
}

/// Planned memory between its allocation and its free.
pub struct Tenancy {
    plan: Arc<PlannedMemory>,
    backed: Arc<Backed>,
}

/// One device's planned memory.
#[derive(Default)]
pub struct Plans {
    state: Mutex<State>,
    has_freed: AtomicBool,
}

#[derive(Default)]
struct State {
    by_address: BTreeMap<u64, Weak<PlannedMemory>>,
    backed: BTreeMap<u64, Arc<Backed>>,
    usage: Usage,
}

impl PlannedMemory {
    pub fn new(device: &'static Device, size: u64, peers: Vec<&'static Device>) -> Result<Arc<Self>> {
        ensure!(size != 0, InvalidValue, "a graph cannot allocate 0 bytes");
        let total = device.gpu.node().vram.size;
        ensure!(size <= total, OutOfMemory, "{size} bytes were asked for, and the GPU has {total}");
        let plan = Arc::new(Self { device, size, peers, range: Arc::new(device_rocm::reserve(size)?) });
        device.plans.state.lock().by_address.insert(plan.address(), Arc::downgrade(&plan));
        Ok(plan)
    }

    pub fn address(&self) -> u64 {
        self.range.address()
    }

    /// If the last launch's allocation was never freed, this launch has it too.
    pub fn allocate(self: &Arc<Self>, runtime: &Runtime) -> Result {
        let (address, plans) = (self.address(), &self.device.plans);
        if runtime.memory.allocations.find(address).is_some() {
            return Ok(());
        }
        // Its last user is ordered before this launch, or the application has made a mistake.
        let kept = plans.state.lock().backed.get(&address).cloned();
        let backed = kept.map_or_else(|| runtime.with_room(self.device, || self.back()), Ok)?;
        plans.with_usage(|usage| usage.add_used(self.size));
        let tenancy = Tenancy { plan: self.clone(), backed };
        let allocation = Allocation::new(
            address,
            self.size,
            Kind::Planned,
            self.device.index(),
            Backing::Tenancy(tenancy),
        );
        runtime.publish(allocation).map(drop)
    }

    fn back(&self) -> Result<Arc<Backed>> {
        let buffer = Buffer::vram_at(self.device.gpu.vm(), self.address(), self.range.size())?;
        self.peers.iter().try_for_each(|peer| buffer.map_on(peer.gpu.vm()))?;
        let mut state = self.device.plans.state.lock();
        state.usage.add_reserved(buffer.size());
        let backed = Arc::new(Backed { buffer, _range: self.range.clone(), last_use: Mutex::new(None) });
        state.backed.insert(self.address(), backed.clone());
        Ok(backed)
    }
}

impl Drop for PlannedMemory {
    fn drop(&mut self) {
        let plans = &self.device.plans;
        plans.state.lock().by_address.remove(&self.address());
        plans.has_freed.store(true, Relaxed);
    }
}

impl Tenancy {
    pub fn buffer(&self) -> &Buffer {
        &self.backed.buffer
    }

    /// Keeps the memory in place until a marker is complete.
    pub fn used_until(&self, marker: Option<Marker>) {
        *self.backed.last_use.lock() = marker;
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let plans = &self.plan.device.plans;
        plans.with_usage(|usage| usage.used -= self.plan.size);
        plans.has_freed.store(true, Relaxed);
    }
}

impl Plans {
    pub fn with_usage<T>(&self, body: impl FnOnce(&mut Usage) -> T) -> T {
        body(&mut self.state.lock().usage)
    }

    #[inline]
    pub fn after_synchronize(&self) {
        if self.has_freed.load(Relaxed) && self.has_freed.swap(false, Relaxed) {
            self.trim_to(KEPT_BYTES);
        }
    }

    /// Gives back idle memory, except at most `keep` bytes that a launch could use again.
    pub fn trim_to(&self, mut keep: u64) {
        let State { by_address, backed, usage } = &mut *self.state.lock();
        backed.retain(|address, backed| {
            let size = backed.buffer.size();
            if Arc::strong_count(backed) > 1 {
                return true;
            }
            if backed.last_use.lock().as_ref().is_some_and(|marker| !marker.is_complete()) {
                self.has_freed.store(true, Relaxed);
                return true;
            }
            let stays = size <= keep && by_address.contains_key(address);
            *(if stays { &mut keep } else { &mut usage.reserved }) -= size;
            stays
        });
    }
}

impl Runtime {
    /// The planned memory that holds a byte, whether or not it is allocated now.
    pub fn planned_at(&self, address: u64) -> Option<Arc<PlannedMemory>> {
        self.devices.iter().find_map(|device| {
            let found = device.plans.state.lock().by_address.range(..=address).next_back()?.1.clone();
            found.upgrade().filter(|plan| address - plan.address() < plan.size)
        })
    }

    /// Whether `size` bytes at `address` are planned memory. They must not run past its end.
    pub(super) fn is_planned(&self, address: u64, size: u64) -> Result<bool> {
        let Some(plan) = self.planned_at(address) else { return Ok(false) };
        let left = plan.address() + plan.size - address;
        ensure!(
            size <= left,
            InvalidValue,
            "{size} bytes at {address:#x} run past the end of a graph's allocation"
        );
        Ok(true)
    }
}
