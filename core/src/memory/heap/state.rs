//! What a heap keeps under its lock. Nothing here calls the kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::block::{Block, Cache, Pages, Released};
use super::free_ranges::{Alignment, FreeRanges};
use super::loans::{Change, Loans, Place};
use super::quarantine::Quarantine;
use super::slabs::{Slabs, Slot};
use crate::memory::ranges::span_of;

/// Where a piece came from.
#[derive(Clone, Copy)]
pub enum Origin {
    Slot(Slot),
    Pages { size: u64 },
}

/// A piece that its owner has freed.
#[derive(Clone)]
pub struct FreedPiece {
    pub block: Arc<Block>,
    pub address: u64,
    pub origin: Origin,
}

#[derive(Default)]
pub struct State {
    pub slabs: Slabs,
    pub cache: Cache,
    pub loans: Loans<FreedPiece>,
    /// It is empty unless a tool is attached.
    quarantine: Quarantine,
    /// The blocks that are cut into parts, by address.
    shared: BTreeMap<u64, Arc<Block>>,
    /// The unused parts of those.
    free_ranges: FreeRanges,
}

impl State {
    /// The bytes that could be handed out now, or once the loans of dead importers have expired.
    pub fn unused_bytes(&self) -> u64 {
        self.slabs.unused_bytes()
            + self.free_ranges.bytes()
            + self.cache.bytes()
            + self.quarantine.bytes()
            + self.loans.expiring_bytes()
    }

    /// Makes `block` a shared one, and returns its first `size` bytes.
    pub fn share(&mut self, block: Arc<Block>, size: u64) -> Pages {
        let bounds = span_of(&block.buffer);
        let address = bounds.start;
        self.free_ranges.give(address + size..bounds.end, bounds);
        self.shared.insert(address, block.clone());
        Pages {
            block,
            address,
            size,
        }
    }

    /// Takes a part of a shared block.
    pub fn take_shared(&mut self, size: u64, alignment: Alignment) -> Option<Pages> {
        let address = self.free_ranges.take(size, alignment)?;
        let (_, block) = self
            .shared
            .range(..=address)
            .next_back()
            .expect("a free range lies in a block");
        Some(Pages {
            block: block.clone(),
            address,
            size,
        })
    }

    pub fn free_pages(&mut self, pages: Pages) -> Released {
        if !pages.is_whole() {
            let bounds = span_of(&pages.block.buffer);
            let is_all_free = self
                .free_ranges
                .give(pages.address..pages.address + pages.size, bounds);
            if !is_all_free {
                return Released::new();
            }
            self.shared.remove(&pages.block.buffer.address());
        }
        self.cache.put(pages.block)
    }

    /// Frees pages once others have been freed after them, or memory is short.
    #[cold]
    pub fn free_pages_later(&mut self, pages: Pages) -> Released {
        let mut released = Released::new();
        for pages in self.quarantine.admit(pages) {
            released.extend(self.free_pages(pages));
        }
        released
    }

    /// Frees the pages of the slab that `slot` is in, which has become empty.
    #[cold]
    pub fn free_slab(&mut self, slot: Slot) -> Released {
        let pages = self.slabs.remove(slot);
        self.free_pages(pages)
    }

    fn free(
        &mut self,
        FreedPiece {
            block,
            address,
            origin,
        }: FreedPiece,
    ) -> Released {
        match origin {
            Origin::Slot(slot) if self.slabs.free(slot, address) => self.free_slab(slot),
            Origin::Slot(_) => Released::new(),
            Origin::Pages { size } => self.free_pages(Pages {
                block,
                address,
                size,
            }),
        }
    }

    /// Frees a piece, or withholds it if another process has it open. The caller keeps a reference
    /// to the block, so that the buffer is not dropped under the lock.
    pub fn free_or_withhold(&mut self, piece: FreedPiece) -> Released {
        let buffer_serial = piece.block.buffer.serial();
        let start = Place {
            buffer_serial,
            address: piece.address,
        };
        let size = match piece.origin {
            Origin::Slot(slot) => self.slabs.size_of(slot),
            Origin::Pages { size } => size,
        };
        if !self.loans.has_any_in(start, size) {
            return self.free(piece);
        }
        let is_whole_block_withheld = match piece.origin {
            Origin::Slot(slot) => self.slabs.withhold(slot),
            Origin::Pages { size } => size == piece.block.buffer.size(),
        };
        if is_whole_block_withheld {
            // The heap can simply drop it, because the kernel keeps a dma-buf for as long as anyone
            // maps it.
            if let Origin::Slot(slot) = piece.origin {
                self.slabs.remove(slot);
            }
            self.loans.forget(buffer_serial);
        } else {
            self.loans.withhold(start, size, piece);
        }
        Released::new()
    }

    /// Changes a loan, and frees the piece that was withheld only for it.
    pub fn change_loan(&mut self, place: Place, change: Change) -> Released {
        let Some(piece) = self.loans.change(place, change) else {
            return Released::new();
        };
        if let Origin::Slot(slot) = piece.origin {
            self.slabs.stop_withholding(slot);
        }
        self.free(piece)
    }

    /// Lets go of every block that holds no allocation.
    pub fn take_empty_blocks(&mut self) -> Released {
        let mut released = Released::new();
        let resting = self.quarantine.shrink_to(0);
        for pages in resting.into_iter().chain(self.slabs.remove_empty()) {
            released.extend(self.free_pages(pages));
        }
        released.extend(self.cache.take_all());
        released
    }
}
