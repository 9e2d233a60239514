//! Finding the allocation behind a pointer.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::PAGE;
use parking_lot::RwLock;

use super::{Allocation, Kind};
use crate::error::{Error, Result, error};
use crate::report;

/// How many freed allocations are remembered, to explain a stale pointer or a fault.
const FREED_KEPT: usize = 1024;
/// An allocation further than this from a fault says nothing about it.
const NEARBY: u64 = 1 << 30;

#[derive(Default)]
pub struct Registry(RwLock<Inner>);

#[derive(Default)]
struct Inner {
    live: BTreeMap<u64, Arc<Allocation>>,
    /// Address, size and kind, the latest last.
    freed: VecDeque<(u64, u64, Kind)>,
    last_id: u64,
}

impl Inner {
    #[inline]
    fn at_or_before(&self, address: u64) -> Option<&Arc<Allocation>> {
        self.live.range(..=address).next_back().map(|(_, allocation)| allocation)
    }

    fn overlapping(&self, address: u64, size: u64) -> Option<&Arc<Allocation>> {
        self.at_or_before(address.saturating_add(size - 1))
            .filter(|found| found.address + found.size > address)
    }

    fn freed_within(&self, address: u64, size: u64) -> Option<String> {
        let overlaps = |&&(start, length, _): &&(u64, u64, Kind)| {
            start < address.saturating_add(size) && address < start + length
        };
        let (start, length, kind) = self.freed.iter().rev().find(overlaps)?;
        Some(format!("a freed {} {} at {start:#x}", report::bytes(*length), kind.origin()))
    }
}

impl Registry {
    /// Adds an allocation. Mappings of external memory may overlap; nothing else does.
    #[inline]
    pub fn insert(&self, allocation: Arc<Allocation>) -> Result {
        let mut inner = self.0.write();
        inner.last_id += 1;
        allocation.id.store(inner.last_id, Relaxed);
        match inner.live.entry(allocation.address) {
            std::collections::btree_map::Entry::Vacant(entry) => drop(entry.insert(allocation)),
            std::collections::btree_map::Entry::Occupied(entry) => {
                return Err(error!(AlreadyMapped, "a {} is in the way", entry.get()));
            }
        }
        Ok(())
    }

    /// The allocation that holds a byte.
    #[inline]
    pub fn find(&self, address: u64) -> Option<Arc<Allocation>> {
        self.0.read().at_or_before(address).filter(|found| address - found.address < found.size).cloned()
    }

    /// The same, or an error that says what is known about the address.
    pub fn get(&self, address: u64) -> Result<Arc<Allocation>> {
        self.find(address).ok_or_else(|| self.unknown(address))
    }

    /// Any allocation with a byte in a range that is not empty.
    pub fn overlapping(&self, address: u64, size: u64) -> Option<Arc<Allocation>> {
        self.0.read().overlapping(address, size).cloned()
    }

    pub fn matching(&self, wanted: impl Fn(&Allocation) -> bool) -> Vec<Arc<Allocation>> {
        self.0.read().live.values().filter(|allocation| wanted(allocation)).cloned().collect()
    }

    /// Takes out the allocation that starts at `address`, if it is of an accepted kind.
    #[inline]
    pub fn remove(&self, address: u64, accepts: impl Fn(Kind) -> bool) -> Result<Arc<Allocation>> {
        let mut inner = self.0.write();
        if let std::collections::btree_map::Entry::Occupied(entry) = inner.live.entry(address)
            && accepts(entry.get().kind)
        {
            let allocation = entry.remove();
            if inner.freed.len() == FREED_KEPT {
                inner.freed.pop_front();
            }
            inner.freed.push_back((address, allocation.size, allocation.kind));
            return Ok(allocation);
        }
        drop(inner);
        Err(match self.find(address) {
            Some(found) if found.address == address => {
                error!(InvalidValue, "this call cannot release a {found}")
            }
            Some(found) => error!(InvalidValue, "{address:#x} is inside a {found}, not at its start"),
            None => self.unknown(address),
        })
    }

    #[cold]
    pub fn unknown(&self, address: u64) -> Error {
        match self.0.read().freed_within(address, 1) {
            _ if address == 0 => error!(InvalidValue, "the pointer is null"),
            Some(freed) => error!(InvalidValue, "{address:#x} is in {freed}"),
            None => error!(InvalidValue, "{address:#x} is not memory that HIP allocated or registered"),
        }
    }

    /// What is at or near a page that a GPU faulted on.
    pub fn describe(&self, page: u64) -> String {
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
        let before =
            inner.at_or_before(page).map(|found| (page - (found.address + found.size), "after", found));
        let after =
            inner.live.range(page..).next().map(|(_, found)| (found.address - page - PAGE, "before", found));
        match before
            .into_iter()
            .chain(after)
            .min_by_key(|(distance, ..)| distance / PAGE)
            .filter(|(distance, ..)| *distance < NEARBY)
        {
            Some((distance, side, found)) if distance < PAGE => format!("it is the page {side} a {found}"),
            _ if device_rocm::is_accessible(page, 1, device_rocm::Access::Read) => {
                "it is host memory that is neither pinned nor registered".into()
            }
            Some((distance, side, found)) => format!("it is {} pages {side} a {found}", distance / PAGE + 1),
            None if page < 1 << 20 => "it is a null pointer or close to one".into(),
            None => "no allocation is near it".into(),
        }
    }
}
