//! Host memory that is locked for the GPUs.
//!
//! A lock gets addresses of its own on the GPUs, as in AMD's runtime. So locks may overlap. And UCX
//! unlocks only memory whose two addresses differ: if they were equal, it would keep every lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::{Allocation, Backing, Kind};
use device_rocm::{Access, Caching, PAGE, is_accessible};
use parking_lot::Mutex;

use crate::error::{Result, ensure, error};

static LOCKS: Mutex<Locks> = Mutex::new(Locks {
    by_host_address: BTreeMap::new(),
    host_addresses: BTreeMap::new(),
    longest: 0,
});

struct Locks {
    /// An unlock names only the start. So the locks with one start last until it has been unlocked
    /// as often as it was locked.
    by_host_address: BTreeMap<u64, Start>,
    /// By the address on the GPUs.
    host_addresses: BTreeMap<u64, u64>,
    /// No lock has ever been longer, which bounds a search.
    longest: u64,
}

#[derive(Default)]
struct Start {
    count: usize,
    /// One for each size and caching that was asked for.
    allocations: Vec<Arc<Allocation>>,
}

/// Locks `size` bytes, and returns the address at which GPUs find them.
///
/// # Safety
///
/// The bytes must be the caller's, and stay mapped while a GPU uses them.
pub unsafe fn lock(core: &Core, address: u64, size: u64, caching: Caching) -> Result<u64> {
    let is_same = |known: &&Arc<Allocation>| known.size == size && known.caching == caching;
    if let Some(start) = LOCKS.lock().by_host_address.get_mut(&address)
        && let Some(known) = start.allocations.iter().find(is_same)
    {
        start.count += 1;
        return Ok(known.address);
    }
    if let Some(known) = core.memory.allocations.overlapping(address, size) {
        ensure!(
            known.kind.is_on_host(),
            INVALID_ARGUMENT,
            "the range overlaps a {known}"
        );
    }
    ensure!(
        is_accessible(address, size, Access::Write),
        INVALID_ARGUMENT,
        "{size} bytes at {address:#x} are not all writable host memory"
    );
    let first_page = address / PAGE * PAGE;
    let length = (address + size).next_multiple_of(PAGE) - first_page;
    // SAFETY: the caller answers for the bytes, and so their pages stay mapped too.
    let buffer = unsafe {
        core.system
            .user_pages_elsewhere(first_page, length, caching)
    }?;
    let on_gpus = buffer.address() + (address - first_page);
    let backing = Backing::Buffers(vec![Arc::new(buffer)]);
    let mut allocation = Allocation::new(on_gpus, size, Kind::Locked, 0, backing);
    allocation.caching = caching;
    allocation.is_from_hsa = true;
    let allocation = Arc::new(allocation);
    core.memory.allocations.insert(allocation.clone())?;

    let mut locks = LOCKS.lock();
    locks.longest = locks.longest.max(size);
    locks.host_addresses.insert(on_gpus, address);
    let start = locks.by_host_address.entry(address).or_default();
    start.count += 1;
    start.allocations.push(allocation);
    Ok(on_gpus)
}

pub fn unlock(core: &Core, address: u64) -> Result {
    let mut locks = LOCKS.lock();
    let start = locks.by_host_address.get_mut(&address);
    let start =
        start.ok_or_else(|| error!(INVALID_ARGUMENT, "no locked range starts at {address:#x}"))?;
    start.count -= 1;
    if start.count != 0 {
        return Ok(());
    }
    let allocations = std::mem::take(&mut start.allocations);
    locks.by_host_address.remove(&address);
    for allocation in &allocations {
        locks.host_addresses.remove(&allocation.address);
    }
    drop(locks);
    for allocation in allocations {
        core.memory
            .allocations
            .remove(allocation.address, |kind| kind == Kind::Locked)?;
    }
    Ok(())
}

/// Forgets all locks. Their allocations stay in the registry, for the caller to remove.
pub fn forget_all() {
    let mut locks = LOCKS.lock();
    locks.by_host_address.clear();
    locks.host_addresses.clear();
}

/// The lock that holds a byte of host memory, and starts nearest before it.
pub(super) fn holding(address: u64) -> Option<Arc<Allocation>> {
    let locks = LOCKS.lock();
    let starts = address.saturating_sub(locks.longest)..=address;
    locks
        .by_host_address
        .range(starts)
        .rev()
        .find_map(|(&first, start)| {
            let longest = start.allocations.iter().max_by_key(|lock| lock.size);
            longest.filter(|lock| address - first < lock.size).cloned()
        })
}

/// Where the CPU has the first byte of a lock.
pub(super) fn host_address(lock: &Allocation) -> u64 {
    LOCKS
        .lock()
        .host_addresses
        .get(&lock.address)
        .copied()
        .unwrap_or(0)
}
