//! Where allocations come from. The kernel takes several ioctls for a buffer, so small allocations
//! share slabs, and a few freed buffers are kept for the next of their size.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, PAGE};
use hsa_backend::{Gpu, System};
use parking_lot::{Mutex, RwLock};

use crate::error::{Result, error};

/// A buffer of this size is aligned to it.
pub const SLAB_SIZE: u64 = 2 << 20;
/// HIP promises this alignment.
const SMALLEST_SLOT: u64 = 256;
const LARGEST_SLOT: u64 = 512 << 10;
const CLASSES: usize = (LARGEST_SLOT / SMALLEST_SLOT).ilog2() as usize + 1;
/// With one empty slab of each class, this keeps a heap's freed memory under 128 MiB.
const CACHE_BYTES: u64 = 96 << 20;
const CACHE_BLOCKS: usize = 32;
/// A guarded allocation ends at its last page, short of this alignment.
const GUARDED_ALIGNMENT: u64 = 4;

#[derive(Clone, Copy)]
pub enum Source {
    Vram(&'static Gpu),
    Host(&'static System),
}

/// The ranges of all heaps. The CPU may be able to touch a freed allocation, which must still not
/// pass for ordinary host memory.
#[derive(Default)]
pub struct BlockMap(RwLock<BTreeMap<u64, u64>>);

impl BlockMap {
    pub fn contains(&self, address: u64) -> bool {
        self.0.read().range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}

struct Block {
    buffer: Buffer,
    map: &'static BlockMap,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.map.0.write().remove(&self.buffer.address());
    }
}

struct Slab {
    block: Arc<Block>,
    free: Vec<u16>,
    /// Slots that are allocated. Those that another process has seen are neither this nor free.
    live: usize,
}

#[derive(Default)]
struct State {
    slabs: Vec<Option<Slab>>,
    vacant: Vec<usize>,
    /// For each class, the slabs with a free slot.
    open: [Vec<usize>; CLASSES],
    /// Freed large blocks, the latest last.
    cache: Vec<Arc<Block>>,
    unused_bytes: u64,
}

pub struct Heap {
    source: Source,
    caching: Caching,
    guard: bool,
    blocks: &'static BlockMap,
    state: Mutex<State>,
}

/// Allocated memory, which goes back to its heap on drop.
pub struct Piece {
    heap: &'static Heap,
    block: Option<Arc<Block>>,
    address: u64,
    /// The slab and its class.
    slab: Option<(usize, usize)>,
    exposed: AtomicBool,
}

impl Heap {
    pub fn new(source: Source, caching: Caching, guard: bool, blocks: &'static BlockMap) -> Self {
        Self { source, caching, guard, blocks, state: Mutex::default() }
    }

    pub fn allocate(&'static self, size: u64) -> Result<Piece> {
        if size > LARGEST_SLOT || self.guard {
            return self.allocate_block(size);
        }
        loop {
            if let Some(piece) = self.take_slot(size) {
                return Ok(piece);
            }
            let block = self.new_block(SLAB_SIZE)?;
            self.state.lock().add_slab(class_of(size), block);
        }
    }

    /// The usual way of a small allocation: a free slot of a slab that exists.
    #[inline(always)]
    pub fn take_slot(&'static self, size: u64) -> Option<Piece> {
        let class = (size <= LARGEST_SLOT).then(|| class_of(size))?;
        let (index, block, address) = self.state.lock().take_slot(class)?;
        Some(Piece {
            heap: self,
            block: Some(block),
            address,
            slab: Some((index, class)),
            exposed: false.into(),
        })
    }

    fn allocate_block(&'static self, size: u64) -> Result<Piece> {
        let rounded = size
            .checked_next_multiple_of(PAGE)
            .ok_or_else(|| error!(OutOfMemory, "{size} bytes were asked for"))?;
        let cached = self.state.lock().take_cached(rounded);
        let block = cached.map_or_else(|| self.new_block(rounded), Ok)?;
        let mut address = block.buffer.address();
        if self.guard {
            block.buffer.never_reuse_address();
            address += rounded - size.next_multiple_of(GUARDED_ALIGNMENT);
        }
        Ok(Piece { heap: self, block: Some(block), address, slab: None, exposed: false.into() })
    }

    #[cold]
    fn new_block(&self, size: u64) -> Result<Arc<Block>> {
        let buffer = match self.source {
            Source::Vram(gpu) => {
                Buffer::vram(gpu.vm(), size, self.caching).map_err(|cause| match cause.errno() {
                    Some(libc::ENOMEM) => {
                        let (index, free) = (gpu.index(), gpu.vm().free_vram().unwrap_or(0));
                        error!(OutOfMemory, "{size} bytes were asked for, and GPU {index} has {free} free")
                    }
                    _ => cause.into(),
                })?
            }
            Source::Host(system) => system.host_memory(size, self.caching)?,
        };
        self.blocks.0.write().insert(buffer.address(), buffer.address() + size);
        Ok(Arc::new(Block { buffer, map: self.blocks }))
    }

    #[inline(never)]
    fn cache(&self, block: Arc<Block>) {
        if block.buffer.size() <= CACHE_BYTES {
            let _released = self.state.lock().cache_block(block);
        }
    }

    /// The bytes that the heap has from the kernel and could still hand out.
    pub fn unused_bytes(&self) -> u64 {
        self.state.lock().unused_bytes
    }

    /// Returns empty slabs and cached blocks to the kernel.
    pub fn trim(&self) {
        let mut state = self.state.lock();
        let mut released = std::mem::take(&mut state.cache);
        state.unused_bytes -= released.iter().map(|block| block.buffer.size()).sum::<u64>();
        for class in 0..CLASSES {
            for index in state.open[class].clone() {
                if state.slab(index).live == 0 {
                    released.push(state.remove_slab(index, class));
                }
            }
        }
        // The ioctls run outside the lock.
        drop(state);
    }
}

#[inline]
fn class_of(size: u64) -> usize {
    ((size.max(SMALLEST_SLOT) - 1) / (SMALLEST_SLOT / 2)).ilog2() as usize
}

#[inline]
fn slot_size(class: usize) -> u64 {
    SMALLEST_SLOT << class
}

impl State {
    #[inline(always)]
    fn slab(&mut self, index: usize) -> &mut Slab {
        self.slabs[index].as_mut().expect("a slab in use exists")
    }

    fn add_slab(&mut self, class: usize, block: Arc<Block>) {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.slabs.push(None);
            self.slabs.len() - 1
        });
        self.slabs[index] =
            Some(Slab { block, free: (0..(SLAB_SIZE / slot_size(class)) as u16).rev().collect(), live: 0 });
        self.open[class].push(index);
        self.unused_bytes += SLAB_SIZE;
    }

