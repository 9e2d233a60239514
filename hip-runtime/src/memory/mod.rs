//! Memory: allocating and freeing it, finding what a pointer is, and copying and filling.

mod advice;
mod allocation;
mod arena;
mod copy;
pub mod dmabuf;
mod fill;
mod flag;
mod free_list;
mod heap;
mod planned;
mod pool;
mod ranges;
mod reclaim;
mod register;
mod registry;
mod virtual_memory;

use std::sync::Arc;

use device_rocm::{Caching, SvmRange};
use hsa_backend::System;

pub use advice::{Advice, Hints, NO_LOCATION};
pub use allocation::{Allocation, Backing, Kind};
pub use arena::Usage;
pub use copy::{Direction, Transfer};
pub use fill::Fill;
pub use flag::FlagOperation;
pub use free_list::Horizon;
pub use heap::{Importers, Loan, TEARDOWN_TIME};
pub use planned::{Layout, Plan, PlannedMemory, Plans};
pub use pool::{POOLS, Pool, Pools, Sharing};
pub use virtual_memory::{BEST_GRANULARITY, PHYSICAL, Physical};

use self::heap::{BlockMap, Heap, Source};
use self::reclaim::Departures;
use self::register::EdgePages;
use self::registry::Registry;
use self::virtual_memory::VirtualMemory;
use crate::Status;
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::runtime::Runtime;

const CACHINGS: [Caching; 3] = [Caching::Cached, Caching::Coherent, Caching::Uncached];

pub struct Memory {
    pub allocations: Registry,
    pub virtual_memory: VirtualMemory,
    /// One for each way of caching, for each device and then for the host.
    heaps: Vec<[Heap; 3]>,
    blocks: &'static BlockMap,
    edge_pages: EdgePages,
    departures: Departures,
}

impl Memory {
    pub fn new(system: &'static System, guard: bool) -> Self {
        let blocks = &*Box::leak(Box::default());
        let sources = system.gpus().iter().map(Source::Vram).chain([Source::Host(system)]);
        let heaps =
            sources.map(|source| CACHINGS.map(|caching| Heap::new(source, caching, guard, blocks))).collect();
        Self {
            allocations: Registry::default(),
            virtual_memory: VirtualMemory::default(),
            heaps,
            blocks,
            edge_pages: EdgePages::default(),
            departures: Departures::default(),
        }
    }

    /// Whether an address is in memory that allocations are made from, whether or not one has it now.
    fn is_allocatable(&self, address: u64) -> bool {
        self.blocks.contains(address) || arena::REGIONS.contains(address)
    }

    fn host_heaps(&self) -> &[Heap; 3] {
        &self.heaps[self.heaps.len() - 1]
    }
}

impl Runtime {
    /// Allocates `size` bytes, which is not 0, on a device, or on the host for the kinds that live there.
    #[inline(always)]
    pub fn allocate(
        &'static self,
        device: &Device,
        size: u64,
        kind: Kind,
        caching: Caching,
        flags: u32,
    ) -> Result<u64> {
        let heaps =
            if kind.is_on_host() { self.memory.host_heaps() } else { &self.memory.heaps[device.index()] };
        let heap = &heaps[caching as usize];
        let piece = match heap.take_slot(size) {
            Some(piece) => piece,
            None if kind.is_on_host() => self.with_room(device, || heap.allocate(size))?,
            None => self.with_room_or_wait(device, size, || heap.allocate(size))?,
        };
        let mut allocation =
            Allocation::new(piece.address(), size, kind, device.index(), Backing::Piece(piece));
        (allocation.flags, allocation.caching) = (flags, caching);
        self.publish(allocation)
    }

    /// Allocates managed memory: pages that the kernel can move if it has SVM, else coherent host memory.
    pub fn allocate_managed(&'static self, device: &Device, size: u64, flags: u32) -> Result<u64> {
        // Only the heaps can end an allocation at a guard page.
        if self.machine.settings.guard || !self.devices.iter().all(|device| device.gpu.node().has_svm()) {
            return self.allocate(device, size, Kind::Managed, Caching::Coherent, flags);
        }
        let vms: Vec<_> = self.devices.iter().map(|device| device.gpu.vm()).collect();
        let range = SvmRange::new(&vms, size)?;
        let mut allocation =
            Allocation::new(range.address(), size, Kind::Managed, device.index(), Backing::Svm(range));
        (allocation.flags, allocation.caching) = (flags, Caching::Coherent);
        self.publish(allocation)
    }

