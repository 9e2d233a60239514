//! The program's allocations, at the point that the GPU has reached.
//!
//! The host runs ahead of its streams. So an allocation that is freed in a stream is *held* until
//! the stream gets there, and one that reuses its addresses *waits* until then.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use gpu_sim_isa::{Region, RegionState, Written};

use crate::symbols::HostStack;

/// How many freed allocations are remembered.
const MAX_FREED: usize = 1 << 16;
/// An allocation that is further than this from an access says nothing about it.
const NEARBY: u64 = 1 << 30;
const PAGE: u64 = 4096;

/// An allocation's address, and the number that tells it from others that have had that.
pub type Key = (u64, u64);

/// Whose an allocation's memory is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    /// New device memory, which holds nothing yet.
    Device,
    /// New memory that the CPU uses too.
    Host,
    /// Memory that was there before. Such allocations may overlap.
    Borrowed,
    /// The program's code and its variables.
    Code,
}

/// A call of the runtime's API.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    pub name: String,
    pub stack: HostStack,
}

impl Call {
    pub fn on_this_thread(name: String) -> Self {
        Self {
            name,
            stack: HostStack::capture(),
        }
    }
}

#[derive(Clone)]
pub struct Allocation {
    pub addresses: Range<u64>,
    pub class: Class,
    pub made: Call,
    pub freed: Option<Call>,
    holds: u32,
    /// Which bytes are written, if only this process's GPUs can write them.
    written: Option<Arc<Written>>,
    /// Whether it is freed and its buffer has gone too, so that the addresses may be anything's.
    is_unmapped: bool,
}

/// The allocations of one process.
#[derive(Default)]
pub struct Allocations(Mutex<State>);

#[derive(Default)]
struct State {
    live: BTreeMap<Key, Allocation>,
    /// In the order in which they were made.
    waiting: VecDeque<(Key, Allocation)>,
    /// No two of these overlap.
    freed: BTreeMap<Key, Allocation>,
    /// The last keys that went into `freed`, the oldest first.
    freed_order: VecDeque<Key>,
    /// The buffers of device memory that the CPU has written to.
    written_by_cpu: Vec<Range<u64>>,
}

fn overlap(first: &Range<u64>, second: &Range<u64>) -> bool {
    first.start < second.end && second.start < first.end
}

fn covers(outer: &Range<u64>, inner: &Range<u64>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// The allocations that reach into `range`, from the last to the first.
fn reaching<'a>(
    table: &'a BTreeMap<Key, Allocation>,
    range: &Range<u64>,
) -> impl Iterator<Item = (&'a Key, &'a Allocation)> + use<'a> {
    let start = range.start;
    let reaches = move |allocation: &Allocation| allocation.addresses.end > start;
    let earlier = table.range(..(range.end, 0)).rev();
    earlier
        .take_while(move |(_, other)| reaches(other) || other.class == Class::Borrowed)
        .filter(move |(_, other)| reaches(other))
}

fn keys_reaching(table: &BTreeMap<Key, Allocation>, range: &Range<u64>) -> Vec<Key> {
    reaching(table, range).map(|(&key, _)| key).collect()
}

/// The last allocation that starts at or before `address`, and the first that starts after it.
fn around(table: &BTreeMap<Key, Allocation>, address: u64) -> [Option<&Allocation>; 2] {
    let split = (address, u64::MAX);
    [
        table.range(..split).next_back(),
        table.range(split..).next(),
    ]
    .map(|entry| entry.map(|(_, allocation)| allocation))
}

impl State {
    fn get(&mut self, key: Key) -> Option<&mut Allocation> {
        let mut waiting = self.waiting.iter_mut().rev();
        self.live
            .get_mut(&key)
            .or_else(|| Some(&mut waiting.find(|entry| entry.0 == key)?.1))
    }

    /// Whether queued work still has some of these addresses: for a live allocation, or for one of
    /// the first `ahead` that wait.
    fn is_taken(&self, addresses: &Range<u64>, ahead: usize) -> bool {
        let mut waiting = self.waiting.range(..ahead).rev();
        reaching(&self.live, addresses).any(|(_, other)| other.freed.is_some())
            || waiting.any(|(_, other)| overlap(&other.addresses, addresses))
    }

    fn make_live(&mut self, key: Key, mut allocation: Allocation) {
        let addresses = &allocation.addresses;
        for older in keys_reaching(&self.freed, addresses) {
            self.freed.remove(&older);
        }
        let mut written_by_cpu = self.written_by_cpu.iter();
        if written_by_cpu.any(|buffer| overlap(buffer, addresses)) {
            allocation.written = None;
        }
        self.live.insert(key, allocation);
    }

    /// Ends an allocation that is both freed and released.
    fn end(&mut self, key: Key) {
        let ended = self.live.remove(&key).or_else(|| {
            let index = self.waiting.iter().position(|entry| entry.0 == key)?;
            Some(self.waiting.remove(index)?.1)
        });
        let Some(ended) = ended else {
            return;
        };
        let addresses = ended.addresses.clone();
        if ended.class != Class::Code {
            self.remember(
                key,
                Allocation {
                    written: None,
                    ..ended
                },
            );
        }
        self.pass_on(&addresses);
    }