    #[cold]
    fn remove_slab(&mut self, index: usize, class: usize) -> Arc<Block> {
        let slab = self.slabs[index].take().expect("a slab in use exists");
        self.open[class].retain(|&other| other != index);
        self.vacant.push(index);
        self.unused_bytes -= slab.free.len() as u64 * slot_size(class);
        slab.block
    }

    #[inline(always)]
    fn take_slot(&mut self, class: usize) -> Option<(usize, Arc<Block>, u64)> {
        let index = *self.open[class].last()?;
        let slab = self.slab(index);
        let address = slab.block.buffer.address() + u64::from(slab.free.pop()?) * slot_size(class);
        slab.live += 1;
        let block = slab.block.clone();
        if slab.free.is_empty() {
            self.open[class].pop();
        }
        self.unused_bytes -= slot_size(class);
        Some((index, block, address))
    }

    /// Returns the slab's block if nothing needs it any more.
    #[inline(always)]
    fn free_slot(&mut self, index: usize, class: usize, address: u64, reusable: bool) -> Option<Arc<Block>> {
        let slab = self.slab(index);
        slab.live -= 1;
        if reusable {
            slab.free.push(((address % SLAB_SIZE / SMALLEST_SLOT) >> class) as u16);
        }
        let (is_empty, free) = (slab.live == 0, slab.free.len() as u64);
        if reusable {
            if free == 1 {
                self.open[class].push(index);
            }
            self.unused_bytes += slot_size(class);
        }
        // The only open slab stays, or a loop of one allocation and one free would make and drop it.
        let is_spare = || free * slot_size(class) < SLAB_SIZE || self.open[class].len() > 1;
        (is_empty && is_spare()).then(|| self.remove_slab(index, class))
    }

    fn take_cached(&mut self, size: u64) -> Option<Arc<Block>> {
        let position = self.cache.iter().rposition(|block| block.buffer.size() == size)?;
        self.unused_bytes -= size;
        Some(self.cache.remove(position))
    }

    /// Returns the blocks that no longer fit.
    fn cache_block(&mut self, block: Arc<Block>) -> Vec<Arc<Block>> {
        self.unused_bytes += block.buffer.size();
        self.cache.push(block);
        let mut bytes = 0;
        let fits = |block: &&Arc<Block>| {
            bytes += block.buffer.size();
            bytes <= CACHE_BYTES
        };
        let kept = self.cache.iter().rev().take(CACHE_BLOCKS).take_while(fits).count();
        let evicted: Vec<_> = self.cache.drain(..self.cache.len() - kept).collect();
        self.unused_bytes -= evicted.iter().map(|block| block.buffer.size()).sum::<u64>();
        evicted
    }
}

impl Piece {
    #[inline]
    pub fn address(&self) -> u64 {
        self.address
    }

    #[inline]
    pub fn buffer(&self) -> &Buffer {
        &self.block.as_ref().expect("taken only on drop").buffer
    }

    /// The base 2 logarithm of its slot's size, if it is in a slab.
    #[inline]
    pub fn slot_bits(&self) -> Option<u32> {
        self.slab.map(|(_, class)| SMALLEST_SLOT.ilog2() + class as u32)
    }

    /// Keeps these bytes from serving another allocation: a process that maps them may outlive it.
    pub fn expose(&self) {
        self.exposed.store(true, Relaxed);
    }
}

impl Drop for Piece {
    #[inline]
    fn drop(&mut self) {
        let reusable = !*self.exposed.get_mut() && !self.heap.guard;
        match self.slab {
            // Whatever is released is dropped after the lock.
            Some((index, class)) => {
                let _released = self.heap.state.lock().free_slot(index, class, self.address, reusable);
            }
            None => {
                self.block.take().filter(|_| reusable).into_iter().for_each(|block| self.heap.cache(block))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_gets_the_smallest_slot_that_holds_it() {
        for size in [1, 255, 256, 257, 512, 513, 4096, 4097, LARGEST_SLOT - 1, LARGEST_SLOT] {
            assert_eq!(slot_size(class_of(size)), size.next_power_of_two().max(SMALLEST_SLOT));
        }
    }
}
