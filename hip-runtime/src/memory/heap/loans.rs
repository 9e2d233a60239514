//! Memory that another process has open.
//!
//! Each open is a *loan*. A piece that is freed while it has loans is *withheld*: its bytes serve no
//! other allocation until the last loan ends. If a whole buffer is withheld, the heap just drops it,
//! because the kernel keeps a dma-buf for as long as anyone maps it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::blocks::{Block, CACHE_BYTES};
use super::{Heap, Origin, Released, SLAB_SIZE, Span, State};
use crate::memory::{Allocation, Backing, Memory};

/// How long the GPU may go on running the work of a process that has ended. KFD destroys its queues in
/// `kfd_process_wq_release`, a work item that runs after the process's descriptors are closed.
pub const TEARDOWN_TIME: Duration = Duration::from_millis(500);

/// The processes that have loans.
pub trait Importers: Sync {
    /// Ends the loans that they have closed by now, and lets those of the dead lapse. It never blocks.
    fn catch_up(&self);
}

/// A buffer's serial number and an address in it. An address alone could come again in a later buffer.
type Key = (u64, u64);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counts {
    open: usize,
    /// Loans to processes that have ended within `TEARDOWN_TIME`.
    lapsing: usize,
}

struct Withheld {
    block: Arc<Block>,
    origin: Origin,
    size: u64,
    /// The sum of the loans inside it. A pool's piece can have them at many addresses.
    loans: Counts,
}

impl Withheld {
    fn lapsing_bytes(&self) -> u64 {
        if self.loans.open == 0 && self.loans.lapsing != 0 { self.size } else { 0 }
    }
}

#[derive(Default)]
pub struct Loans {
    counts: BTreeMap<Key, Counts>,
    withheld: BTreeMap<Key, Withheld>,
    lapsing_bytes: u64,
}

impl Loans {
    /// The withheld bytes that will be free within `TEARDOWN_TIME`.
    pub fn lapsing_bytes(&self) -> u64 {
        self.lapsing_bytes
    }

    fn within(&self, keys: Range<Key>) -> Counts {
        let mut sum = Counts::default();
        for (_, counts) in self.counts.range(keys) {
            sum.open += counts.open;
            sum.lapsing += counts.lapsing;
        }
        sum
    }

    /// Changes the counts at `key`, unless they are forgotten. Returns the piece that this sets free,
    /// with its address.
    fn change(&mut self, key: Key, change: impl Fn(&mut Counts)) -> Option<(u64, Withheld)> {
        let Entry::Occupied(mut counts) = self.counts.entry(key) else { return None };
        change(counts.get_mut());
        if *counts.get() == Counts::default() {
            counts.remove();
        }
        let (serial, address) = key;
        let (&(_, start), withheld) = self.withheld.range_mut((serial, 0)..=key).next_back()?;
        if address >= start + withheld.size {
            return None;
        }
        self.lapsing_bytes -= withheld.lapsing_bytes();
        change(&mut withheld.loans);
        self.lapsing_bytes += withheld.lapsing_bytes();
        if withheld.loans != Counts::default() {
            return None;
        }
        Some((start, self.withheld.remove(&(serial, start))?))
    }

    /// Forgets everything about a buffer that the heap drops.
    fn forget(&mut self, block: &Block) {
        let serial = block.buffer.serial();
        let keys = (serial, 0)..(serial + 1, 0);
        self.counts.extract_if(keys.clone(), |_, _| true).for_each(drop);
        for (_, withheld) in self.withheld.extract_if(keys, |_, _| true) {
            self.lapsing_bytes -= withheld.lapsing_bytes();
        }
    }
}

/// One open of an allocation by another process. It ends on drop.
pub struct Loan {
    heap: &'static Heap,
    serial: u64,
    /// It is counted at the first and the last of these, and at every `SLAB_SIZE` in between.
    addresses: RangeInclusive<u64>,
    is_lapsing: bool,
}

impl Loan {
    fn keys(&self) -> impl Iterator<Item = Key> {
        let last = *self.addresses.end();
        let earlier = (*self.addresses.start()..last).step_by(SLAB_SIZE as usize);
        earlier.chain([last]).map(|address| (self.serial, address))
    }

    /// Notes that the importer has ended. The loan must be dropped `TEARDOWN_TIME` later.
    pub fn lapse(&mut self) {
        if std::mem::replace(&mut self.is_lapsing, true) {
            return;
        }
        let mut state = self.heap.state.lock();
        for key in self.keys() {
            state.loans.change(key, |counts| {
                counts.open -= 1;
                counts.lapsing += 1;
            });
        }
    }

