//! Which addresses of a pool or a graph are free, and for whom. Nothing here touches a GPU.
//!
//! An address that is not allocated is in one of three states:
//!
//! - *vacant*: reserved, with no memory behind it;
//! - *idle*: it has memory, which anyone may use;
//! - *pending*: it was freed at a [`Moment`] of a stream, and only work that comes later may use it.
//!
//! Memory comes and goes in *blocks*, and an allocation may span any that are adjacent. Pending
//! pieces are not merged, so that each becomes idle as soon as its own work is done. They are combined
//! when something is looked for.
//!
//! A search looks at a bounded number of candidates, so its cost does not grow with the list.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use device_rocm::LARGE_PAGE;

use super::ranges::{Ranges, Span, overlap, overlapping, size_of_span};
use crate::stream::Moment;

/// How many ranges of each index a search starts from.
const CANDIDATES: usize = 16;
/// How many neighbours a candidate is joined with on each side.
const NEIGHBOURS: usize = 64;

/// For each stream, the number of the last of its frees that some work is known to come after.
pub type Horizon = BTreeMap<u64, u64>;

/// A pending piece. `M` tells when the work before its free is done.
#[derive(Clone)]
pub struct Freed<M> {
    pub span: Span,
    pub moment: Moment,
    pub marker: M,
}

impl<M> Freed<M> {
    fn is_within(&self, horizon: &Horizon) -> bool {
        horizon.get(&self.moment.stream).is_some_and(|&frees| self.moment.frees <= frees)
    }
}

/// One stream's pending pieces.
#[derive(Default)]
struct Lane {
    merged: Ranges,
    /// The number of each piece's free, and its start.
    by_age: BTreeSet<(u64, u64)>,
}

