//! One plan: its addresses, the memory behind them, and what keeps that there.

use std::collections::{BTreeMap, BTreeSet};

use device_rocm::{Buffer, PAGE};
use hsa_backend::Gpu;

use crate::error::Result;
use crate::memory::arena::{self, Region, Visibility, span_of};
use crate::memory::free_list::LARGE_PAGE;
use crate::memory::ranges::{Ranges, Span, overlapping, size_of_span};
use crate::stream::Marker;

/// A stretch of one stream in which a plan needs its memory.
pub struct Use {
    pub stream: u64,
    /// How many calls are still adding work to it.
    pub open_calls: usize,
    pub end: Option<Marker>,
}

impl Use {
    fn is_over(&self) -> bool {
        self.open_calls == 0 && self.end.as_ref().is_none_or(Marker::is_complete)
    }
}

#[derive(Default)]
pub struct Entry {
    /// The pages that any of its allocations has.
    pages: Ranges,
    starts: BTreeSet<u64>,
    /// The end of each allocation that lies within no other, by its start.
    bounds: BTreeMap<u64, u64>,
    /// The same for each that the graph does not free.
    outputs: BTreeMap<u64, u64>,

    /// The end and the id of each tenancy, by its start.
    tenants: BTreeMap<u64, (u64, u64)>,
    pub tenant_bytes: u64,

    /// By id. A use is either *running*, or still queued behind a step that will start it.
    pub uses: BTreeMap<u64, Use>,
    pub running: Vec<u64>,
    /// The latest use in each stream that has one.
    pub latest: BTreeMap<u64, u64>,

    /// The peers that its buffers are mapped on.
    guests: Vec<&'static Gpu>,
    buffers: BTreeMap<u64, Buffer>,
    pub backed_bytes: u64,
    /// After the buffers, which must go before their addresses do.
    pub regions: Vec<Region>,

    /// Whether no graph, exec or allocation is left that could need it again.
    pub is_abandoned: bool,
    pub is_unsettled: bool,
    /// What it is listed with among the ledger's idle plans.
    pub idle_bytes: u64,
}

impl Entry {
    pub fn add_allocation(&mut self, span: Span) {
        self.pages.insert(span.start / PAGE * PAGE..span.end.next_multiple_of(PAGE));
        self.starts.insert(span.start);
        self.outputs.insert(span.start, span.end);
        if self.end_of_allocation(span.start).is_some_and(|end| end >= span.end) {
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

    /// The furthest end of the allocations that hold a byte in their turn.
    pub fn end_of_allocation(&self, address: u64) -> Option<u64> {
        self.bounds.range(..=address).next_back().map(|(_, &end)| end).filter(|&end| address < end)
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
        self.backed_bytes.saturating_sub(self.tenant_bytes)
    }

    /// The starts of the tenancies that have a byte in `span`.
    pub fn tenants_in(&self, span: &Span) -> Vec<u64> {
        overlapping(&self.tenants, span, |&(end, _)| end).map(|(tenant, _)| tenant.start).collect()
    }

    pub fn add_tenant(&mut self, id: u64, span: Span) {
        for freed in self.tenants_in(&span) {
            self.tenants.remove(&freed);
        }
        self.tenants.insert(span.start, (span.end, id));
        self.tenant_bytes += size_of_span(&span);
    }

    pub fn remove_tenant(&mut self, id: u64, span: &Span) {
        if self.tenants.get(&span.start) == Some(&(span.end, id)) {
            self.tenants.remove(&span.start);
        }
        self.tenant_bytes -= size_of_span(span);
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

    /// Puts memory behind all of its pages. An allocation that outlives a launch gets buffers of its
    /// own, so that it does not keep the temporaries' memory.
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
            cuts.extend([start / LARGE_PAGE * LARGE_PAGE, end.next_multiple_of(LARGE_PAGE)]);
        }
        let mut spans = Vec::new();
        for gap in gaps.iter() {
            let mut start = gap.start;
            for &end in cuts.range(gap.start + 1..gap.end).chain([&gap.end]) {
                spans.push(start..end);
                start = end;
            }
        }
        let buffers = arena::back(gpu, &spans, Visibility::GpusOnly)?;
        for guest in &self.guests {
            buffers.iter().try_for_each(|buffer| buffer.map_on(guest.vm()))?;
        }
        self.backed_bytes += gaps.bytes();
        self.buffers.extend(buffers.into_iter().map(|buffer| (buffer.address(), buffer)));
        Ok(())
    }

    pub fn map_on(&mut self, gpu: &'static Gpu) -> Result {
        if !self.guests.iter().any(|guest| guest.index() == gpu.index()) {
            self.buffers.values().try_for_each(|buffer| buffer.map_on(gpu.vm()))?;
            self.guests.push(gpu);
        }
        Ok(())
    }

    /// The buffers that no tenancy has a byte in.
    pub fn unoccupied(&self) -> Vec<Span> {
        let is_unoccupied = |span: &Span| overlapping(&self.tenants, span, |&(end, _)| end).next().is_none();
        self.buffers.values().map(span_of).filter(is_unoccupied).collect()
    }

    /// Gives those back, and returns their size.
    pub fn release_unoccupied(&mut self) -> u64 {
        let mut released = 0;
        for span in self.unoccupied() {
            self.buffers.remove(&span.start);
            released += size_of_span(&span);
        }
        self.backed_bytes -= released;
        released
    }
}
