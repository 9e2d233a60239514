//! Which addresses of a pool or a graph are free, and for whom. Nothing here touches a GPU.
//!
//! An address that is not allocated is in one of three states:
//!
//! - *vacant*: reserved, with no memory behind it;
//! - *idle*: it has memory, which anyone may use;
//! - *pending*: it was freed at a [`LogicalTime`] in a stream, and only work that comes later may
//!   use it.
//!
//! Memory comes and goes in *blocks*, and an allocation may span any that are adjacent. Pending
//! pieces are not merged, so that each becomes idle as soon as its own work is done. They are
//! combined when something is looked for.
//!
//! A search looks at a bounded number of candidates, so its cost does not grow with the list.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use coxa_core::memory::ranges::{Ranges, Span, overlap, overlapping, size_of_span};
use device_rocm::LARGE_PAGE;

use crate::stream::LogicalTime;

/// A search starts from this many of the largest idle ranges, and as many pending ones of each
/// stream.
const CANDIDATES: usize = 16;
/// How many neighbours a candidate is joined with on each side.
const NEIGHBOURS: usize = 64;

/// What some work is known to come after: for each stream's id, the logical time of the last such
/// free there.
pub type VectorClock = BTreeMap<u64, u64>;

/// A pending piece. `M` tells when the work before its free is done.
#[derive(Clone)]
pub struct Freed<M> {
    pub span: Span,
    pub time: LogicalTime,
    pub marker: M,
}

impl<M> Freed<M> {
    fn is_before(&self, clock: &VectorClock) -> bool {
        clock
            .get(&self.time.stream)
            .is_some_and(|&frees| self.time.frees <= frees)
    }
}

/// One stream's pending pieces.
#[derive(Default)]
struct StreamFrees {
    /// Their addresses, merged where they touch.
    merged: Ranges,
    /// The logical time of each piece's free, and its start.
    by_age: BTreeSet<(u64, u64)>,
}

impl StreamFrees {
    fn is_all_before(&self, frees: u64) -> bool {
        self.by_age
            .last()
            .is_none_or(|&(latest, _)| latest <= frees)
    }
}

/// A place for an allocation that needs new memory.
pub struct Growth {
    pub address: u64,
    /// The vacant addresses that must get memory first.
    pub fresh: Span,
}

pub struct FreeList<M> {
    vacant: Ranges,
    idle: Ranges,
    pending: BTreeMap<u64, Freed<M>>,
    pending_bytes: u64,
    /// The same pieces, by the id of the stream that freed them.
    streams: BTreeMap<u64, StreamFrees>,
    /// The stream that [`retire`](Self::retire) looks at first.
    next_stream: u64,
    /// The end of each reservation, by its start.
    regions: BTreeMap<u64, u64>,
    /// The end of each block, by its start.
    blocks: BTreeMap<u64, u64>,
    /// The same for the blocks that are idle throughout.
    idle_blocks: BTreeMap<u64, u64>,
}

impl<M> Default for FreeList<M> {
    fn default() -> Self {
        Self {
            vacant: Ranges::default(),
            idle: Ranges::default(),
            pending: BTreeMap::new(),
            pending_bytes: 0,
            streams: BTreeMap::new(),
            next_stream: 0,
            regions: BTreeMap::new(),
            blocks: BTreeMap::new(),
            idle_blocks: BTreeMap::new(),
        }
    }
}

impl<M: Clone> FreeList<M> {
    /// Adds reserved addresses, which must not touch those of another region.
    pub fn add_region(&mut self, span: Span) {
        self.regions.insert(span.start, span.end);
        self.vacant.insert(span);
    }

    /// Notes that some addresses have got memory, which is idle.
    pub fn add_block(&mut self, span: Span) {
        self.vacant.remove(&span);
        self.blocks.insert(span.start, span.end);
        self.add_idle(span);
    }

    /// Takes out a block that has no allocation in it, and returns the pieces that were pending
    /// there.
    pub fn remove_block(&mut self, span: &Span) -> Vec<Freed<M>> {
        self.blocks.remove(&span.start);
        self.take(span)
    }