impl Lane {
    fn is_all_before(&self, frees: u64) -> bool {
        self.by_age.last().is_none_or(|&(latest, _)| latest <= frees)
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
    lanes: BTreeMap<u64, Lane>,
    /// The stream that [`retire`](Self::retire) looks at first.
    next_lane: u64,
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
            lanes: BTreeMap::new(),
            next_lane: 0,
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

    /// Takes out a block that has no allocation in it, and returns the pieces that were pending there.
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
        let lane = self.lanes.entry(freed.moment.stream).or_default();
        lane.merged.insert(freed.span.clone());
        lane.by_age.insert((freed.moment.frees, freed.span.start));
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
                    self.add_pending(Freed { span: rest, ..freed.clone() });
                }
            }
            taken.push(Freed { span: start.max(span.start)..freed.span.end.min(span.end), ..freed });
        }
        taken
    }

    fn remove_pending(&mut self, start: u64) -> Option<Freed<M>> {
        let freed = self.pending.remove(&start)?;
        self.pending_bytes -= size_of_span(&freed.span);
        let lane = self.lanes.get_mut(&freed.moment.stream)?;
        lane.merged.remove(&freed.span);
        lane.by_age.remove(&(freed.moment.frees, start));
        if lane.by_age.is_empty() {
            self.lanes.remove(&freed.moment.stream);
        }
        Some(freed)
    }

    /// Makes the pieces idle whose work is done. It stops once it has found `patience` streams still
    /// busy, and goes on from there the next time.
    pub fn retire(&mut self, mut patience: usize, is_done: impl Fn(&M) -> bool) {
        for _ in 0..self.lanes.len() {
            let next = self.lanes.range(self.next_lane..).next().or(self.lanes.first_key_value());
            let Some((&stream, _)) = next.filter(|_| patience > 0) else { return };
            self.next_lane = stream + 1;
            while let Some(&(_, start)) = self.lanes.get(&stream).and_then(|lane| lane.by_age.first()) {
                if !is_done(&self.pending[&start].marker) {
                    patience -= 1;
                    break;
                }
                if let Some(freed) = self.remove_pending(start) {
                    self.add_idle(freed.span);
                }
            }
        }
    }

    /// Where `size` bytes are free for work that comes after `horizon`.
    pub fn find(&self, size: u64, horizon: &Horizon) -> Option<u64> {
        let whole_lanes = self.lanes_in(horizon).filter(|(lane, frees)| lane.is_all_before(*frees));
        let indexes = whole_lanes.map(|(lane, _)| &lane.merged).chain([&self.idle]);
        let best = indexes.filter_map(|ranges| ranges.best_fit(size)).min_by_key(size_of_span);
        let best = best.or_else(|| {
            let joined = self.candidates(horizon, CANDIDATES).into_iter();
            joined.filter(|span| size_of_span(span) >= size).min_by_key(size_of_span)
        });
        best.map(|span| span.start)
    }

    /// The place for `size` bytes that needs the least new memory, which comes in multiples of
    /// `granule`. It is for a size that [`find`](Self::find) has no place for.
    ///
    /// A free range grows into the vacant addresses on either side of it, so two temporaries that
    /// grow in turn each keep a place of their own.
    pub fn plan_growth(&self, size: u64, granule: u64, horizon: &Horizon) -> Option<Growth> {
        let candidates = self.candidates(horizon, CANDIDATES);
        let extended = candidates.iter().filter_map(|span| self.extend(span, size, granule));
        if let Some(growth) = extended.min_by_key(|growth| size_of_span(&growth.fresh)) {
            return Some(growth);
        }
        // Holes that are a little too small show that sizes are growing, so a large allocation gets
        // room on both sides. Otherwise it goes next to the others, to merge with them once freed.
        let is_outgrowing = size >= LARGE_PAGE && candidates.iter().any(|span| size_of_span(span) > size / 2);
        let size = size.next_multiple_of(granule);
        let vacant = if is_outgrowing {
            self.vacant.largest_first().next().filter(|span| size_of_span(span) >= size)?
        } else {
            self.vacant.best_fit(size)?
        };
        let region_end = self.regions.get(&vacant.start);
        let address = if is_outgrowing || region_end == Some(&vacant.end) {
            let middle = vacant.start + size_of_span(&vacant) / 2;
            middle.next_multiple_of(LARGE_PAGE).min(vacant.end - size)
        } else if region_end.is_some() {
            vacant.end - size
        } else {
            vacant.start
        };
        Some(Growth { address, fresh: address..address + size })
    }

    fn extend(&self, span: &Span, size: u64, granule: u64) -> Option<Growth> {
        let missing = size.checked_sub(size_of_span(span))?.next_multiple_of(granule);
        let has_room =
            |address| self.vacant.containing(address).is_some_and(|vacant| size_of_span(&vacant) >= missing);
        if has_room(span.end) {
            Some(Growth { address: span.start, fresh: span.end..span.end + missing })
        } else if has_room(span.start - 1) {
            Some(Growth { address: span.start - missing, fresh: span.start - missing..span.start })
        } else {
            None
        }
    }

    /// The highest block outside `except` that is idle throughout.
    pub fn idle_block(&self, except: &Span) -> Option<Span> {
        let mut blocks = self.idle_blocks.iter().rev().map(|(&start, &end)| start..end);
        blocks.find(|block| !overlap(block, except))
    }

    /// Blocks outside `except` that work after `horizon` has no other user of, until they add up to
    /// `bytes`.
    pub fn movable_blocks(&self, bytes: u64, horizon: &Horizon, except: &Span) -> Vec<Span> {
        let mut blocks = Vec::new();
        let mut found = 0;
        for span in self.candidates(horizon, CANDIDATES + (bytes / LARGE_PAGE) as usize) {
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

    /// The frees beyond `horizon` that work should wait for to get `bytes` more: the oldest ones,
    /// each given by the last of them in its stream.
    pub fn oldest_beyond(&self, horizon: &Horizon, bytes: u64) -> Vec<Freed<M>> {
        let first_after = |stream: u64, frees: u64, start: u64| {
            let lane = self.lanes.get(&stream)?;
            let &(frees, start) = lane.by_age.range((frees, start)..).next()?;
            Some((frees, start, stream))
        };
        let mut fronts = BTreeSet::new();
        for &stream in self.lanes.keys() {
            let first_unseen = horizon.get(&stream).map_or(0, |frees| frees.saturating_add(1));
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
        let fronts = self.lanes.values().filter_map(|lane| lane.by_age.first());
        fronts.map(|(_, start)| &self.pending[start].marker)
    }

    /// The horizon of work that has waited for every stream.
    pub fn all_frees(&self) -> Horizon {
        self.lanes.keys().map(|&stream| (stream, u64::MAX)).collect()
    }

    pub fn pending_bytes(&self) -> u64 {
        self.pending_bytes
    }

    pub fn idle_bytes(&self) -> u64 {
        self.idle.bytes()
    }

    /// The bytes that are idle, or pending in a stream that `horizon` names.
    pub fn bytes_near(&self, horizon: &Horizon) -> u64 {
        self.idle.bytes() + self.lanes_in(horizon).map(|(lane, _)| lane.merged.bytes()).sum::<u64>()
    }

    /// How many streams have pending pieces.
    pub fn busy_streams(&self) -> usize {
        self.lanes.len()
    }

    fn lanes_in(&self, horizon: &Horizon) -> impl Iterator<Item = (&Lane, u64)> {
        horizon.iter().filter_map(|(stream, &frees)| Some((self.lanes.get(stream)?, frees)))
    }

    /// Disjoint ranges that work after `horizon` may use, the largest first. They grow from `count`
    /// ranges of each index.
    fn candidates(&self, horizon: &Horizon, count: usize) -> Vec<Span> {
        let mut seeds: Vec<u64> = self.idle.largest_first().take(count).map(|span| span.start).collect();
        for (lane, frees) in self.lanes_in(horizon) {
            seeds.extend(lane.merged.largest_first().take(count).map(|span| span.start));
            if !lane.is_all_before(frees) {
                let usable = lane.by_age.range(..=(frees, u64::MAX)).map(|&(_, start)| start);
                seeds.extend(usable.clone().take(count).chain(usable.rev().take(count)));
            }
        }
        let mut joined = Ranges::default();
        for seed in seeds {
            if joined.containing(seed).is_none()
                && let Some(span) = self.usable_at(seed, horizon)
            {
                joined.insert(self.with_neighbours(span, horizon));
            }
        }
        joined.largest_first().collect()
    }

    fn with_neighbours(&self, mut span: Span, horizon: &Horizon) -> Span {
        for _ in 0..NEIGHBOURS {
            let Some(above) = self.usable_at(span.end, horizon) else { break };
            span.end = above.end;
        }
        for _ in 0..NEIGHBOURS {
            let Some(below) = self.usable_at(span.start - 1, horizon) else { break };
            span.start = below.start;
        }
        span
    }

    /// A range around `address` that work after `horizon` may use.
    fn usable_at(&self, address: u64, horizon: &Horizon) -> Option<Span> {
        if let Some(span) = self.idle.containing(address) {
            return Some(span);
        }
        let (_, freed) = self.pending.range(..=address).next_back()?;
        if address >= freed.span.end || !freed.is_within(horizon) {
            return None;
        }
        let lane = &self.lanes[&freed.moment.stream];
        if lane.is_all_before(horizon[&freed.moment.stream]) {
            lane.merged.containing(address)
        } else {
            Some(freed.span.clone())
        }
    }
}