    /// False once the heap has dropped the buffer, so that the loan's end no longer matters.
    pub fn matters(&self) -> bool {
        self.heap.state.lock().loans.counts.contains_key(&(self.serial, *self.addresses.start()))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        for key in self.keys() {
            let mut state = self.heap.state.lock();
            let freed = if self.is_lapsing {
                state.loans.change(key, |counts| counts.lapsing -= 1)
            } else {
                state.loans.change(key, |counts| counts.open -= 1)
            };
            let Some((address, Withheld { block, origin, .. })) = freed else { continue };
            if let Origin::Slot(slot) = origin {
                state.slabs.stop_withholding(slot);
            }
            let released = state.free(block.clone(), address, origin);
            drop(state);
            drop(released);
        }
    }
}

impl Memory {
    /// Lends device memory that came from a heap, directly or through a pool.
    pub fn lend(&'static self, allocation: &Allocation, importers: &'static dyn Importers) -> Loan {
        let buffer = allocation.buffer();
        let mut last = allocation.address;
        match &allocation.backing {
            Backing::Piece(piece) => piece.expose(),
            Backing::Lease(lease) => {
                lease.expose();
                // In a shared buffer it may span several of its pool's pieces, none smaller than a slab.
                if buffer.size() <= CACHE_BYTES {
                    last += allocation.size - 1;
                }
            }
            _ => {}
        }
        let heap = &self.heaps[allocation.device][allocation.caching as usize];
        heap.importers.get_or_init(|| importers);
        let loan =
            Loan { heap, serial: buffer.serial(), addresses: allocation.address..=last, is_lapsing: false };
        let mut state = heap.state.lock();
        for key in loan.keys() {
            state.loans.counts.entry(key).or_default().open += 1;
        }
        drop(state);
        loan
    }
}

impl Heap {
    /// Frees a piece that may have loans, or that is guarded.
    #[cold]
    pub(super) fn free_exposed(&self, block: Arc<Block>, address: u64, origin: Origin) {
        let mut state = self.state.lock();
        if self.guard {
            state.loans.forget(&block);
            return;
        }
        let released = state.free_or_withhold(block.clone(), address, origin);
        drop(state);
        drop(released);
    }

    pub(super) fn catch_up_with_importers(&self) {
        if let Some(importers) = self.importers.get() {
            importers.catch_up();
        }
    }

    /// Lapsing bytes count as unused, so an allocation that needs them must get them.
    pub(super) fn wait_for_lapsing_loans(&self) {
        self.catch_up_with_importers();
        // Other importers may end meanwhile, and those are not waited for.
        let deadline = Instant::now() + 2 * TEARDOWN_TIME;
        while self.state.lock().loans.lapsing_bytes != 0 && Instant::now() < deadline {
            std::thread::sleep(TEARDOWN_TIME / 50);
        }
    }
}

impl State {
    fn free(&mut self, block: Arc<Block>, address: u64, origin: Origin) -> Released {
        match origin {
            Origin::Slot(slot) if self.slabs.free(slot, address) => self.remove_slab(slot),
            Origin::Slot(_) => Released::new(),
            Origin::Span { size } => self.free_span(Span { block, address, size }),
        }
    }

    /// The caller keeps a reference to `block`, so that the buffer is never dropped under the lock.
    fn free_or_withhold(&mut self, block: Arc<Block>, address: u64, origin: Origin) -> Released {
        let serial = block.buffer.serial();
        let size = match origin {
            Origin::Slot(slot) => self.slabs.size_of(slot),
            Origin::Span { size } => size,
        };
        let loans = self.loans.within((serial, address)..(serial, address + size));
        if loans == Counts::default() {
            return self.free(block, address, origin);
        }
        let is_all_withheld = match origin {
            Origin::Slot(slot) => self.slabs.withhold(slot),
            Origin::Span { size } => size == block.buffer.size(),
        };
        if is_all_withheld {
            if let Origin::Slot(slot) = origin {
                self.slabs.remove(slot);
            }
            self.loans.forget(&block);
        } else {
            let withheld = Withheld { block, origin, size, loans };
            self.loans.lapsing_bytes += withheld.lapsing_bytes();
            self.loans.withheld.insert((serial, address), withheld);
        }
        Released::new()
    }
}
