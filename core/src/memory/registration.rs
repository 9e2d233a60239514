//! The application's own memory, pinned and mapped on the GPUs at its own address.
//!
//! The kernel maps whole pages, and refuses to map one twice. Two registrations may share a first
//! or last page, so each such *edge page* is a buffer of its own, which both hold.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use device_rocm::{Access, Buffer, Caching, PAGE, is_accessible};
use hsa_backend::System;
use parking_lot::Mutex;

use super::allocation::{Allocation, Backing, Kind};
use super::ranges::{ReservedRanges, Span, size_of_span};
use super::registry::Registry;
use crate::error::{Result, ensure, error};

/// The ranges that the application has registered.
pub struct Registrations {
    system: &'static System,
    allocations: &'static Registry,
    reserved: &'static ReservedRanges,
    /// By address. The lock is held across all of an `add` or a `remove`.
    edge_pages: Mutex<HashMap<u64, Weak<Buffer>>>,
}

impl Registrations {
    pub(super) fn new(
        system: &'static System,
        allocations: &'static Registry,
        reserved: &'static ReservedRanges,
    ) -> Self {
        Self {
            system,
            allocations,
            reserved,
            edge_pages: Mutex::default(),
        }
    }

    /// Registers `size` bytes at `address`. `needed` is what the CPU must be able to do with them.
    /// GPUs can write wherever the CPU can. `gpu` and `flags` are only kept for the application
    /// to ask about.
    ///
    /// # Safety
    ///
    /// The bytes must be the caller's, and stay mapped until they are [removed](Self::remove).
    pub unsafe fn add(
        &self,
        gpu: usize,
        address: u64,
        size: u64,
        needed: Access,
        caching: Caching,
        flags: u32,
    ) -> Result {
        ensure!(
            address != 0 && size != 0,
            InvalidArgument,
            "the range to register is null or empty"
        );
        let mut edge_pages = self.edge_pages.lock();
        let access = self.check_range(address, size, needed)?;

        let end = address + size;
        let whole_pages = address.next_multiple_of(PAGE)..page_of(end);
        let mut buffers = Vec::new();
        if !whole_pages.is_empty() {
            // SAFETY: the caller keeps the pages mapped.
            buffers = unsafe { self.pin(whole_pages, access, caching) }?;
        }
        for edge in [address, end]
            .into_iter()
            .filter(|edge| !edge.is_multiple_of(PAGE))
        {
            let page = page_of(edge);
            if let Some(shared) = edge_pages.get(&page).and_then(Weak::upgrade) {
                buffers.push(shared);
                continue;
            }
            // The other registration of the page may want it coherent, and its caching cannot
            // change later.
            // SAFETY: the page holds some of the caller's bytes, so it
            // stays mapped too.
            for buffer in unsafe { self.pin(page..page + PAGE, access, Caching::Coherent) }? {
                edge_pages.insert(page, Arc::downgrade(&buffer));
                buffers.push(buffer);
            }
        }
        let mut allocation = Allocation::new(
            address,
            size,
            Kind::Registered,
            gpu,
            Backing::Buffers(buffers),
        );
        allocation.flags = flags;
        allocation.caching = caching;
        self.allocations.insert(Arc::new(allocation))
    }

    /// Checks that a range is plain host memory that allows `needed`. Returns the most that all of
    /// it allows.
    fn check_range(&self, address: u64, size: u64, needed: Access) -> Result<Access> {
        let is_writable = is_accessible(address, size, Access::Write);
        let is_readable = is_writable || is_accessible(address, size, Access::Read);
        let is_usable = if needed == Access::Write {
            is_writable
        } else {
            is_readable
        };
        if let Some(known) = self.allocations.overlapping(address, size) {
            ensure!(
                known.kind == Kind::Registered && is_usable,
                InvalidArgument,
                "the range overlaps a {known}"
            );
            return Err(error!(AlreadyRegistered, "the range overlaps a {known}"));
        }
        ensure!(
            is_readable && !self.reserved.contains(address),
            InvalidArgument,
            "{size} bytes at {address:#x} are not all host memory"
        );
        ensure!(
            is_usable,
            InvalidArgument,
            "{size} bytes at {address:#x} are not all writable; register them with hipHostRegisterReadOnly"
        );
        Ok(if is_writable {
            Access::Write
        } else {
            Access::Read
        })
    }

    /// Maps whole pages on every GPU.
    ///
    /// # Safety
    ///
    /// The CPU must have `access` to the pages, and they must stay mapped while the buffers live.
    unsafe fn pin(
        &self,
        pages: Span,
        access: Access,
        caching: Caching,
    ) -> Result<Vec<Arc<Buffer>>> {
        if access == Access::Write {
            // SAFETY: the caller keeps the pages mapped.
            let buffer = unsafe {
                self.system
                    .user_pages(pages.start, size_of_span(&pages), caching)
            }?;
            return Ok(vec![Arc::new(buffer)]);
        }
        let mut buffers = Vec::new();
        for part in device_rocm::mapped_pages(pages)? {
            let size = size_of_span(&part.range);
            // This test also faults the pages in for writing. KFD would otherwise start its walk
            // again at each copy-on-write page.
            let buffer = if is_accessible(part.range.start, size, Access::Write) {
                // SAFETY: the caller keeps the pages mapped.
                unsafe { self.system.user_pages(part.range.start, size, caching) }?
            } else {
                // SAFETY: the caller has found the pages readable, and keeps them mapped.
                unsafe { self.system.read_only_pages(&part, caching) }?
            };
            buffers.push(Arc::new(buffer));
        }
        Ok(buffers)
    }

    /// Fails unless a registered range starts at `address`.
    pub fn check_start(&self, address: u64) -> Result {
        let found = self.allocations.find(address);
        let is_start =
            found.is_some_and(|found| found.address == address && found.kind == Kind::Registered);
        ensure!(
            is_start,
            NotRegistered,
            "no registered range starts at {address:#x}"
        );
        Ok(())
    }

    /// Ends the registration that starts at `address`. The caller has waited for the work that uses
    /// it.
    pub fn remove(&self, address: u64) -> Result {
        let mut edge_pages = self.edge_pages.lock();
        let size = self
            .allocations
            .remove(address, |kind| kind == Kind::Registered)?
            .size;
        for page in [page_of(address), page_of(address + size)] {
            if edge_pages
                .get(&page)
                .is_some_and(|buffer| buffer.strong_count() == 0)
            {
                edge_pages.remove(&page);
            }
        }
        Ok(())
    }
}

fn page_of(address: u64) -> u64 {
    address / PAGE * PAGE
}