    /// Makes the addresses of a removed block available for new memory.
    pub fn add_vacant(&mut self, span: Span) {
        self.vacant.insert(span);
    }

    pub fn add_idle(&mut self, span: Span) {
        let merged = self.idle.insert(span.clone());
        for (block, _) in overlapping(&self.blocks, &span, |&end| end) {
            if merged.start <= block.start && block.end <= merged.end {
                self.idle_blocks.insert(block.start, block.end);
            }
        }
    }

    pub fn add_pending(&mut self, freed: Freed<M>) {
        let pending = self.streams.entry(freed.time.stream).or_default();
        pending.merged.insert(freed.span.clone());
        pending.by_age.insert((freed.time.frees, freed.span.start));
        self.pending_bytes += size_of_span(&freed.span);
        self.pending.insert(freed.span.start, freed);
    }

    /// Allocates some addresses, and returns the pieces of them that were pending.
    pub fn take(&mut self, span: &Span) -> Vec<Freed<M>> {
        self.vacant.remove(span);
        self.idle.remove(span);
        while let Some((&start, &end)) = self.idle_blocks.range(..span.end).next_back()
            && end > span.start
        {
            self.idle_blocks.remove(&start);
        }
        let mut taken = Vec::new();
        while let Some((&start, freed)) = self.pending.range(..span.end).next_back()
            && freed.span.end > span.start
            && let Some(freed) = self.remove_pending(start)
        {
            for rest in [start..span.start, span.end..freed.span.end] {
                if !rest.is_empty() {
                    self.add_pending(Freed {
                        span: rest,
                        ..freed.clone()
                    });
                }
            }
            taken.push(Freed {
                span: start.max(span.start)..freed.span.end.min(span.end),
                ..freed
            });
        }
        taken
    }

    fn remove_pending(&mut self, start: u64) -> Option<Freed<M>> {
        let freed = self.pending.remove(&start)?;
        self.pending_bytes -= size_of_span(&freed.span);
        let pending = self.streams.get_mut(&freed.time.stream)?;
        pending.merged.remove(&freed.span);
        pending.by_age.remove(&(freed.time.frees, start));
        if pending.by_age.is_empty() {
            self.streams.remove(&freed.time.stream);
        }
        Some(freed)
    }

    /// Makes the pieces idle whose work is done. To bound its cost, it stops once it has found so
    /// many streams still busy. The next call goes on from there.
    pub fn retire(&mut self, mut busy_streams_left: usize, is_done: impl Fn(&M) -> bool) {
        for _ in 0..self.streams.len() {
            let next = self
                .streams
                .range(self.next_stream..)
                .next()
                .or(self.streams.first_key_value());
            let Some((&stream, _)) = next.filter(|_| busy_streams_left > 0) else {
                return;
            };
            self.next_stream = stream + 1;
            while let Some(&(_, start)) = self
                .streams
                .get(&stream)
                .and_then(|pending| pending.by_age.first())
            {
                if !is_done(&self.pending[&start].marker) {
                    busy_streams_left -= 1;
                    break;
                }
                if let Some(freed) = self.remove_pending(start) {
                    self.add_idle(freed.span);
                }
            }
        }
    }

    /// The best place where `size` bytes are free for work that comes after `clock`.
    pub fn find(&self, size: u64, clock: &VectorClock) -> Option<u64> {
        let wholly_usable = self
            .streams_in(clock)
            .filter(|(pending, frees)| pending.is_all_before(*frees));
        let indexes = wholly_usable
            .map(|(pending, _)| &pending.merged)
            .chain([&self.idle]);
        let best = indexes
            .filter_map(|ranges| ranges.best_fit(size))
            .min_by_key(size_of_span);
        // No single range fits, but idle and pending ones that touch may.
        let best = best.or_else(|| {
            let joined = self.candidates(clock, CANDIDATES).into_iter();
            joined
                .filter(|span| size_of_span(span) >= size)
                .min_by_key(size_of_span)
        });
        best.map(|span| span.start)
    }

