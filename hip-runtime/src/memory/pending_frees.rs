//! Memory from `hipMalloc` that `hipFreeAsync` has freed, and that queued work may still use.

use std::sync::Arc;

use coxa_core::Result;
use coxa_core::memory::{Allocation, BusyMemory, Kind, Shrinker};
use coxa_core::work::{Completions, Marker};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::stream::Stream;

/// One device's. An allocation that finds the GPU full can wait for them.
#[derive(Default)]
pub struct PendingFrees {
    /// The size of each, and the marker that it waits for, by its address.
    sizes: Mutex<FxHashMap<u64, (u64, Marker)>>,
}

/// Keeps an allocation, and its entry in the list.
struct PendingFree {
    list: &'static PendingFrees,
    allocation: Arc<Allocation>,
}

impl Drop for PendingFree {
    fn drop(&mut self) {
        self.list.sizes.lock().remove(&self.allocation.address);
    }
}

impl PendingFrees {
    /// Drops an allocation once a marker of `stream` is complete.
    pub fn add(
        &'static self,
        completions: &'static Completions,
        stream: &Stream,
        marker: Marker,
        allocation: Arc<Allocation>,
    ) -> Result {
        let address = allocation.address;
        // Freeing managed memory makes no room on the GPU.
        if allocation.kind == Kind::Device {
            self.sizes
                .lock()
                .insert(address, (allocation.size, marker.clone()));
        }
        let queued = completions.keep_until(
            stream.timeline(),
            marker,
            PendingFree {
                list: self,
                allocation,
            },
        );
        if queued.is_err() {
            // The memory is leaked then, so nobody must wait for it.
            self.sizes.lock().remove(&address);
        }
        queued
    }
}

/// A pending free is a completion, which the reclaimer runs itself. So this only tells what is
/// busy.
impl Shrinker for PendingFrees {
    fn add_busy_memory(&self, busy: &mut BusyMemory) {
        for (size, marker) in self.sizes.lock().values() {
            busy.bytes += size;
            busy.markers.push(marker.clone());
        }
    }
}
