//! One heap, with the two guards that it hands out: a piece of memory, and a loan of one.

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use device_rocm::{Buffer, PAGE};
use parking_lot::Mutex;

use super::block::{Block, BlockSource, CACHE_BYTES, Pages, Released};
use super::free_ranges::Alignment;
use super::loans::{Change, Place, TEARDOWN_TIME};
use super::slabs::{self, LARGEST_SLOT, SLAB_SIZE};
use super::state::{FreedPiece, Origin, State};
use crate::error::{Result, error};
use crate::memory::ranges::Span;
use crate::settings::Settings;
use crate::tool;

/// A guarded allocation ends as close to the end of its last page as this alignment of its start
/// allows.
const GUARDED_ALIGNMENT: u64 = 4;
/// Until a heap has this many buffers, each slab and each larger allocation gets its own. Its
/// memory then goes back to the kernel as soon as it is freed.
const UNSHARED_BUFFERS: usize = 256;
/// Past that, the size of new buffers doubles after this many, so the newest is under 1% of the
/// heap.
const BUFFERS_PER_DOUBLING: usize = 128;

/// The processes that have loans.
pub(crate) trait Importers: Sync {
    /// Acts on the closes that they have sent by now, and on their deaths. It never blocks.
    fn catch_up(&self);
}

/// An allocator of one kind of memory.
pub struct Heap {
    blocks: BlockSource,
    /// Whether each allocation gets a buffer of its own, which ends at an unmapped page.
    is_guarded: bool,
    /// Set by the first loan.
    importers: OnceLock<&'static dyn Importers>,
    state: Mutex<State>,
}

impl Heap {
    pub(super) fn new(blocks: BlockSource, settings: &Settings) -> Self {
        Self {
            blocks,
            is_guarded: settings.guard,
            importers: OnceLock::new(),
            state: Mutex::default(),
        }
    }

    /// The fast path of a small allocation: a free slot of a slab that exists.
    #[inline(always)]
    pub(crate) fn take_slot(&'static self, size: u64) -> Option<Piece> {
        if size > LARGEST_SLOT {
            return None;
        }
        let (slot, block, address) = self.state.lock().slabs.take(slabs::coarse_class(size))?;
        Some(Piece::new(self, block, address, Origin::Slot(slot)))
    }

    /// Allocates `size` bytes, which is not 0.
    pub fn allocate(&'static self, size: u64) -> Result<Piece> {
        let Some(rounded_size) = size.checked_next_multiple_of(PAGE) else {
            return Err(error!(OutOfMemory, "{size} bytes were asked for"));
        };
        if self.is_guarded {
            return self.allocate_guarded(size, rounded_size);
        }
        if size > LARGEST_SLOT || tool::is_attached() {
            let with_gap = rounded_size.checked_add(tool::gap());
            let pages = self.take_pages(with_gap.unwrap_or(rounded_size), Alignment::Page)?;
            return Ok(Piece::of_pages(self, pages));
        }
        self.allocate_slot(size).or_else(|error| {
            // The gaps of the shared buffers may have room for it, though not for a slab.
            let pages = self
                .state
                .lock()
                .take_shared(rounded_size, Alignment::Page)
                .ok_or(error)?;
            Ok(Piece::of_pages(self, pages))
        })
    }

    fn allocate_slot(&'static self, size: u64) -> Result<Piece> {
        let taken = self.state.lock().slabs.take_any(size);
        let (slot, block, address) = match taken {
            Some(taken) => taken,
            None => {
                let pages = self.take_pages(SLAB_SIZE, Alignment::Slab)?;
                self.state.lock().slabs.add(size, pages)
            }
        };
        Ok(Piece::new(self, block, address, Origin::Slot(slot)))
    }

    fn allocate_guarded(&'static self, size: u64, rounded_size: u64) -> Result<Piece> {
        let block = self.blocks.allocate(rounded_size)?;
        block.buffer.never_reuse_address();
        let address =
            block.buffer.address() + rounded_size - size.next_multiple_of(GUARDED_ALIGNMENT);
        Ok(Piece::new(
            self,
            block,
            address,
            Origin::Pages { size: rounded_size },
        ))
    }

