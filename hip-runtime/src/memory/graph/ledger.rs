//! The plans of one device, and which of them have memory. Nothing here waits for a GPU.
//!
//! A plan that has been launched or changed is *active*. Once its running uses are over it becomes
//! *idle*, and its memory may be given back.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use coxa_core::Result;
use coxa_core::memory::BusyMemory;
use coxa_core::memory::ranges::{Span, size_of_span};
use coxa_core::work::Marker;
use device_rocm::LARGE_PAGE;
use hsa_backend::Gpu;
use rustc_hash::FxHashMap;

use super::entry::{Entry, Use};
use crate::memory::arena::{Region, Usage, reserve_limit};

/// How many plans a call finds still running before it leaves the rest to the next call.
pub const BUSY_PLANS_PER_CALL: usize = 64;
/// A plan of up to this size is not worth a host step, as long as there is room for it.
const SMALL_PLAN: u64 = 2 * LARGE_PAGE;

#[derive(Default)]
pub struct Ledger {
    pub usage: Usage,
    /// The most that a launch has needed, together with the other plans' live allocations at the
    /// time.
    peak: u64,
    last_id: u64,
    entries: FxHashMap<u64, Entry>,
    /// The plan of each region, by the region's start.
    owners: BTreeMap<u64, u64>,
    /// The ids of the active plans: the large ones, and then the small ones. A call looks at only
    /// so many of each, and many small ones that are still running must not hide a large one
    /// that is done.
    active: [VecDeque<u64>; 2],
    /// The bytes that each idle plan could give back, and its id.
    idle: BTreeSet<(u64, u64)>,
    idle_bytes: u64,
    /// For each stream that has queued uses, the id of the last.
    last_queued: FxHashMap<u64, u64>,
}

/// How a launch gets its plan's memory.
pub struct Admission {
    pub use_id: u64,
    pub start: Start,
    /// The ends of the plan's uses in other streams. They have the same addresses, so the launch
    /// waits for them.
    pub earlier_uses: Vec<Marker>,
}

/// When a use starts, and has its memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// It needs no step of its own for that.
    Now,
    /// The launch must begin with a host step that [starts](Ledger::start_use) it.
    InStep,
}

impl Ledger {
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub fn add_plan(&mut self) -> u64 {
        let plan = self.new_id();
        self.entries.insert(plan, Entry::default());
        plan
    }

    pub fn entry(&mut self, plan: u64) -> &mut Entry {
        self.entries
            .get_mut(&plan)
            .expect("a plan's entry stays until it is abandoned")
    }

    pub fn add_region(&mut self, plan: u64, region: Region) {
        self.owners.insert(region.span().start, plan);
        self.entry(plan).regions.push(region);
    }

    fn entry_at(&self, address: u64) -> Option<&Entry> {
        let (_, plan) = self.owners.range(..=address).next_back()?;
        self.entries.get(plan).filter(|entry| !entry.is_abandoned)
    }

    pub fn has_allocation_at(&self, address: u64) -> bool {
        self.entry_at(address)
            .is_some_and(|entry| entry.has_allocation_at(address))
    }

    pub fn end_of_allocation(&self, address: u64) -> Option<u64> {
        self.entry_at(address)?.end_of_allocation(address)
    }

    /// Notes a new live allocation, and returns its id.
    pub fn add_live(&mut self, plan: u64, span: Span) -> u64 {
        let id = self.new_id();
        self.usage.add_used(size_of_span(&span));
        self.entry(plan).add_live(id, span);
        id
    }

    pub fn remove_live(&mut self, plan: u64, id: u64, span: &Span) {
        self.usage.used -= size_of_span(span);
        self.entry(plan).remove_live(id, span);
        self.set_active(plan);
    }