    /// The place for `size` bytes that needs the least new memory, which comes in multiples of
    /// `granule`. It is for a size that [`find`](Self::find) has no place for.
    ///
    /// A free range grows into the vacant addresses on either side of it, so two temporaries that
    /// grow in turn each keep a place of their own.
    pub fn plan_growth(&self, size: u64, granule: u64, clock: &VectorClock) -> Option<Growth> {
        let candidates = self.candidates(clock, CANDIDATES);
        let extended = candidates
            .iter()
            .filter_map(|span| self.extend(span, size, granule));
        if let Some(growth) = extended.min_by_key(|growth| size_of_span(&growth.fresh)) {
            return Some(growth);
        }
        // Holes that are a little too small show that sizes are growing. A large allocation then
        // goes in the middle of the largest vacant range, with room on both sides. So does
        // the first one in a region. Any other goes right next to the earlier ones, to
        // merge with them once it is freed.
        let is_outgrowing =
            size >= LARGE_PAGE && candidates.iter().any(|span| size_of_span(span) > size / 2);
        let size = size.next_multiple_of(granule);
        let vacant = if is_outgrowing {
            self.vacant
                .largest_first()
                .next()
                .filter(|span| size_of_span(span) >= size)?
        } else {
            self.vacant.best_fit(size)?
        };
        // This is `Some` if the vacant range starts a region, so that the earlier allocations are
        // above it.
        let region_end = self.regions.get(&vacant.start);
        let address = if is_outgrowing || region_end == Some(&vacant.end) {
            let middle = vacant.start + size_of_span(&vacant) / 2;
            middle.next_multiple_of(LARGE_PAGE).min(vacant.end - size)
        } else if region_end.is_some() {
            vacant.end - size
        } else {
            vacant.start
        };
        Some(Growth {
            address,
            fresh: address..address + size,
        })
    }

    /// How a free range could grow to `size` bytes, into the vacant addresses above or below it.
    fn extend(&self, span: &Span, size: u64, granule: u64) -> Option<Growth> {
        let missing = size
            .checked_sub(size_of_span(span))?
            .next_multiple_of(granule);
        let has_room = |address| {
            self.vacant
                .containing(address)
                .is_some_and(|vacant| size_of_span(&vacant) >= missing)
        };
        if has_room(span.end) {
            Some(Growth {
                address: span.start,
                fresh: span.end..span.end + missing,
            })
        } else if has_room(span.start - 1) {
            Some(Growth {
                address: span.start - missing,
                fresh: span.start - missing..span.start,
            })
        } else {
            None
        }
    }

    /// The highest block outside `except` that is idle throughout.
    pub fn idle_block(&self, except: &Span) -> Option<Span> {
        let mut blocks = self
            .idle_blocks
            .iter()
            .rev()
            .map(|(&start, &end)| start..end);
        blocks.find(|block| !overlap(block, except))
    }

    /// Blocks outside `except` that are free throughout for work that comes after `clock`. It stops
    /// once they add up to `bytes`.
    pub fn movable_blocks(&self, bytes: u64, clock: &VectorClock, except: &Span) -> Vec<Span> {
        let mut blocks = Vec::new();
        let mut found = 0;
        for span in self.candidates(clock, CANDIDATES + (bytes / LARGE_PAGE) as usize) {
            for (&start, &end) in self.blocks.range(span.clone()) {
                if found >= bytes {
                    return blocks;
                }
                if end <= span.end && !overlap(&(start..end), except) {
                    blocks.push(start..end);
                    found += end - start;
                }
            }
        }
        blocks
    }

    /// What work that comes after `clock` should also wait for, to get `bytes` more. It chooses the
    /// oldest frees, and returns only the last of them in each stream, since that implies the
    /// others.
    pub fn oldest_not_before(&self, clock: &VectorClock, bytes: u64) -> Vec<Freed<M>> {
        let first_after = |stream: u64, frees: u64, start: u64| {
            let pending = self.streams.get(&stream)?;
            let &(frees, start) = pending.by_age.range((frees, start)..).next()?;
            Some((frees, start, stream))
        };
        let mut fronts = BTreeSet::new();
        for &stream in self.streams.keys() {
            let first_unseen = clock
                .get(&stream)
                .map_or(0, |frees| frees.saturating_add(1));
            fronts.extend(first_after(stream, first_unseen, 0));
        }
        let mut latest = BTreeMap::new();
        let mut found = 0;
        while found < bytes
            && let Some((frees, start, stream)) = fronts.pop_first()
        {
            let freed = &self.pending[&start];
            found += size_of_span(&freed.span);
            latest.insert(stream, freed);
            fronts.extend(first_after(stream, frees, start + 1));
        }
        latest.into_values().cloned().collect()
    }

