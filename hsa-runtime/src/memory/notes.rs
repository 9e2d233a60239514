//! What the application has attached to allocations of either API: a word of its own, and functions
//! to call when they are freed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::memory::Allocation;
use parking_lot::Mutex;

/// By the allocations' ids.
static NOTES: Mutex<BTreeMap<u64, Notes>> = Mutex::new(BTreeMap::new());

pub type DeallocationCallback = extern "C" fn(address: u64, data: u64);

#[derive(Default)]
struct Notes {
    user_data: u64,
    callbacks: Vec<(DeallocationCallback, u64, u64)>,
}

fn change<T>(allocation: &Allocation, change: impl FnOnce(&mut Notes) -> T) -> T {
    change(NOTES.lock().entry(allocation.id.load(Relaxed)).or_default())
}

pub fn user_data(allocation: &Allocation) -> u64 {
    let notes = NOTES.lock();
    notes
        .get(&allocation.id.load(Relaxed))
        .map_or(0, |notes| notes.user_data)
}

pub fn set_user_data(allocation: &Allocation, data: u64) {
    change(allocation, |notes| notes.user_data = data);
}

pub fn add_callback(
    allocation: &Allocation,
    callback: DeallocationCallback,
    address: u64,
    data: u64,
) {
    change(allocation, |notes| {
        notes.callbacks.push((callback, address, data))
    });
}

/// Removes each registration of a callback for an address, and returns whether there was any.
pub fn remove_callback(
    allocation: &Allocation,
    callback: DeallocationCallback,
    address: u64,
) -> bool {
    change(allocation, |notes| {
        let before = notes.callbacks.len();
        notes
            .callbacks
            .retain(|&(other, at, _)| !std::ptr::fn_addr_eq(other, callback) || at != address);
        notes.callbacks.len() != before
    })
}

/// Calls the callbacks of an allocation that has been freed.
pub(super) fn finish(allocation: &Allocation) {
    let notes = NOTES.lock().remove(&allocation.id.load(Relaxed));
    for (callback, address, data) in notes.unwrap_or_default().callbacks {
        callback(address, data);
    }
}

pub fn forget_all() {
    NOTES.lock().clear();
}
