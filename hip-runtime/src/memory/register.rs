//! `hipHostRegister`: the application's own memory, mapped on the GPUs at its own address.
//!
//! The kernel maps whole pages, and refuses to map one twice. Two registrations may share a first or
//! last page, so those are buffers of their own, which both hold.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use device_rocm::{Access, Buffer, Caching, PAGE};
use parking_lot::Mutex;

use super::arena::span_of;
use super::ranges::overlap;
use super::{Allocation, Backing, Kind};
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::runtime::Runtime;

/// The lock is also held across a whole registration or its end.
#[derive(Default)]
pub struct EdgePages(Mutex<HashMap<u64, Weak<Buffer>>>);

impl Allocation {
    /// Fails if any of `size` bytes at `address` are registered pages that can only be read.
    #[inline]
    pub fn check_writable(&self, address: u64, size: u64) -> Result {
        if self.kind == Kind::Registered { self.check_pages_writable(address, size) } else { Ok(()) }
    }

    fn check_pages_writable(&self, address: u64, size: u64) -> Result {
        let Backing::Buffers(buffers) = &self.backing else { return Ok(()) };
        for buffer in buffers.iter().filter(|buffer| !buffer.is_writable()) {
            ensure!(
                !overlap(&(address..address + size), &span_of(buffer)),
                InvalidValue,
                "{size} bytes at {address:#x} are in a read-only part of a {self}"
            );
        }
        Ok(())
    }
}

impl Runtime {
    /// `needed` is what the CPU must be able to do with the range. GPUs can write wherever the CPU can.
    pub fn register(
        &self,
        device: &Device,
        address: u64,
        size: u64,
        needed: Access,
        caching: Caching,
        flags: u32,
    ) -> Result {
        ensure!(address != 0 && size != 0, InvalidValue, "the range to register is null or empty");
        let mut edges = self.memory.edge_pages.0.lock();
        let is_writable = device_rocm::is_accessible(address, size, Access::Write);
        let is_readable = is_writable || device_rocm::is_accessible(address, size, Access::Read);
        let usable = if needed == Access::Write { is_writable } else { is_readable };
        match self.memory.allocations.overlapping(address, size) {
            Some(known) if known.kind == Kind::Registered && usable => {
                return Err(error!(HostMemoryAlreadyRegistered, "the range overlaps a {known}"));
            }
            Some(known) => return Err(error!(InvalidValue, "the range overlaps a {known}")),
            None => {}
        }
        ensure!(
            is_readable && !self.memory.is_allocatable(address),
            InvalidValue,
            "{size} bytes at {address:#x} are not all host memory"
        );
        ensure!(
            usable,
            InvalidValue,
            "{size} bytes at {address:#x} are not all writable; register them with hipHostRegisterReadOnly"
        );
        let access = if is_writable { Access::Write } else { Access::Read };

        let end = address + size;
        let (whole_start, whole_end) = (address.next_multiple_of(PAGE), end / PAGE * PAGE);
        let mut buffers = Vec::new();
        if whole_start < whole_end {
            buffers = self.map_pages(whole_start..whole_end, access, caching)?;
        }
        for edge in [address, end].into_iter().filter(|edge| !edge.is_multiple_of(PAGE)) {
            let page = edge / PAGE * PAGE;
            let page_buffers = match edges.get(&page).and_then(Weak::upgrade) {
                Some(buffer) => vec![buffer],
                None => self.map_pages(page..page + PAGE, access, Caching::Coherent)?,
            };
            edges.extend(page_buffers.iter().map(|buffer| (page, Arc::downgrade(buffer))));
            buffers.extend(page_buffers);
        }
        let mut allocation =
            Allocation::new(address, size, Kind::Registered, device.index(), Backing::Buffers(buffers));
        (allocation.flags, allocation.caching) = (flags, caching);
        self.publish(allocation).map(drop)
    }

    /// Maps whole pages on every GPU. The CPU has just been found to have `access` to all of them.
    fn map_pages(&self, pages: Range<u64>, access: Access, caching: Caching) -> Result<Vec<Arc<Buffer>>> {
        let map_writable = |range: &Range<u64>| {
            // SAFETY: the application keeps the pages mapped while they are registered.
            unsafe { self.system.user_pages(range.start, range.end - range.start, caching) }
        };
        if access == Access::Write {
            return Ok(vec![Arc::new(map_writable(&pages)?)]);
        }
        let mut buffers = Vec::new();
        for part in device_rocm::mapped_pages(pages)? {
            // This also pages them in for writing, or KFD would start again at each that it had to copy.
            let size = part.range.end - part.range.start;
            let buffer = if device_rocm::is_accessible(part.range.start, size, Access::Write) {
                map_writable(&part.range)?
            } else {
                // SAFETY: the pages are readable, and the application keeps them so while it registers them.
                unsafe { self.system.read_only_pages(&part, caching) }?
            };
            buffers.push(Arc::new(buffer));
        }
        Ok(buffers)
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
