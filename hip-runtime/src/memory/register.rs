//! `hipHostRegister`: the application's own memory, mapped on the GPUs at its own address.
//!
//! The kernel maps whole pages, and refuses to map one twice. Two registrations may share a first or
//! last page, so those are buffers of their own, which both hold.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use device_rocm::{Access, Buffer, Caching, PAGE};
use parking_lot::Mutex;

use super::{Allocation, Backing, Kind};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::runtime::Runtime;

/// The lock is also held across a whole registration or its end.
#[derive(Default)]
pub struct EdgePages(Mutex<HashMap<u64, Weak<Buffer>>>);

impl Runtime {
    pub fn register(&self, device: &Device, address: u64, size: u64, caching: Caching, flags: u32) -> Result {
        ensure!(address != 0 && size != 0, InvalidValue, "the range to register is null or empty");
        let mut edges = self.memory.edge_pages.0.lock();
        let usable = device_rocm::is_accessible(address, size, Access::Write);
        match self.memory.allocations.overlapping(address, size) {
            Some(known) if known.kind == Kind::Registered && usable => {
                return Err(error!(HostMemoryAlreadyRegistered, "the range overlaps a {known}"));
            }
            Some(known) => return Err(error!(InvalidValue, "the range overlaps a {known}")),
            None => {}
        }
        ensure!(
            usable && !self.memory.blocks.contains(address),
            InvalidValue,
            "{size} bytes at {address:#x} are not all writable host memory"
        );

        let end = address + size;
        let (whole_start, whole_end) = (address.next_multiple_of(PAGE), end / PAGE * PAGE);
        let mut buffers = Vec::new();
        if whole_start < whole_end {
            buffers.push(Arc::new(self.system.user_pages(whole_start, whole_end - whole_start, caching)?));
        }
        for edge in [address, end].into_iter().filter(|edge| !edge.is_multiple_of(PAGE)) {
            let page = edge / PAGE * PAGE;
            let buffer = match edges.get(&page).and_then(Weak::upgrade) {
                Some(buffer) => buffer,
                None => Arc::new(self.system.user_pages(page, PAGE, Caching::Coherent)?),
            };
            edges.insert(page, Arc::downgrade(&buffer));
            buffers.push(buffer);
        }
        let mut allocation =
            Allocation::new(address, size, Kind::Registered, device.index(), Backing::Buffers(buffers));
        (allocation.flags, allocation.caching) = (flags, caching);
        self.publish(allocation).map(drop)
    }

    pub fn unregister(&self, address: u64) -> Result {
        let is_registered =
            |found: &Arc<Allocation>| found.address == address && found.kind == Kind::Registered;
        let size = self.memory.allocations.find(address).filter(is_registered).map(|found| found.size);
        let size = size
            .ok_or_else(|| error!(HostMemoryNotRegistered, "no registered range starts at {address:#x}"))?;
        self.devices.iter().try_for_each(|device| self.synchronize(device))?;
        let mut edges = self.memory.edge_pages.0.lock();
        self.memory.allocations.remove(address, |kind| kind == Kind::Registered)?;
        for page in [address, address + size].map(|edge| edge / PAGE * PAGE) {
            if edges.get(&page).is_some_and(|buffer| buffer.strong_count() == 0) {
                edges.remove(&page);
            }
        }
        Ok(())
    }
}
