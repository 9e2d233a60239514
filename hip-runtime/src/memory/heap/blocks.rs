//! The buffers that a heap has from the kernel, and the few that it keeps when they are empty.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::Buffer;
use parking_lot::RwLock;

use super::{Heap, Released, Source};
use crate::error::Result;
use crate::memory::arena::{exhausted, span_of};

/// With one empty slab of each power of two, this keeps a heap's empty buffers under 128 MiB.
pub const CACHE_BYTES: u64 = 96 << 20;
const CACHE_BLOCKS: usize = 32;

/// Ranges that allocations are made from. The CPU may be able to touch a freed allocation, which must still not
/// pass for ordinary host memory.
#[derive(Default)]
pub struct BlockMap(RwLock<BTreeMap<u64, u64>>);

impl BlockMap {
    pub fn contains(&self, address: u64) -> bool {
        self.0.read().range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }

    pub fn insert(&self, range: Range<u64>) {
        self.0.write().insert(range.start, range.end);
    }

    pub fn remove(&self, start: u64) {
        self.0.write().remove(&start);
    }
}

/// A buffer that belongs to a heap.
pub struct Block {
    pub buffer: Buffer,
    heap: &'static Heap,
}

impl Block {
    #[cold]
    pub fn new(heap: &'static Heap, size: u64) -> Result<Arc<Self>> {
        let buffer = match heap.source {
            Source::Vram(gpu) => {
                Buffer::vram(gpu.vm(), size, heap.caching).map_err(|cause| match cause.errno() {
                    Some(libc::ENOMEM) => exhausted(gpu, size),
                    _ => cause.into(),
                })?
            }
            Source::Host(system) => system.host_memory(size, heap.caching)?,
        };
        heap.blocks.insert(buffer.address()..buffer.address() + size);
        heap.buffer_count.fetch_add(1, Relaxed);
        Ok(Arc::new(Self { buffer, heap }))
    }

    pub fn addresses(&self) -> Range<u64> {
        span_of(&self.buffer)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.heap.blocks.remove(self.buffer.address());
        self.heap.buffer_count.fetch_sub(1, Relaxed);
    }
}

/// Empty blocks, the latest last.
#[derive(Default)]
pub struct Cache {
    blocks: Vec<Arc<Block>>,
    bytes: u64,
}

impl Cache {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    #[inline]
    pub fn take(&mut self, sizes: RangeInclusive<u64>) -> Option<Arc<Block>> {
        let position = self.blocks.iter().rposition(|block| sizes.contains(&block.buffer.size()))?;
        let block = self.blocks.remove(position);
        self.bytes -= block.buffer.size();
        Some(block)
    }

    pub fn take_all(&mut self) -> Released {
        std::mem::take(self).blocks
    }

    /// Returns the blocks that do not fit.
    #[inline]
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
