//! One plan's entry in the ledger: its addresses, the memory behind them, and what keeps that
//! memory there.
//!
//! Two things keep it: a *use*, which is work in a stream, and a *live* allocation, which is one
//! that a launch has made and that is not freed yet.

use std::collections::{BTreeMap, BTreeSet};

use coxa_core::Result;
use coxa_core::memory::ranges::{Ranges, Span, overlapping, size_of_span, span_of};
use coxa_core::work::Marker;
use device_rocm::{Buffer, LARGE_PAGE, PAGE};
use hsa_backend::Gpu;

use crate::memory::arena::{ArenaBuffer, Region, Visibility};

/// A stretch of one stream's work during which a plan needs its memory. Several launches may share
/// one.
pub struct Use {
    /// The stream's id.
    pub stream: u64,
    /// How many calls are still adding work to it.
    pub open_calls: usize,
    /// The end of the work so far.
    pub end: Option<Marker>,
}

impl Use {
    fn is_over(&self) -> bool {
        self.open_calls == 0 && self.end.as_ref().is_none_or(Marker::is_complete)
    }
}

#[derive(Default)]
pub struct Entry {
    /// The pages that any of its allocation nodes has.
    pages: Ranges,
    /// The address of each of those nodes.
    starts: BTreeSet<u64>,
    /// The end of each node's allocation that lies within no other's, by its start.
    bounds: BTreeMap<u64, u64>,
    /// The same for each allocation that the graph does not free.
    outputs: BTreeMap<u64, u64>,

    /// The end and the id of each live allocation, by its start.
    live: BTreeMap<u64, (u64, u64)>,
    pub live_bytes: u64,

    /// By id. A use is either *running*, or still queued behind a step that will start it.
    pub uses: BTreeMap<u64, Use>,
    /// The ids of the running ones.
    pub running: Vec<u64>,
    /// The id of the latest use in each stream that has one.
    pub latest: BTreeMap<u64, u64>,

    /// The peers that its buffers are mapped on.
    peers: Vec<&'static Gpu>,
    buffers: BTreeMap<u64, Buffer>,
    pub backed_bytes: u64,
    /// This comes after the buffers, which must be dropped before their addresses are.
    pub regions: Vec<Region>,

    /// Whether no graph, exec or allocation is left that could need it again.
    pub is_abandoned: bool,
    /// Whether it is in the ledger's list of active plans.
    pub is_active: bool,
    /// The size under which it is listed among the ledger's idle plans, or 0.
    pub idle_bytes: u64,
}

impl Entry {
    pub fn add_allocation(&mut self, span: Span) {
        self.pages
            .insert(span.start / PAGE * PAGE..span.end.next_multiple_of(PAGE));
        self.starts.insert(span.start);
        self.outputs.insert(span.start, span.end);
        if self
            .end_of_allocation(span.start)
            .is_some_and(|end| end >= span.end)
        {
            return;
        }
        while let Some((&start, &end)) = self.bounds.range(span.start..).next()
            && end <= span.end
        {
            self.bounds.remove(&start);
        }
        self.bounds.insert(span.start, span.end);
    }

    pub fn add_free(&mut self, address: u64) {
        self.outputs.remove(&address);
    }

    pub fn has_allocation_at(&self, address: u64) -> bool {
        self.starts.contains(&address)
    }

    /// The furthest end of the nodes' allocations that have this byte. Several may have it, one
    /// after another.
    pub fn end_of_allocation(&self, address: u64) -> Option<u64> {
        self.bounds
            .range(..=address)
            .next_back()
            .map(|(_, &end)| end)
            .filter(|&end| address < end)
    }

    /// The memory that a launch needs.
    pub fn footprint(&self) -> u64 {
        self.pages.bytes()
    }

    pub fn missing_bytes(&self) -> u64 {
        self.footprint() - self.backed_bytes
    }

