//! The buffers that a heap has from the kernel, and the few that it caches when they are empty.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, LARGE_PAGE};
use hsa_backend::{Gpu, System};

use crate::error::{Error, Result, error};
use crate::memory::ranges::{ReservedRanges, span_of};

/// With one empty slab of each power of two, this keeps a heap's empty buffers under 128 MiB.
pub const CACHE_BYTES: u64 = 96 << 20;
const CACHE_BLOCKS: usize = 32;

#[derive(Clone, Copy)]
pub enum Location {
    Vram(&'static Gpu),
    Host(&'static System),
}

/// Makes one heap's blocks, and counts them.
pub struct BlockSource {
    location: Location,
    caching: Caching,
    reserved: &'static ReservedRanges,
    count: AtomicUsize,
}

impl BlockSource {
    pub fn new(location: Location, caching: Caching, reserved: &'static ReservedRanges) -> Self {
        Self {
            location,
            caching,
            reserved,
            count: AtomicUsize::new(0),
        }
    }

    pub fn count(&self) -> usize {
        self.count.load(Relaxed)
    }

    #[cold]
    pub fn allocate(&'static self, size: u64) -> Result<Arc<Block>> {
        let buffer = match self.location {
            Location::Vram(gpu) => match Buffer::vram(gpu.vm(), size, self.caching) {
                Err(cause) if cause.errno() == Some(libc::ENOMEM) => {
                    return Err(out_of_vram(gpu, size));
                }
                buffer => buffer?,
            },
            Location::Host(system) => system.host_memory(size, self.caching)?,
        };
        self.reserved.insert(span_of(&buffer));
        self.count.fetch_add(1, Relaxed);
        Ok(Arc::new(Block {
            buffer,
            source: self,
        }))
    }
}

/// The error for `size` bytes that a GPU has no room for.
pub fn out_of_vram(gpu: &Gpu, size: u64) -> Error {
    let free = gpu.vm().free_vram().unwrap_or(0);
    let error = error!(
        OutOfMemory,
        "{size} bytes were asked for, and GPU {} has {free} free",
        gpu.index()
    );
    if size >= LARGE_PAGE && free > 2 * size {
        // Linux 6.1 builds a buffer of this size from whole, aligned 2 MiB pages only
        // (`amdgpu_vram_mgr_new`).
        return error.adding(format_args!(
            "the kernel refuses all the same, as it does if that is in small fragments"
        ));
    }
    error
}

/// A buffer that belongs to a heap.
pub struct Block {
    pub buffer: Buffer,
    source: &'static BlockSource,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.source.reserved.remove(self.buffer.address());
        self.source.count.fetch_sub(1, Relaxed);
    }
}

/// Blocks that a heap has let go of. They are dropped after its lock is released, because that
/// takes ioctls.
pub type Released = Vec<Arc<Block>>;

/// Consecutive pages of one block: all of it, or a part of a shared one.
pub struct Pages {
    pub block: Arc<Block>,
    pub address: u64,
    pub size: u64,
}

impl Pages {
    pub fn whole(block: Arc<Block>) -> Self {
        Self {
            address: block.buffer.address(),
            size: block.buffer.size(),
            block,
        }
    }

    /// No part of a shared block is as large as the block, so the size tells.
    pub fn is_whole(&self) -> bool {
        self.size == self.block.buffer.size()
    }
}

/// Empty blocks, the most recently used last.
#[derive(Default)]
pub struct Cache {
    blocks: Vec<Arc<Block>>,
    bytes: u64,
}

impl Cache {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn take(&mut self, sizes: RangeInclusive<u64>) -> Option<Arc<Block>> {
        let position = self
            .blocks
            .iter()
            .rposition(|block| sizes.contains(&block.buffer.size()))?;
        let block = self.blocks.remove(position);
        self.bytes -= block.buffer.size();
        Some(block)
    }

    pub fn take_all(&mut self) -> Released {
        std::mem::take(self).blocks
    }

    /// Adds a block, and returns those that no longer fit.
    pub fn put(&mut self, block: Arc<Block>) -> Released {
        if block.buffer.size() > CACHE_BYTES {
            return vec![block];
        }
        self.bytes += block.buffer.size();
        self.blocks.push(block);
        let mut evicted = Released::new();
        while self.bytes > CACHE_BYTES || self.blocks.len() > CACHE_BLOCKS {
            let oldest = self.blocks.remove(0);
            self.bytes -= oldest.buffer.size();
            evicted.push(oldest);
        }
        evicted
    }
}