    /// Opens a use for a launch in `stream`, with its memory unless it needs a step.
    pub fn admit(&mut self, gpu: &'static Gpu, plan: u64, stream: u64) -> Result<Admission> {
        // This keeps the list short in a program that never synchronises.
        self.find_idle(1);
        self.set_active(plan);
        let last_queued = self.last_queued.get(&stream).copied();
        let entry = self.entry(plan);
        entry.forget_finished_uses();
        let others = entry.latest.iter().filter(|&(&other, _)| other != stream);
        let earlier_uses = others
            .filter_map(|(_, id)| entry.uses[id].end.clone())
            .collect();
        let footprint = entry.footprint();
        let own_live_bytes = entry.live_bytes;

        // If the stream's last queued use is of this same plan, its step serves this launch too.
        // That is so only once the call that made it has returned, for until then the step
        // may not be in the stream.
        if let Some(use_id) = last_queued
            && let Some(queued) = entry
                .uses
                .get_mut(&use_id)
                .filter(|queued| queued.open_calls == 0)
        {
            queued.open_calls = 1;
            return Ok(Admission {
                use_id,
                start: Start::Now,
                earlier_uses,
            });
        }
        let needed = self.usage.used - own_live_bytes + footprint;
        self.peak = self.peak.max(needed);

        // Behind queued uses, a large plan queues too. If it took its memory now, they might find
        // none.
        let mut needs_step = last_queued.is_some() && footprint > SMALL_PLAN;
        if !needs_step && !self.make_room_for(plan) {
            needs_step = last_queued.is_some() || self.will_free_memory(stream, plan);
        }
        // A plan with live allocations gets no step. This launch frees them as it is submitted, and
        // without a running use their memory could then go while queued work still needs
        // it.
        needs_step = needs_step && own_live_bytes == 0;
        // If no earlier launch can relieve the shortage, this call is to report it, and not a later
        // one.
        needs_step = needs_step && needed <= self.usage.reserved + gpu.vm().free_vram()?;
        if !needs_step {
            self.back(gpu, plan)?;
        }
        let start = if needs_step {
            Start::InStep
        } else {
            Start::Now
        };
        Ok(Admission {
            use_id: self.open_use(plan, stream, start),
            start,
            earlier_uses,
        })
    }

    fn open_use(&mut self, plan: u64, stream: u64, start: Start) -> u64 {
        let id = self.new_id();
        let entry = self.entry(plan);
        if start == Start::Now
            && let Some(&running) = entry
                .latest
                .get(&stream)
                .filter(|id| entry.running.contains(id))
        {
            entry
                .uses
                .entry(running)
                .and_modify(|running| running.open_calls += 1);
            return running;
        }
        entry.uses.insert(
            id,
            Use {
                stream,
                open_calls: 1,
                end: None,
            },
        );
        entry.latest.insert(stream, id);
        if start == Start::InStep {
            self.last_queued.insert(stream, id);
        } else {
            entry.running.push(id);
        }
        id
    }

    /// Keeps a plan's memory until a marker of `stream` is complete.
    pub fn use_until(&mut self, plan: u64, stream: u64, marker: Marker) {
        let id = match self.entry(plan).latest.get(&stream) {
            Some(&latest) => {
                self.entry(plan)
                    .uses
                    .entry(latest)
                    .and_modify(|latest| latest.open_calls += 1);
                latest
            }
            None => self.open_use(plan, stream, Start::Now),
        };
        self.close_use(plan, id, Some(marker));
    }

    /// Ends one call's part in a use.
    pub fn close_use(&mut self, plan: u64, id: u64, end: Option<Marker>) {
        if let Some(open) = self.entry(plan).uses.get_mut(&id) {
            open.open_calls -= 1;
            open.end = end.or(open.end.take());
        }
        self.set_active(plan);
    }

    /// Notes that a stream has come to a queued use. Returns whether a call or a live allocation
    /// may still need it.
    pub fn start_use(&mut self, plan: u64, id: u64) -> bool {
        self.set_active(plan);
        let entry = self.entry(plan);
        entry.running.push(id);
        let Use {
            stream, open_calls, ..
        } = entry.uses[&id];
        let is_needed = open_calls > 0 || entry.live_bytes > 0;
        if self.last_queued.get(&stream) == Some(&id) {
            self.last_queued.remove(&stream);
        }
        is_needed
    }

    /// Gives back other plans' idle memory until this one's fits the limit. Returns whether it
    /// does.
    pub fn make_room_for(&mut self, plan: u64) -> bool {
        let missing = self.entry(plan).missing_bytes();
        let limit = reserve_limit(self.peak);
        if missing == 0 || self.usage.reserved + missing <= limit {
            return true;
        }
        self.find_idle(BUSY_PLANS_PER_CALL);
        self.set_active(plan);
        let excess = (self.usage.reserved + missing).saturating_sub(limit);
        self.release_idle(self.idle_bytes.saturating_sub(excess));
        self.usage.reserved + missing <= limit
    }

