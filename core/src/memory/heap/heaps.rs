//! All the heaps of a process: one for each way of caching, on each GPU and on the host.

use device_rocm::Caching;
use hsa_backend::System;

use super::allocator::Heap;
use super::block::{BlockSource, Location};
use crate::memory::ranges::ReservedRanges;
use crate::settings::Settings;

/// In the order of their discriminants, which index a set of heaps.
const CACHINGS: [Caching; 3] = [Caching::Cached, Caching::Coherent, Caching::Uncached];

type HeapSet = [Heap; CACHINGS.len()];

/// The heaps. GPUs are named by their index.
pub struct Heaps {
    vram: Vec<HeapSet>,
    host: HeapSet,
}

impl Heaps {
    pub(crate) fn new(
        system: &'static System,
        settings: &Settings,
        reserved: &'static ReservedRanges,
    ) -> Self {
        let set_in = |location| {
            CACHINGS
                .map(|caching| Heap::new(BlockSource::new(location, caching, reserved), settings))
        };
        let vram = system
            .gpus()
            .iter()
            .map(|gpu| set_in(Location::Vram(gpu)))
            .collect();
        Self {
            vram,
            host: set_in(Location::Host(system)),
        }
    }

    /// The heap of a GPU's own memory.
    pub fn vram(&self, gpu: usize, caching: Caching) -> &Heap {
        &self.vram[gpu][caching as usize]
    }

    /// The heap of pinned host memory.
    pub fn host(&self, caching: Caching) -> &Heap {
        &self.host[caching as usize]
    }

    pub(crate) fn of_gpu(&self, gpu: usize) -> &[Heap] {
        &self.vram[gpu]
    }

    pub(crate) fn of_host(&self) -> &[Heap] {
        &self.host
    }
}