    fn take_pages(&'static self, size: u64, alignment: Alignment) -> Result<Pages> {
        let mut state = self.state.lock();
        if let Some(block) = state.cache.take(size..=size) {
            return Ok(Pages::whole(block));
        }
        if let Some(pages) = state.take_shared(size, alignment) {
            return Ok(pages);
        }
        drop(state);
        self.take_pages_of_another_block(size)
    }

    #[cold]
    fn take_pages_of_another_block(&'static self, size: u64) -> Result<Pages> {
        let mut parts = shared_buffer_size(self.blocks.count()) / size;
        // Only under a tool do allocations that would fit a slab come here.
        if size <= LARGEST_SLOT {
            parts = parts.max(SLAB_SIZE / size);
        }
        while parts >= 2 {
            let cached = self.state.lock().cache.take(2 * size..=CACHE_BYTES);
            match cached.map_or_else(|| self.blocks.allocate(parts * size), Ok) {
                Ok(block) => return Ok(self.state.lock().share(block, size)),
                Err(error) if error.is_out_of_memory() => parts /= 2,
                Err(error) => return Err(error),
            }
        }
        self.blocks.allocate(size).map(Pages::whole)
    }

    /// Changes the state, and drops the blocks that this releases once the lock is free again.
    fn change(&self, change: impl FnOnce(&mut State) -> Released) {
        let released = change(&mut self.state.lock());
        drop(released);
    }

    /// Frees anything but a slot that was never lent.
    #[inline(never)]
    fn free(&self, piece: FreedPiece, may_have_loans: bool) {
        if self.is_guarded {
            self.state.lock().loans.forget(piece.block.buffer.serial());
        } else if let (Origin::Pages { size }, false) = (piece.origin, may_have_loans) {
            let pages = Pages {
                block: piece.block,
                address: piece.address,
                size,
            };
            if tool::is_attached() {
                self.change(|state| state.free_pages_later(pages));
            } else {
                self.change(|state| state.free_pages(pages));
            }
        } else {
            self.change(|state| state.free_or_withhold(piece.clone()));
        }
    }

    /// The bytes that the heap has from the kernel and could still hand out.
    pub(crate) fn unused_bytes(&self) -> u64 {
        self.catch_up_with_importers();
        self.state.lock().unused_bytes()
    }

    /// Returns every buffer that holds no allocation to the kernel.
    pub(crate) fn trim(&self) {
        self.wait_for_expiring_loans();
        self.change(State::take_empty_blocks);
    }

    fn catch_up_with_importers(&self) {
        if let Some(importers) = self.importers.get() {
            importers.catch_up();
        }
    }

    /// Expiring bytes are reported as free, so an allocation that needs them must get them.
    fn wait_for_expiring_loans(&self) {
        self.catch_up_with_importers();
        // There is a deadline because more importers may die meanwhile.
        let deadline = Instant::now() + 2 * TEARDOWN_TIME;
        while self.state.lock().loans.expiring_bytes() != 0 && Instant::now() < deadline {
            std::thread::sleep(TEARDOWN_TIME / 50);
        }
    }
}

/// How large a heap with so many buffers makes its next shared one. The largest still fits the
/// cache. Otherwise a loop of one allocation and one free could make and drop it each time.
fn shared_buffer_size(buffer_count: usize) -> u64 {
    let Some(extra) = buffer_count.checked_sub(UNSHARED_BUFFERS) else {
        return 0;
    };
    let doublings = (extra / BUFFERS_PER_DOUBLING).min(CACHE_BYTES.ilog2() as usize);
    ((2 * SLAB_SIZE) << doublings).min(CACHE_BYTES)
}

/// Allocated memory, which goes back to its heap on drop.
pub struct Piece {
    heap: &'static Heap,
    /// `None` only during the drop.
    block: Option<Arc<Block>>,
    address: u64,
    origin: Origin,
    may_have_loans: AtomicBool,
}