    /// Whether the running work of a stream holds memory of other plans, which will be idle after
    /// that work.
    fn will_free_memory(&self, stream: u64, except: u64) -> bool {
        let others = self.active.iter().flatten().filter(|&&plan| plan != except);
        others
            .filter_map(|plan| self.entries.get(plan))
            .any(|entry| {
                let has_transients = entry.live_bytes == 0 || entry.transient_bytes() > SMALL_PLAN;
                has_transients && entry.running_uses().any(|running| running.stream == stream)
            })
    }

    pub fn back(&mut self, gpu: &'static Gpu, plan: u64) -> Result {
        let entry = self.entry(plan);
        let missing = entry.missing_bytes();
        if missing > 0 {
            entry.back(gpu)?;
            self.usage.add_reserved(missing);
        }
        Ok(())
    }

    /// Notes that nothing can launch a plan again. Its memory goes as soon as its work is done.
    pub fn abandon(&mut self, plan: u64) {
        self.set_active(plan);
        self.entry(plan).is_abandoned = true;
        self.make_idle_if_done(plan);
        self.find_idle(1);
    }

    fn set_active(&mut self, plan: u64) {
        let entry = self.entry(plan);
        let idle_bytes = std::mem::take(&mut entry.idle_bytes);
        let is_small = entry.footprint() <= SMALL_PLAN;
        if !std::mem::replace(&mut entry.is_active, true) {
            self.active[usize::from(is_small)].push_back(plan);
        }
        self.idle.remove(&(idle_bytes, plan));
        self.idle_bytes -= idle_bytes;
    }

    pub fn has_active(&self) -> bool {
        self.active.iter().any(|plans| !plans.is_empty())
    }

    /// Makes the plans idle whose work is done. It leaves a list once it has found `busy_limit`
    /// still running there.
    pub fn find_idle(&mut self, busy_limit: usize) {
        for list in 0..self.active.len() {
            let mut running = Vec::new();
            while running.len() < busy_limit
                && let Some(plan) = self.active[list].pop_front()
            {
                if !self.make_idle_if_done(plan) {
                    running.push(plan);
                }
            }
            self.active[list].extend(running);
        }
    }

    /// Returns false if the plan is still running. An abandoned plan is removed instead.
    fn make_idle_if_done(&mut self, plan: u64) -> bool {
        let Some(entry) = self.entries.get_mut(&plan) else {
            return true;
        };
        entry.forget_finished_uses();
        if !entry.running.is_empty() {
            return false;
        }
        entry.is_active = false;
        if entry.is_abandoned {
            self.usage.reserved -= entry.backed_bytes;
            for region in &entry.regions {
                self.owners.remove(&region.span().start);
            }
            self.entries.remove(&plan);
            return true;
        }
        entry.idle_bytes = entry.unused_buffers().iter().map(size_of_span).sum();
        if entry.idle_bytes > 0 {
            self.idle.insert((entry.idle_bytes, plan));
            self.idle_bytes += entry.idle_bytes;
        }
        true
    }

    /// Gives back idle memory, except at most `keep` bytes.
    pub fn trim_to(&mut self, keep: u64) {
        self.release_idle(keep);
        if self.last_queued.is_empty() {
            self.peak = self.peak.min(self.usage.reserved);
        }
    }

    fn release_idle(&mut self, keep: u64) {
        while self.idle_bytes > keep
            && let Some((bytes, plan)) = self.idle.pop_last()
        {
            self.idle_bytes -= bytes;
            self.entry(plan).idle_bytes = 0;
            self.usage.reserved -= self.entry(plan).release_unused_buffers();
        }
    }

    /// Adds what running uses hold, apart from those in one stream.
    pub fn add_busy_memory(&self, busy: &mut BusyMemory, except_stream: Option<u64>) {
        for entry in self
            .active
            .iter()
            .flatten()
            .filter_map(|plan| self.entries.get(plan))
        {
            let uses = entry
                .running_uses()
                .filter(|running| Some(running.stream) != except_stream);
            let ends: Vec<_> = uses.map(|running| running.end.clone()).collect();
            if !ends.is_empty() && entry.transient_bytes() > 0 {
                busy.bytes += entry.transient_bytes();
                busy.markers.extend(ends.into_iter().flatten());
            }
        }
    }
}