    /// Roughly what it will give back once its work is done.
    pub fn transient_bytes(&self) -> u64 {
        self.backed_bytes.saturating_sub(self.live_bytes)
    }

    /// The starts of the live allocations that have a byte in `span`.
    pub fn live_allocations_in(&self, span: &Span) -> Vec<u64> {
        overlapping(&self.live, span, |&(end, _)| end)
            .map(|(allocation, _)| allocation.start)
            .collect()
    }

    pub fn add_live(&mut self, id: u64, span: Span) {
        for freed in self.live_allocations_in(&span) {
            self.live.remove(&freed);
        }
        self.live.insert(span.start, (span.end, id));
        self.live_bytes += size_of_span(&span);
    }

    pub fn remove_live(&mut self, id: u64, span: &Span) {
        if self.live.get(&span.start) == Some(&(span.end, id)) {
            self.live.remove(&span.start);
        }
        self.live_bytes -= size_of_span(span);
    }

    pub fn forget_finished_uses(&mut self) {
        self.running.retain(|id| {
            if !self.uses[id].is_over() {
                return true;
            }
            if let Some(finished) = self.uses.remove(id)
                && self.latest.get(&finished.stream) == Some(id)
            {
                self.latest.remove(&finished.stream);
            }
            false
        });
    }

    pub fn running_uses(&self) -> impl Iterator<Item = &Use> {
        self.running.iter().map(|id| &self.uses[id])
    }

    /// Puts memory behind all of its pages. An allocation that outlives a launch gets buffers of
    /// its own, so that it does not keep the temporaries' memory.
    pub fn back(&mut self, gpu: &'static Gpu) -> Result {
        let mut gaps = Ranges::default();
        for span in self.pages.iter() {
            gaps.insert(span);
        }
        for buffer in self.buffers.values() {
            gaps.remove(&span_of(buffer));
        }
        let mut cuts = BTreeSet::new();
        for (start, end) in &self.outputs {
            cuts.extend([
                start / LARGE_PAGE * LARGE_PAGE,
                end.next_multiple_of(LARGE_PAGE),
            ]);
        }
        let mut spans = Vec::new();
        for gap in gaps.iter() {
            let mut start = gap.start;
            for &end in cuts.range(gap.start + 1..gap.end).chain([&gap.end]) {
                spans.push(start..end);
                start = end;
            }
        }
        // SAFETY: the spans are the plan's pages that have no buffer, and its regions are dropped
        // after its buffers.
        let buffers = unsafe { Buffer::back(gpu, &spans, Visibility::GpusOnly) }?;
        for peer in &self.peers {
            buffers
                .iter()
                .try_for_each(|buffer| buffer.map_on(peer.vm()))?;
        }
        self.backed_bytes += gaps.bytes();
        self.buffers
            .extend(buffers.into_iter().map(|buffer| (buffer.address(), buffer)));
        Ok(())
    }

    pub fn map_on(&mut self, gpu: &'static Gpu) -> Result {
        if !self.peers.iter().any(|peer| peer.index() == gpu.index()) {
            self.buffers
                .values()
                .try_for_each(|buffer| buffer.map_on(gpu.vm()))?;
            self.peers.push(gpu);
        }
        Ok(())
    }

    /// The buffers that no live allocation has a byte in.
    pub fn unused_buffers(&self) -> Vec<Span> {
        let is_unused = |span: &Span| {
            overlapping(&self.live, span, |&(end, _)| end)
                .next()
                .is_none()
        };
        self.buffers
            .values()
            .map(span_of)
            .filter(is_unused)
            .collect()
    }

    /// Gives back the [unused buffers](Self::unused_buffers), and returns their size.
    pub fn release_unused_buffers(&mut self) -> u64 {
        let mut released = 0;
        for span in self.unused_buffers() {
            self.buffers.remove(&span.start);
            released += size_of_span(&span);
        }
        self.backed_bytes -= released;
        released
    }
}