    /// Gives addresses to the allocations that have waited only for them.
    fn pass_on(&mut self, addresses: &Range<u64>) {
        let mut index = 0;
        while let Some((_, next)) = self.waiting.get(index) {
            // All later ones that want these addresses then wait for this one.
            let takes_all = covers(&next.addresses, addresses);
            if overlap(&next.addresses, addresses)
                && !self.is_taken(&next.addresses, index)
                && let Some((key, allocation)) = self.waiting.remove(index)
            {
                self.make_live(key, allocation);
            } else {
                index += 1;
            }
            if takes_all {
                break;
            }
        }
    }

    fn remember(&mut self, key: Key, freed: Allocation) {
        for older in keys_reaching(&self.freed, &freed.addresses) {
            self.freed.remove(&older);
        }
        if self.freed_order.len() == MAX_FREED
            && let Some(oldest) = self.freed_order.pop_front()
        {
            self.freed.remove(&oldest);
        }
        self.freed.insert(key, freed);
        self.freed_order.push_back(key);
    }
}

impl Allocations {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn add(&self, key: Key, size: u64, class: Class, made: Call) {
        let addresses = key.0..key.0.saturating_add(size);
        let written = (class == Class::Device).then(|| Written::new(&addresses));
        let allocation = Allocation {
            written: written.flatten().map(Arc::new),
            addresses,
            class,
            made,
            freed: None,
            holds: 0,
            is_unmapped: false,
        };
        let mut state = self.lock();
        if state.is_taken(&allocation.addresses, state.waiting.len()) {
            state.waiting.push_back((key, allocation));
        } else {
            state.make_live(key, allocation);
        }
    }

    fn change(&self, key: Key, change: impl FnOnce(&mut Allocation)) {
        let mut state = self.lock();
        if let Some(allocation) = state.get(key) {
            change(allocation);
            if allocation.freed.is_some() && allocation.holds == 0 {
                state.end(key);
            }
        }
    }

    pub(crate) fn free(&self, key: Key, call: Call) {
        self.change(key, |allocation| allocation.freed = Some(call));
    }

    pub(crate) fn hold(&self, key: Key) {
        self.change(key, |allocation| allocation.holds += 1);
    }

    pub(crate) fn release(&self, key: Key) {
        self.change(key, |allocation| {
            allocation.holds = allocation.holds.saturating_sub(1)
        });
    }

    pub(crate) fn share(&self, key: Key) {
        self.change(key, |allocation| allocation.written = None);
    }

    /// What a kernel may do at `address`. `buffer` is the mapping that holds it, if any does.
    ///
    /// A buffer with none of the program's allocations is the runtime's own, and holds such things
    /// as a kernel's arguments.
    pub fn region(&self, address: u64, buffer: Option<Range<u64>>) -> Region {
        let state = self.lock();
        let byte = address..address.saturating_add(1);
        if let Some((_, allocation)) = reaching(&state.live, &byte).next() {
            let fresh = allocation
                .written
                .clone()
                .filter(|bits| !bits.is_complete());
            return Region {
                addresses: allocation.addresses.clone(),
                state: fresh.map_or(RegionState::Usable, RegionState::Fresh),
            };
        }
        let is_the_runtimes = |buffer: &Range<u64>| {
            reaching(&state.live, buffer).next().is_none()
                && reaching(&state.freed, buffer).all(|(_, freed)| freed.is_unmapped)
        };
        if let Some(addresses) = buffer.filter(is_the_runtimes) {
            let state = RegionState::Usable;
            return Region { addresses, state };
        }
        let page = address / PAGE * PAGE..(address / PAGE * PAGE).saturating_add(PAGE);
        let before = reaching(&state.live, &(page.start..address));
        let start = before.map(|(_, other)| other.addresses.end).max();
        let [_, after] = around(&state.live, address);
        let end = after.map_or(page.end, |next| next.addresses.start.min(page.end));
        Region {
            addresses: start.unwrap_or(page.start)..end,
            state: RegionState::Forbidden,
        }
    }

    /// Whether `address` is in code of the program's, as opposed to the runtime's.
    pub fn is_programs_code(&self, address: u64) -> bool {
        reaching(&self.lock().live, &(address..address.saturating_add(1)))
            .any(|(_, allocation)| allocation.class == Class::Code)
    }

