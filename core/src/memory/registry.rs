//! Finding the allocation behind a pointer.
//!
//! A program may have millions of small allocations, so those are found in constant time. A
//! pointer's upper bits name its slab. A slab is divided into *cells*, whose size is that of its
//! slots rounded down to a power of two. So the pointer's next bits name a cell, and at most one
//! slot starts in each.
//!
//! All other allocations are in an ordered map.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::PAGE;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use super::allocation::{Allocation, Kind};
use super::heap::SLAB_SIZE;
use super::observer::{OBSERVER, Observer};
use crate::error::{Error, Result, error};
use crate::gpu_set::MAX_GPUS;
use crate::report;
use crate::sweep::sweep_if_full;
use crate::tool::{self, Change, Hold};

/// How many freed allocations are remembered, to explain a stale pointer or a fault.
const FREED_KEPT: usize = 1024;
/// An allocation further than this from a fault says nothing about it.
const NEARBY: u64 = 1 << 30;
/// A fault below this address is taken to come from a null pointer with an offset.
const NULL_REGION: u64 = 1 << 20;

/// Every allocation of the process, by address. Only a tool's locks are taken under its own.
#[derive(Default)]
pub struct Registry(RwLock<Inner>);

#[derive(Default)]
struct Inner {
    /// The key is a slab's address divided by `SLAB_SIZE`.
    slabs: FxHashMap<u64, Slab>,
    others: BTreeMap<u64, Arc<Allocation>>,
    /// A ring, in which the next entry goes to `freed_count % FREED_KEPT`.
    freed: Vec<Freed>,
    freed_count: usize,
    last_id: u64,
    counts: DeviceCounts,
}

/// What is remembered of an allocation that is gone.
struct Freed {
    address: u64,
    size: u64,
    kind: Kind,
    is_from_hsa: bool,
}

/// How many allocations each GPU has.
struct DeviceCounts([usize; MAX_GPUS]);

impl Default for DeviceCounts {
    fn default() -> Self {
        Self([0; _])
    }
}

#[derive(Default)]
struct Slab {
    /// The base 2 logarithm of its cells' size. A slot is at least one cell long, and less than
    /// two.
    slot_bits: u32,
    /// The allocation that starts in each cell, up to the last cell that was ever used.
    slots: Vec<Option<Arc<Allocation>>>,
}

impl Slab {
    fn index(&self, address: u64) -> usize {
        (address % SLAB_SIZE) as usize >> self.slot_bits
    }

    fn allocations(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.slots.iter().flatten()
    }

    /// The allocation that holds `address` and starts in one of the two cells before it.
    fn reaching(&self, address: u64) -> Option<&Arc<Allocation>> {
        let index = self.index(address);
        let mut earlier =
            (index.saturating_sub(2)..index).filter_map(|cell| self.slots.get(cell)?.as_ref());
        earlier.find(|found| holds(found, address))
    }
}

fn holds(allocation: &Allocation, address: u64) -> bool {
    address.wrapping_sub(allocation.address) < allocation.size
}

impl Inner {
    fn find(&self, address: u64) -> Option<&Arc<Allocation>> {
        if let Some(slab) = self.slabs.get(&(address / SLAB_SIZE)) {
            if let Some(Some(found)) = slab.slots.get(slab.index(address))
                && holds(found, address)
            {
                return Some(found);
            }
            if let Some(found) = slab.reaching(address) {
                return Some(found);
            }
        }
        self.other_before(address)
            .filter(|found| holds(found, address))
    }

    fn other_before(&self, address: u64) -> Option<&Arc<Allocation>> {
        self.others
            .range(..=address)
            .next_back()
            .map(|(_, allocation)| allocation)
    }

    fn all(&self) -> impl Iterator<Item = &Arc<Allocation>> {
        self.others
            .values()
            .chain(self.slabs.values().flat_map(Slab::allocations))
    }

    fn overlapping(&self, address: u64, size: u64) -> Option<&Arc<Allocation>> {
        let last = address.saturating_add(size - 1);
        let overlaps = |found: &&Arc<Allocation>| {
            found.address <= last && found.address + found.size > address
        };
        if let Some(found) = self.other_before(last).filter(overlaps) {
            return Some(found);
        }
        let numbers = address / SLAB_SIZE..=last / SLAB_SIZE;
        // The range may be very long, and the slabs may be very many, so the loop is over whichever
        // is less.
        let touched: Vec<_> = if numbers.end() - numbers.start() < self.slabs.len() as u64 {
            numbers
                .filter_map(|number| self.slabs.get(&number))
                .collect()
        } else {
            self.slabs
                .iter()
                .filter(|(number, _)| numbers.contains(number))
                .map(|(_, slab)| slab)
                .collect()
        };
        touched
            .into_iter()
            .flat_map(Slab::allocations)
            .filter(overlaps)
            .max_by_key(|found| found.address)
    }