    /// The marker of each stream's oldest pending piece.
    pub fn oldest_markers(&self) -> impl Iterator<Item = &M> {
        let fronts = self
            .streams
            .values()
            .filter_map(|pending| pending.by_age.first());
        fronts.map(|(_, start)| &self.pending[start].marker)
    }

    /// The clock of work that has waited for every stream.
    pub fn after_all_frees(&self) -> VectorClock {
        self.streams
            .keys()
            .map(|&stream| (stream, u64::MAX))
            .collect()
    }

    pub fn pending_bytes(&self) -> u64 {
        self.pending_bytes
    }

    pub fn idle_bytes(&self) -> u64 {
        self.idle.bytes()
    }

    /// The bytes that are idle, or pending in a stream that `clock` names.
    pub fn bytes_near(&self, clock: &VectorClock) -> u64 {
        self.idle.bytes()
            + self
                .streams_in(clock)
                .map(|(pending, _)| pending.merged.bytes())
                .sum::<u64>()
    }

    /// How many streams have pending pieces.
    pub fn busy_streams(&self) -> usize {
        self.streams.len()
    }

    fn streams_in(&self, clock: &VectorClock) -> impl Iterator<Item = (&StreamFrees, u64)> {
        clock
            .iter()
            .filter_map(|(stream, &frees)| Some((self.streams.get(stream)?, frees)))
    }

    /// Disjoint ranges that work after `clock` may use, the largest first. Each is a seed that was
    /// joined with its usable neighbours. There are `count` seeds among the idle ranges, and
    /// about as many from each stream.
    fn candidates(&self, clock: &VectorClock, count: usize) -> Vec<Span> {
        let mut seeds: Vec<u64> = self
            .idle
            .largest_first()
            .take(count)
            .map(|span| span.start)
            .collect();
        for (pending, frees) in self.streams_in(clock) {
            seeds.extend(
                pending
                    .merged
                    .largest_first()
                    .take(count)
                    .map(|span| span.start),
            );
            if !pending.is_all_before(frees) {
                let usable = pending
                    .by_age
                    .range(..=(frees, u64::MAX))
                    .map(|&(_, start)| start);
                seeds.extend(usable.clone().take(count).chain(usable.rev().take(count)));
            }
        }
        let mut joined = Ranges::default();
        for seed in seeds {
            if joined.containing(seed).is_none()
                && let Some(span) = self.usable_at(seed, clock)
            {
                joined.insert(self.with_neighbours(span, clock));
            }
        }
        joined.largest_first().collect()
    }

    fn with_neighbours(&self, mut span: Span, clock: &VectorClock) -> Span {
        for _ in 0..NEIGHBOURS {
            let Some(above) = self.usable_at(span.end, clock) else {
                break;
            };
            span.end = above.end;
        }
        for _ in 0..NEIGHBOURS {
            let Some(below) = self.usable_at(span.start - 1, clock) else {
                break;
            };
            span.start = below.start;
        }
        span
    }

    /// A range around `address` that work after `clock` may use.
    fn usable_at(&self, address: u64, clock: &VectorClock) -> Option<Span> {
        if let Some(span) = self.idle.containing(address) {
            return Some(span);
        }
        let (_, freed) = self.pending.range(..=address).next_back()?;
        if address >= freed.span.end || !freed.is_before(clock) {
            return None;
        }
        let pending = &self.streams[&freed.time.stream];
        if pending.is_all_before(clock[&freed.time.stream]) {
            pending.merged.containing(address)
        } else {
            Some(freed.span.clone())
        }
    }
}