    /// Tries again after giving back what is cached, if memory ran out.
    #[inline(always)]
    pub fn with_room<T>(&self, device: &Device, attempt: impl Fn() -> Result<T>) -> Result<T> {
        match attempt() {
            Err(error) if error.status() == Status::OutOfMemory => {
                self.trim(device);
                attempt()
            }
            outcome => outcome,
        }
    }

    /// Returns a device's unused memory to the kernel.
    pub fn trim(&self, device: &Device) {
        self.completions.run_ready();
        device.pools.trim();
        device.plans.trim();
        self.memory.heaps[device.index()].iter().chain(self.memory.host_heaps()).for_each(Heap::trim);
        device.gpu.trim();
    }

    /// Makes an allocation known, and usable by the peers of its device. Returns its address.
    #[inline(always)]
    pub fn publish(&self, allocation: Allocation) -> Result<u64> {
        let (address, device, follows) =
            (allocation.address, allocation.device, allocation.follows_peer_access());
        self.memory.allocations.insert(Arc::new(allocation))?;
        // After the insertion, so that enabling a peer at the same time cannot miss it.
        if follows && self.devices[device].has_enabled_peers() {
            self.map_on_peers(address, device)
        } else {
            Ok(address)
        }
    }

    fn map_on_peers(&self, address: u64, device: usize) -> Result<u64> {
        for peer in self.devices[device].enabled_peers() {
            if let Some(Err(error)) =
                self.memory.allocations.find(address).map(|allocation| allocation.map_on(peer))
            {
                self.memory.allocations.remove(address, |_| true)?;
                return Err(error);
            }
        }
        Ok(address)
    }

    /// Frees the allocation that starts at `address`, once no GPU can be using it.
    #[inline(always)]
    pub fn release(&self, address: u64, accepts: impl Fn(Kind) -> bool) -> Result {
        if self.devices.iter().any(|device| device.streams.may_be_busy())
            && let Some(allocation) = self
                .memory
                .allocations
                .find(address)
                .filter(|found| found.address == address && accepts(found.kind))
        {
            self.users_of(&allocation).try_for_each(|device| self.synchronize(device))?;
        }
        self.memory.allocations.remove(address, accepts)?.revoke_export();
        Ok(())
    }

    /// The devices whose work may use an allocation: by a mapping, or by a copy through the host.
    pub fn users_of(&self, allocation: &Allocation) -> impl Iterator<Item = &'static Device> {
        let users = allocation.users();
        self.devices.iter().filter(move |device| users >> device.index() & 1 != 0)
    }

    /// The allocation that holds `size` bytes at `address`, if any holds the first.
    #[inline]
    pub fn find_range(&self, address: u64, size: u64) -> Result<Option<Arc<Allocation>>> {
        let Some(allocation) = self.memory.allocations.find(address) else { return Ok(None) };
        let left = allocation.address + allocation.size - address;
        if size > left && allocation.kind == Kind::Mapped {
            return Ok(Some(Arc::new(self.memory.virtual_memory.span(&allocation, address, size)?)));
        }
        ensure!(
            size <= left,
            InvalidValue,
            "{size} bytes at {address:#x} run {} past the end of a {allocation}",
            size - left
        );
        Ok(Some(allocation))
    }

    /// The free and the total memory of a device. What the heaps and pools have cached counts as free.
    pub fn memory_info(&self, device: &Device) -> Result<(u64, u64)> {
        self.after_query();
        let total = device.gpu.node().vram.size;
        let cached: u64 = self.memory.heaps[device.index()].iter().map(Heap::unused_bytes).sum();
        let spare = device.pools.spare_bytes() + device.gpu.idle_scratch_bytes();
        let free = (device.gpu.vm().free_vram()? + cached + spare).min(total);
        Ok((free.saturating_sub(self.machine.settings.hidden_free_bytes), total))
    }
}