    /// Notes a write by a copy engine or a command processor. A copy, which has a `source`, writes
    /// nothing where that is unwritten.
    pub fn note_write(&self, target: Range<u64>, source: Option<u64>) {
        let state = self.lock();
        let from = source.and_then(|start| {
            let (_, from) = reaching(&state.live, &(start..start.saturating_add(1))).next()?;
            let fits = target.end - target.start <= from.addresses.end - start;
            Some((from.written.as_ref().filter(|_| fits)?, start))
        });
        for (_, allocation) in reaching(&state.live, &target) {
            let Some(written) = &allocation.written else {
                continue;
            };
            let Range { start, end } = allocation.addresses;
            let part = start.max(target.start)..end.min(target.end);
            match from {
                Some((from, source)) => {
                    written.copy(part.clone(), from, source + (part.start - target.start))
                }
                None => written.set(part),
            }
        }
    }

    /// Gives up on knowing what is written in a buffer, because the CPU writes to it unseen.
    pub fn note_cpu_write(&self, buffer: Range<u64>) {
        let mut state = self.lock();
        for key in keys_reaching(&state.live, &buffer) {
            state.live.entry(key).and_modify(|live| live.written = None);
        }
        if !state.written_by_cpu.contains(&buffer) {
            state.written_by_cpu.push(buffer);
        }
    }

    /// Notes that the CPU has lost its mapping of these addresses.
    pub fn note_cpu_unmapped(&self, addresses: &Range<u64>) {
        self.lock()
            .written_by_cpu
            .retain(|buffer| !covers(addresses, buffer));
    }

    /// Notes that a GPU has lost its mapping of a buffer.
    pub fn note_unmapped(&self, buffer: &Range<u64>) {
        let mut state = self.lock();
        for key in keys_reaching(&state.freed, buffer) {
            state
                .freed
                .entry(key)
                .and_modify(|freed| freed.is_unmapped = true);
        }
    }

    /// The allocation, live or freed, that an access at `address` was most likely meant for.
    pub(crate) fn nearest(&self, address: u64) -> Option<Allocation> {
        let state = self.lock();
        let distance = |allocation: &Allocation| {
            let Range { start, end } = allocation.addresses;
            start
                .saturating_sub(address)
                .max(address.saturating_sub(end - 1))
        };
        let live = around(&state.live, address).into_iter().flatten();
        // Queued work may still use what the host has freed, so the free is no part of its story.
        let live = live.map(|live| Allocation {
            freed: None,
            ..live.clone()
        });
        let freed = around(&state.freed, address).into_iter().flatten().cloned();
        live.chain(freed)
            .filter(|allocation| distance(allocation) <= NEARBY)
            .filter(|allocation| allocation.class != Class::Code || distance(allocation) <= PAGE)
            .min_by_key(distance)
    }

    /// What the program has allocated and not freed.
    pub(crate) fn unfreed(&self) -> Vec<Allocation> {
        let state = self.lock();
        let waiting = state.waiting.iter().map(|(_, allocation)| allocation);
        let all = state.live.values().chain(waiting);
        all.filter(|found| matches!(found.class, Class::Device | Class::Host))
            .filter(|found| found.freed.is_none())
            .cloned()
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUFFER: Range<u64> = 0x10_0000..0x20_0000;
    const START: u64 = BUFFER.start;

    fn call() -> Call {
        Call::on_this_thread(String::new())
    }

    /// The end of the allocation that a kernel finds at `address`.
    fn usable_until(allocations: &Allocations, address: u64) -> Option<u64> {
        let region = allocations.region(address, Some(BUFFER));
        assert!(region.addresses.contains(&address));
        (!matches!(region.state, RegionState::Forbidden)).then_some(region.addresses.end)
    }

    #[test]
    fn addresses_pass_from_one_allocation_to_the_next_as_the_stream_gets_to_each_free() {
        let allocations = Allocations::default();
        for (id, size) in [(1, 100), (2, 10), (3, 50)] {
            allocations.add((START, id), size, Class::Device, call());
            allocations.hold((START, id));
            allocations.free((START, id), call());
        }
        for (id, size) in [(1, 100), (2, 10), (3, 50)] {
            assert_eq!(usable_until(&allocations, START), Some(START + size));
            assert_eq!(usable_until(&allocations, START + size), None);
            allocations.release((START, id));
        }
        assert_eq!(usable_until(&allocations, START), None);
        assert!(allocations.nearest(START).unwrap().freed.is_some());
    }

    #[test]
    fn a_mapping_inside_another_does_not_hide_it() {
        let allocations = Allocations::default();
        allocations.add((START, 1), 1000, Class::Borrowed, call());
        allocations.add((START + 100, 2), 100, Class::Borrowed, call());
        assert_eq!(usable_until(&allocations, START + 500), Some(START + 1000));
        assert_eq!(usable_until(&allocations, START + 1000), None);
    }

    #[test]
    fn the_runtime_may_have_the_addresses_of_a_buffer_that_is_gone() {
        let allocations = Allocations::default();
        allocations.add((START, 1), 100, Class::Device, call());
        allocations.free((START, 1), call());
        assert_eq!(usable_until(&allocations, START), None);
        allocations.note_unmapped(&BUFFER);
        assert_eq!(usable_until(&allocations, START), Some(BUFFER.end));
    }
}