    #[inline(always)]
    fn put_in_slab(&mut self, allocation: Arc<Allocation>, slot_bits: u32) {
        let address = allocation.address;
        if let Some(slab) = self.slabs.get_mut(&(address / SLAB_SIZE))
            && slab.slot_bits == slot_bits
            && let Some(slot) = slab
                .slots
                .get_mut((address % SLAB_SIZE) as usize >> slot_bits)
        {
            *slot = Some(allocation);
        } else {
            self.put_in_new_slot(allocation, slot_bits);
        }
    }

    #[inline(never)]
    fn put_in_new_slot(&mut self, allocation: Arc<Allocation>, slot_bits: u32) {
        let number = allocation.address / SLAB_SIZE;
        if !self.slabs.contains_key(&number) {
            sweep_if_full(&mut self.slabs, |slab| slab.allocations().next().is_some());
        }
        // An earlier slab with other slots may have had this entry. It can be reused, since it is
        // empty.
        let slab = self.slabs.entry(number).or_default();
        slab.slot_bits = slot_bits;
        let index = slab.index(allocation.address);
        slab.slots.resize(slab.slots.len().max(index + 1), None);
        slab.slots[index] = Some(allocation);
    }

    #[inline(always)]
    fn take(&mut self, address: u64, accepts: impl Fn(Kind) -> bool) -> Option<Arc<Allocation>> {
        if let Some(slab) = self.slabs.get_mut(&(address / SLAB_SIZE))
            && let index = slab.index(address)
            && let Some(slot @ Some(_)) = slab.slots.get_mut(index)
        {
            return slot.take_if(|found| found.address == address && accepts(found.kind));
        }
        self.take_other(address, accepts)
    }

    #[inline(never)]
    fn put_other(&mut self, allocation: Arc<Allocation>) -> Result {
        match self.others.entry(allocation.address) {
            Entry::Occupied(other) => Err(error!(AlreadyMapped, "a {} is in the way", other.get())),
            Entry::Vacant(place) => {
                place.insert(allocation).tell_tool(Change::Allocated);
                Ok(())
            }
        }
    }

    #[inline(never)]
    fn take_other(
        &mut self,
        address: u64,
        accepts: impl Fn(Kind) -> bool,
    ) -> Option<Arc<Allocation>> {
        match self.others.entry(address) {
            Entry::Occupied(found) if accepts(found.get().kind) => {
                found.get().tell_tool(Change::Freed);
                Some(found.remove())
            }
            _ => None,
        }
    }

    /// Describes the allocation with a byte in a range that was freed last.
    fn freed_within(&self, address: u64, size: u64) -> Option<String> {
        let end = address.saturating_add(size);
        let overlaps = |freed: &&Freed| freed.address < end && address < freed.address + freed.size;
        let (newer, older) = self.freed.split_at(self.freed_count % FREED_KEPT);
        let freed = older.iter().chain(newer).rfind(overlaps)?;
        Some(format!(
            "a freed {} {} at {:#x}",
            report::bytes(freed.size),
            freed.kind.origin(freed.is_from_hsa),
            freed.address
        ))
    }
}

impl Registry {
    /// Adds an allocation. Mappings of external memory may overlap; nothing else does.
    #[inline(always)]
    pub fn insert(&self, allocation: Arc<Allocation>) -> Result {
        match OBSERVER.get() {
            None => self.insert_silently(allocation),
            Some(observer) => self.insert_and_tell(allocation, *observer),
        }
    }

    #[inline(never)]
    fn insert_and_tell(&self, allocation: Arc<Allocation>, observer: &dyn Observer) -> Result {
        self.insert_silently(allocation.clone())?;
        observer.added(&allocation);
        Ok(())
    }

    #[inline(always)]
    fn insert_silently(&self, allocation: Arc<Allocation>) -> Result {
        let mut inner = self.0.write();
        inner.last_id += 1;
        allocation.id.store(inner.last_id, Relaxed);
        let device = allocation.device;
        if let Some(slot_bits) = allocation.slot_bits() {
            inner.put_in_slab(allocation, slot_bits);
        } else {
            inner.put_other(allocation)?;
        }
        inner.counts.0[device] += 1;
        Ok(())
    }

