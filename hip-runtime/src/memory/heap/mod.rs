//! Where allocations come from.
//!
//! A buffer costs the kernel several ioctls, and the process some of its limited mappings. So small
//! allocations are slots of slabs, a few freed buffers are kept for the next of their size, and a heap
//! that has many buffers cuts its slabs and medium allocations from larger, shared ones.

mod blocks;
mod free_ranges;
mod loans;
mod slabs;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};

use device_rocm::{Buffer, Caching, PAGE};
use hsa_backend::{Gpu, System};
use parking_lot::Mutex;

pub use blocks::BlockMap;
pub use loans::{Importers, Loan, TEARDOWN_TIME};
pub use slabs::SLAB_SIZE;

use self::blocks::{Block, CACHE_BYTES, Cache};
use self::free_ranges::{Alignment, FreeRanges};
use self::loans::Loans;
use self::slabs::{LARGEST_SLOT, Slabs, Slot};
use crate::Status;
use crate::error::{Result, error};

/// A guarded allocation ends at its last page, short of this alignment.
const GUARDED_ALIGNMENT: u64 = 4;
/// Until a heap has this many buffers, each slab and each larger allocation gets its own. Its memory
/// then goes back to the kernel as soon as it is freed.
const UNSHARED_BUFFERS: usize = 256;
/// Past that, new buffers double in size after this many, so the latest is under 1% of the heap.
const BUFFERS_PER_DOUBLING: usize = 128;

