//! The owner of a process's memory, and making new allocations.

use std::sync::Arc;

use device_rocm::{Caching, PAGE, SvmRange};
use hsa_backend::{Gpu, System};

use super::allocation::{Allocation, Backing, Kind};
use super::heap::Heaps;
use super::peer_access::PeerAccess;
use super::ranges::ReservedRanges;
use super::reclaim::Reclaimer;
use super::registration::Registrations;
use super::registry::Registry;
use crate::error::Result;
use crate::machine::Machine;
use crate::work::Completions;

/// All the memory that the GPUs of a process can use.
pub struct Memory {
    /// Finds the allocation behind a pointer.
    pub allocations: &'static Registry,
    /// The addresses that heaps and pools allocate from.
    pub reserved: &'static ReservedRanges,
    /// Where new allocations come from.
    pub heaps: &'static Heaps,
    /// Makes room when a GPU is full.
    pub reclaimer: Reclaimer,
    /// Which GPUs may use which others' memory.
    pub peer_access: PeerAccess,
    /// The application's own memory that the GPUs map.
    pub registrations: Registrations,
    machine: &'static Machine,
    system: &'static System,
}

impl Memory {
    pub(crate) fn new(
        machine: &'static Machine,
        system: &'static System,
        completions: &'static Completions,
    ) -> Self {
        let allocations = &*Box::leak(Box::default());
        let reserved = &*Box::leak(Box::default());
        let heaps = &*Box::leak(Box::new(Heaps::new(system, &machine.settings, reserved)));
        Self {
            allocations,
            reserved,
            heaps,
            reclaimer: Reclaimer::new(system, heaps, completions),
            peer_access: PeerAccess::new(machine, system, allocations),
            registrations: Registrations::new(system, allocations, reserved),
            machine,
            system,
        }
    }

    /// Allocates `size` bytes, which is not 0, and returns their address. They are on `gpu`, unless
    /// `kind` is one that lives on the host. `flags` are the application's, and are only kept
    /// for it to ask about.
    #[inline(always)]
    pub fn allocate(
        &self,
        gpu: usize,
        size: u64,
        kind: Kind,
        caching: Caching,
        flags: u32,
    ) -> Result<u64> {
        let mut allocation = self.take_from_heap(gpu, size, kind, caching)?;
        allocation.flags = flags;
        self.publish(allocation)
    }

    /// The same as HSA's pools promise it: in whole pages.
    pub fn allocate_for_hsa(
        &self,
        gpu: usize,
        size: u64,
        kind: Kind,
        caching: Caching,
    ) -> Result<u64> {
        let mut allocation =
            self.take_from_heap(gpu, size.next_multiple_of(PAGE), kind, caching)?;
        allocation.size = size;
        allocation.is_from_hsa = true;
        self.publish(allocation)
    }

    #[inline(always)]
    fn take_from_heap(
        &self,
        gpu: usize,
        size: u64,
        kind: Kind,
        caching: Caching,
    ) -> Result<Allocation> {
        let heap = if kind.is_on_host() {
            self.heaps.host(caching)
        } else {
            self.heaps.vram(gpu, caching)
        };
        let piece = match heap.take_slot(size) {
            Some(piece) => piece,
            None if kind.is_on_host() => self.reclaimer.with_room(gpu, || heap.allocate(size))?,
            None => self
                .reclaimer
                .with_room_or_wait(gpu, size, || heap.allocate(size))?,
        };
        let mut allocation =
            Allocation::new(piece.address(), size, kind, gpu, Backing::Piece(piece));
        allocation.caching = caching;
        Ok(allocation)
    }

    /// Allocates managed memory. If the kernel has SVM, it can move these pages. If not, they are
    /// coherent host memory.
    pub fn allocate_managed(&self, gpu: usize, size: u64, flags: u32) -> Result<u64> {
        let gpus = self.system.gpus();
        // Only the heaps can end an allocation at a guard page.
        if self.machine.settings.guard || !gpus.iter().all(|gpu| gpu.node().has_svm()) {
            return self.allocate(gpu, size, Kind::Managed, Caching::Coherent, flags);
        }
        let vms: Vec<_> = gpus.iter().map(Gpu::vm).collect();
        let range = SvmRange::new(&vms, size)?;
        let mut allocation = Allocation::new(
            range.address(),
            size,
            Kind::Managed,
            gpu,
            Backing::Svm(range),
        );
        allocation.flags = flags;
        allocation.caching = Caching::Coherent;
        self.publish(allocation)
    }

    /// Adds an allocation to the registry, maps it on the peers that have access, and returns its
    /// address.
    #[inline(always)]
    pub fn publish(&self, allocation: Allocation) -> Result<u64> {
        let Allocation {
            address,
            device,
            kind,
            ..
        } = allocation;
        self.allocations.insert(Arc::new(allocation))?;
        // This comes after the insertion, so that a thread which enables a peer meanwhile cannot
        // miss it too.
        if kind.follows_peer_access() && self.peer_access.has_users(device) {
            self.peer_access.map_new_allocation(device, address)?;
        }
        Ok(address)
    }

    /// The free memory of a GPU. What the runtime has cached, and would give back, counts as free.
    pub fn free_vram(&self, gpu: &Gpu) -> Result<u64> {
        let cached = self.reclaimer.cached_bytes(gpu.index());
        Ok((gpu.vm().free_vram()? + cached).min(gpu.node().vram.size))
    }
}