impl Piece {
    fn new(heap: &'static Heap, block: Arc<Block>, address: u64, origin: Origin) -> Self {
        Self {
            heap,
            block: Some(block),
            address,
            origin,
            may_have_loans: AtomicBool::new(false),
        }
    }

    fn of_pages(heap: &'static Heap, pages: Pages) -> Self {
        Self::new(
            heap,
            pages.block,
            pages.address,
            Origin::Pages { size: pages.size },
        )
    }

    /// Its first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The buffer that it lies in.
    pub fn buffer(&self) -> &Buffer {
        &self
            .block
            .as_ref()
            .expect("the block is taken only on drop")
            .buffer
    }

    /// The base 2 logarithm of its slot's size, rounded down, if it is in a slab.
    pub(crate) fn slot_bits(&self) -> Option<u32> {
        match self.origin {
            Origin::Slot(slot) => Some(slot.bits()),
            Origin::Pages { .. } => None,
        }
    }
}

impl Drop for Piece {
    #[inline]
    fn drop(&mut self) {
        let may_have_loans = *self.may_have_loans.get_mut();
        if let (Origin::Slot(slot), false) = (self.origin, may_have_loans) {
            let mut state = self.heap.state.lock();
            if state.slabs.free(slot, self.address) {
                let released = state.free_slab(slot);
                drop(state);
                drop(released);
            }
        } else if let Some(block) = self.block.take() {
            self.heap.free(
                FreedPiece {
                    block,
                    address: self.address,
                    origin: self.origin,
                },
                may_have_loans,
            );
        }
    }
}

/// One open of an allocation by another process. Until it is dropped, the allocation's bytes serve
/// no other.
pub(crate) struct Loan {
    heap: &'static Heap,
    buffer_serial: u64,
    /// It is counted at the first and the last of these, and at every `SLAB_SIZE` in between.
    addresses: RangeInclusive<u64>,
    is_expiring: bool,
}

impl Loan {
    /// Lends `bytes`, which lie in `pieces`. Those are adjacent pieces of one buffer, and there is
    /// at least one.
    pub fn new(pieces: &[&Piece], bytes: Span, importers: &'static dyn Importers) -> Self {
        for piece in pieces {
            piece.may_have_loans.store(true, Relaxed);
        }
        let heap = pieces[0].heap;
        heap.importers.get_or_init(|| importers);
        // The loan must be counted in each piece. Only a pool's allocation has several, none
        // smaller than a slab.
        let last = if pieces.len() == 1 {
            bytes.start
        } else {
            bytes.end - 1
        };
        let buffer_serial = pieces[0].buffer().serial();
        let loan = Self {
            heap,
            buffer_serial,
            addresses: bytes.start..=last,
            is_expiring: false,
        };
        let mut state = heap.state.lock();
        for place in loan.places() {
            state.loans.open(place);
        }
        drop(state);
        loan
    }

    fn places(&self) -> impl Iterator<Item = Place> {
        let last = *self.addresses.end();
        let earlier = (*self.addresses.start()..last).step_by(SLAB_SIZE as usize);
        earlier.chain([last]).map(|address| Place {
            buffer_serial: self.buffer_serial,
            address,
        })
    }

    fn apply(&self, change: Change) {
        for place in self.places() {
            self.heap.change(|state| state.change_loan(place, change));
        }
    }

    /// Notes that the importer has died. The loan must be dropped `TEARDOWN_TIME` later.
    pub fn start_expiry(&mut self) {
        if !self.is_expiring {
            self.is_expiring = true;
            self.apply(Change::StartExpiry);
        }
    }

    /// False once the heap has dropped the buffer, so that the loan's end no longer matters.
    pub fn matters(&self) -> bool {
        let start = Place {
            buffer_serial: self.buffer_serial,
            address: *self.addresses.start(),
        };
        self.heap.state.lock().loans.has_any_in(start, 1)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.apply(if self.is_expiring {
            Change::Expire
        } else {
            Change::Close
        });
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
            assert!(
                buffers < 4200,
                "{buffers} buffers for blocks of {size} bytes"
            );
        }
    }
}