#[derive(Clone, Copy)]
pub enum Source {
    Vram(&'static Gpu),
    Host(&'static System),
}

pub struct Heap {
    source: Source,
    caching: Caching,
    guard: bool,
    blocks: &'static BlockMap,
    buffer_count: AtomicUsize,
    /// Set by the first loan.
    importers: OnceLock<&'static dyn Importers>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    slabs: Slabs,
    /// The buffers that several spans share, by address.
    shared: BTreeMap<u64, Arc<Block>>,
    /// What is unused in those.
    free_ranges: FreeRanges,
    cache: Cache,
    loans: Loans,
}

/// Blocks that the heap has let go of. They are dropped after its lock, because that takes ioctls.
type Released = Vec<Arc<Block>>;

/// Whole pages of one buffer: all of it, or a part of a shared one.
struct Span {
    block: Arc<Block>,
    address: u64,
    size: u64,
}

impl Span {
    fn whole(block: Arc<Block>) -> Self {
        Self { address: block.buffer.address(), size: block.buffer.size(), block }
    }

    /// A shared buffer is cut into parts only while one is in use, so no part is as large as it.
    fn is_whole(&self) -> bool {
        self.size == self.block.buffer.size()
    }
}

/// Where a piece came from.
#[derive(Clone, Copy)]
enum Origin {
    Slot(Slot),
    Span { size: u64 },
}

/// Allocated memory, which goes back to its heap on drop.
pub struct Piece {
    heap: &'static Heap,
    block: Option<Arc<Block>>,
    address: u64,
    origin: Origin,
    exposed: AtomicBool,
}

impl Heap {
    pub fn new(source: Source, caching: Caching, guard: bool, blocks: &'static BlockMap) -> Self {
        Self {
            source,
            caching,
            guard,
            blocks,
            buffer_count: AtomicUsize::new(0),
            importers: OnceLock::new(),
            state: Mutex::default(),
        }
    }

    pub fn allocate(&'static self, size: u64) -> Result<Piece> {
        let whole_pages = size
            .checked_next_multiple_of(PAGE)
            .ok_or_else(|| error!(OutOfMemory, "{size} bytes were asked for"))?;
        if self.guard {
            return self.allocate_guarded(size, whole_pages);
        }
        if size > LARGEST_SLOT {
            return Ok(self.piece_of(self.span(whole_pages, Alignment::Page)?));
        }
        self.allocate_slot(size).or_else(|error| {
            // The gaps of the shared buffers may have room for it, though not for a slab.
            let span = self.state.lock().take_shared(whole_pages, Alignment::Page);
            span.map(|span| self.piece_of(span)).ok_or(error)
        })
    }

    /// The usual way of a small allocation: a free slot of a slab that exists.
    #[inline(always)]
    pub fn take_slot(&'static self, size: u64) -> Option<Piece> {
        if size > LARGEST_SLOT {
            return None;
        }
        let (slot, block, address) = self.state.lock().slabs.take(slabs::coarse_class(size))?;
        Some(self.piece(block, address, Origin::Slot(slot)))
    }

    fn allocate_slot(&'static self, size: u64) -> Result<Piece> {
        let taken = self.state.lock().slabs.take_any(size);
        let (slot, block, address) = match taken {
            Some(taken) => taken,
            None => {
                let span = self.span(SLAB_SIZE, Alignment::Slab)?;
                self.state.lock().slabs.add(size, span)
            }
        };
        Ok(self.piece(block, address, Origin::Slot(slot)))
    }

    fn allocate_guarded(&'static self, size: u64, whole_pages: u64) -> Result<Piece> {
        let block = Block::new(self, whole_pages)?;
        block.buffer.never_reuse_address();
        let address = block.buffer.address() + whole_pages - size.next_multiple_of(GUARDED_ALIGNMENT);
        Ok(self.piece(block, address, Origin::Span { size: whole_pages }))
    }

    #[inline(always)]
    fn piece(&'static self, block: Arc<Block>, address: u64, origin: Origin) -> Piece {
        Piece { heap: self, block: Some(block), address, origin, exposed: false.into() }
    }

    fn piece_of(&'static self, span: Span) -> Piece {
        self.piece(span.block, span.address, Origin::Span { size: span.size })
    }

    #[inline]
    fn span(&'static self, size: u64, alignment: Alignment) -> Result<Span> {
        let mut state = self.state.lock();
        if let Some(block) = state.cache.take(size..=size) {
            return Ok(Span::whole(block));
        }
        if let Some(span) = state.take_shared(size, alignment) {
            return Ok(span);
        }
        drop(state);
        self.span_of_another_buffer(size)
    }

    #[cold]
    fn span_of_another_buffer(&'static self, size: u64) -> Result<Span> {
        let mut spans = shared_buffer_size(self.buffer_count.load(Relaxed)) / size;
        while spans >= 2 {
            let cached = self.state.lock().cache.take(2 * size..=CACHE_BYTES);
            match cached.map_or_else(|| Block::new(self, spans * size), Ok) {
                Ok(block) => return Ok(self.state.lock().share(block, size)),
                Err(error) if error.status() == Status::OutOfMemory => spans /= 2,
                Err(error) => return Err(error),
            }
        }
        Block::new(self, size).map(Span::whole)
    }

    #[inline(never)]
    fn free_span(&self, span: Span) {
        let _released = self.state.lock().free_span(span);
    }

    /// The bytes that the heap has from the kernel and could still hand out.
    pub fn unused_bytes(&self) -> u64 {
        self.catch_up_with_importers();
        let state = self.state.lock();
        state.slabs.unused_bytes()
            + state.free_ranges.bytes()
            + state.cache.bytes()
            + state.loans.lapsing_bytes()
    }

    /// Returns every buffer that holds no allocation to the kernel.
    pub fn trim(&self) {
        self.wait_for_lapsing_loans();
        let mut state = self.state.lock();
        let mut released = Released::new();
        for span in state.slabs.remove_empty() {
            released.extend(state.free_span(span));
        }
        released.extend(state.cache.take_all());
        drop(state);
    }
}

/// How large a heap with so many buffers makes its next shared one. The largest still fits the cache,
/// or a loop of one allocation and one free could make and drop it each time.
fn shared_buffer_size(buffer_count: usize) -> u64 {
    let Some(extra) = buffer_count.checked_sub(UNSHARED_BUFFERS) else { return 0 };
    let doublings = (extra / BUFFERS_PER_DOUBLING).min(CACHE_BYTES.ilog2() as usize);
    ((2 * SLAB_SIZE) << doublings).min(CACHE_BYTES)
}

impl State {
    /// Makes `block` a shared buffer, and returns its first `size` bytes.
    fn share(&mut self, block: Arc<Block>, size: u64) -> Span {
        let bounds = block.addresses();
        let address = bounds.start;
        self.free_ranges.give(address + size..bounds.end, bounds);
        self.shared.insert(address, block.clone());
        Span { block, address, size }
    }

    fn take_shared(&mut self, size: u64, alignment: Alignment) -> Option<Span> {
        let address = self.free_ranges.take(size, alignment)?;
        let (_, block) = self.shared.range(..=address).next_back().expect("a free range lies in a buffer");
        Some(Span { block: block.clone(), address, size })
    }

    fn free_span(&mut self, span: Span) -> Released {
        if !span.is_whole() {
            let bounds = span.block.addresses();
            let is_all_free = self.free_ranges.give(span.address..span.address + span.size, bounds);
            if !is_all_free {
                return Released::new();
            }
            self.shared.remove(&span.block.buffer.address());
        }
        self.cache.put(span.block)
    }

    #[cold]
    fn remove_slab(&mut self, slot: Slot) -> Released {
        let span = self.slabs.remove(slot);
        self.free_span(span)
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

    /// The base 2 logarithm of its slot's size, rounded down, if it is in a slab.
    #[inline]
    pub fn slot_bits(&self) -> Option<u32> {
        match self.origin {
            Origin::Slot(slot) => Some(slot.bits()),
            Origin::Span { .. } => None,
        }
    }

    /// Notes that there may be a [`Loan`] of some of these bytes. Once the piece is freed, they serve
    /// no other allocation until every such loan has ended.
    pub fn expose(&self) {
        self.exposed.store(true, Relaxed);
    }
}

impl Drop for Piece {
    #[inline]
    fn drop(&mut self) {
        let heap = self.heap;
        let exposed = *self.exposed.get_mut();
        if let Origin::Slot(slot) = self.origin
            && !exposed
        {
            let mut state = heap.state.lock();
            if state.slabs.free(slot, self.address) {
                let released = state.remove_slab(slot);
                drop(state);
                drop(released);
            }
            return;
        }
        let Some(block) = self.block.take() else { return };
        match self.origin {
            Origin::Span { size } if !exposed && !heap.guard => {
                heap.free_span(Span { block, address: self.address, size });
            }
            origin => heap.free_exposed(block, self.address, origin),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allocations_of_any_one_size_fill_the_largest_gpu_with_few_buffers() {
        const VRAM: u64 = 192 << 30;
        for size in (129..30_000).step_by(37).map(|pages| pages * PAGE) {
            let mut buffers = 0;
            let mut filled = 0;
            while filled < VRAM {
                filled += (shared_buffer_size(buffers) / size).max(1) * size;
                buffers += 1;
            }
            assert!(buffers < 4200, "{buffers} buffers for blocks of {size} bytes");
        }
    }
}
