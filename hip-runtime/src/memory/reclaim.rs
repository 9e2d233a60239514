//! Freeing memory in a stream's order, and waiting for such frees when a GPU is full.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::{Allocation, Backing, Kind};
use crate::Status;
use crate::device::Device;
use crate::error::Result;
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

/// Memory that is freed, but that queued work may still use.
#[derive(Default)]
pub(super) struct BusyMemory {
    pub bytes: u64,
    /// None of it becomes idle before one of these is complete.
    pub markers: Vec<Marker>,
}

/// Memory from `hipMalloc` that `hipFreeAsync` has freed: its device, size and marker, by its address.
#[derive(Default)]
pub(super) struct Departures(Mutex<BTreeMap<u64, (usize, u64, Marker)>>);

/// Keeps an allocation, and its entry among the departures.
struct Departure {
    departures: &'static Departures,
    allocation: Arc<Allocation>,
}

impl Drop for Departure {
    fn drop(&mut self) {
        self.departures.0.lock().remove(&self.allocation.address);
    }
}

impl Runtime {
    /// Frees device memory after the work that is now in `stream`. It is freed even if the stream has
    /// failed, or takes no marker.
    pub fn release_after(&'static self, stream: &Arc<Stream>, address: u64) -> Result {
        if self.memory.allocations.get(address)?.is_from_foreign_pool() {
            return self.close_memory(stream.device_index(), address);
        }
        let is_device_memory =
            |kind| matches!(kind, Kind::Pooled | Kind::Planned | Kind::Device | Kind::Managed);
        let allocation = self.memory.allocations.remove(address, is_device_memory)?;
        allocation.revoke_export();
        let moment = stream.moment_of_free();
        let marker = match stream.record(false) {
            Ok(Some(marker)) => marker,
            Ok(None) => return Ok(()),
            Err(failure) => {
                self.retire(self.devices, allocation);
                return Err(failure);
            }
        };
        match &allocation.backing {
            Backing::Lease(lease) => match lease.end_at(moment, marker.clone()) {
                Some(remains) => self.keep_until(stream, Some(marker), remains),
                None => Ok(()),
            },
            Backing::Tenancy(tenancy) => {
                tenancy.end_at(stream, marker);
                Ok(())
            }
            _ => {
                let departures = &self.memory.departures;
                if allocation.kind == Kind::Device {
                    departures.0.lock().insert(address, (allocation.device, allocation.size, marker.clone()));
                }
                // If that fails the memory never comes back, so nobody must wait for it.
                self.keep_until(stream, Some(marker), Departure { departures, allocation })
                    .inspect_err(|_| drop(departures.0.lock().remove(&address)))
            }
        }
    }

    /// Like [`with_room`](Self::with_room), but it also waits for frees that are still queued, if they
    /// can make room for `size` bytes. The caller must hold no lock.
    pub fn with_room_or_wait<T>(
        &self,
        device: &Device,
        size: u64,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        let mut outcome = self.with_room(device, &attempt);
        let mut has_waited = true;
        while has_waited && outcome.as_ref().is_err_and(|error| error.status() == Status::OutOfMemory) {
            // With nothing to wait for, the last frees may have just finished, so it tries once more.
            has_waited = self.wait_for_frees(device, size)?;
            self.trim(device);
            outcome = attempt();
        }
        outcome
    }

    /// Waits until some freed memory of a device has become idle, and says whether it did. It does
    /// not if all of that together could not make room for `size` bytes.
    pub(super) fn wait_for_frees(&self, device: &Device, size: u64) -> Result<bool> {
        let mut busy = BusyMemory::default();
        device.pools.add_busy_memory(&mut busy);
        device.plans.add_busy_memory(&mut busy);
        for (owner, size, marker) in self.memory.departures.0.lock().values() {
            if *owner == device.index() {
                busy.bytes += size;
                busy.markers.push(marker.clone());
            }
        }
        if busy.bytes == 0 || size > device.gpu.vm().free_vram()? + busy.bytes {
            return Ok(false);
        }
        self.wait_for_any(device, &busy.markers).map(|()| true)
    }

    /// Waits until the GPU is past one of some markers, whether or not its stream has failed.
    pub(super) fn wait_for_any(&self, device: &Device, markers: &[Marker]) -> Result {
        if markers.is_empty() {
            // Another thread is still submitting the work that holds the memory.
            std::thread::sleep(Duration::from_millis(1));
        }
        let subject = format!("freed memory of GPU {} that queued work still uses", device.index());
        Marker::wait_until_any_is_complete(markers, self.system, &subject)
    }
}