    /// The allocation that holds a byte.
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        self.0.read().find(address).cloned()
    }

    /// The allocation that holds a byte, or an error that says what is known about the address.
    pub fn get(&self, address: u64) -> Result<Arc<Allocation>> {
        self.find(address).ok_or_else(|| self.unknown(address))
    }

    /// If a tool is attached, has it accept uses of the allocation at `address` after its free.
    #[inline]
    pub fn hold_for_tool(&self, address: u64) -> Option<Hold> {
        if !tool::is_attached() {
            return None;
        }
        Some(self.find(address)?.hold_for_tool())
    }

    /// Like [`remove`](Self::remove), for an allocation that queued work may still use. The caller
    /// keeps the result until that work is done.
    pub fn retire(
        &self,
        address: u64,
        accepts: impl Fn(Kind) -> bool,
    ) -> Result<(Option<Hold>, Arc<Allocation>)> {
        Ok((self.hold_for_tool(address), self.remove(address, accepts)?))
    }

    /// Whether a byte is host memory that the application has registered.
    pub fn is_registered(&self, address: u64) -> bool {
        self.find(address)
            .is_some_and(|found| found.kind == Kind::Registered)
    }

    /// Any allocation with a byte in a range that is not empty.
    pub fn overlapping(&self, address: u64, size: u64) -> Option<Arc<Allocation>> {
        self.0.read().overlapping(address, size).cloned()
    }

    /// Whether a GPU has any allocation.
    pub fn has_any_on(&self, device: usize) -> bool {
        self.0.read().counts.0[device] != 0
    }

    /// The allocations that are wanted. It looks at all of them, so it is too slow for a common
    /// call.
    pub fn matching(&self, wanted: impl Fn(&Allocation) -> bool) -> Vec<Arc<Allocation>> {
        self.0
            .read()
            .all()
            .filter(|allocation| wanted(allocation))
            .cloned()
            .collect()
    }

    /// Takes out the allocation that starts at `address`, if it is of an accepted kind.
    #[inline]
    pub fn remove(&self, address: u64, accepts: impl Fn(Kind) -> bool) -> Result<Arc<Allocation>> {
        let mut inner = self.0.write();
        if let Some(allocation) = inner.take(address, accepts) {
            let place = inner.freed_count % FREED_KEPT;
            let freed = Freed {
                address,
                size: allocation.size,
                kind: allocation.kind,
                is_from_hsa: allocation.is_from_hsa,
            };
            match inner.freed.get_mut(place) {
                Some(oldest) => *oldest = freed,
                None => inner.freed.push(freed),
            }
            inner.freed_count += 1;
            inner.counts.0[allocation.device] -= 1;
            drop(inner);
            if let Some(observer) = OBSERVER.get() {
                observer.removed(&allocation);
            }
            return Ok(allocation);
        }
        drop(inner);
        Err(match self.find(address) {
            Some(found) if found.address == address => {
                error!(InvalidArgument, "this call cannot release a {found}")
            }
            Some(found) => error!(
                InvalidArgument,
                "{address:#x} is inside a {found}, not at its start"
            ),
            None => self.unknown(address),
        })
    }

    /// The error for an address that is in no allocation.
    #[cold]
    pub fn unknown(&self, address: u64) -> Error {
        match self.0.read().freed_within(address, 1) {
            _ if address == 0 => error!(InvalidArgument, "the pointer is null"),
            Some(freed) => error!(InvalidArgument, "{address:#x} is in {freed}"),
            None => error!(
                InvalidArgument,
                "{address:#x} is not memory that HIP or HSA allocated or registered"
            ),
        }
    }

    /// What is at or near a page that a GPU faulted on.
    pub(crate) fn describe(&self, page: u64) -> String {
        let inner = self.0.read();
        if let Some(live) = inner.overlapping(page, PAGE) {
            return format!(
                "it is in a {live} on device {}, which this GPU cannot use in that way; is peer access enabled?",
                live.device
            );
        }
        if let Some(freed) = inner.freed_within(page, PAGE) {
            return format!("it is in {freed}");
        }
        let sides =
            inner.all().map(
                |found| match found.address.checked_sub(page.saturating_add(PAGE)) {
                    Some(distance) => (distance, "before", found),
                    None => (page - (found.address + found.size), "after", found),
                },
            );
        // Between two that are as many pages away, "after" wins, since an overrun is the commoner
        // mistake.
        let nearest = sides.min_by_key(|&(distance, side, _)| (distance / PAGE, side, distance));
        match nearest.filter(|(distance, ..)| *distance < NEARBY) {
            Some((distance, side, found)) if distance < PAGE => {
                format!("it is the page {side} a {found}")
            }
            _ if device_rocm::is_accessible(page, 1, device_rocm::Access::Read) => {
                "it is host memory that is neither pinned nor registered".into()
            }
            Some((distance, side, found)) => {
                format!("it is {} pages {side} a {found}", distance / PAGE + 1)
            }
            None if page < NULL_REGION => "it is a null pointer or close to one".into(),
            None => "no allocation is near it".into(),
        }
    }
}
