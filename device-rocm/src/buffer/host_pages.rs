//! Buffers of the process's own pages, which KFD calls userptrs.

use std::sync::Once;

use super::{Buffer, Caching, READ_ONLY, READ_WRITE};
use crate::error::Result;
use crate::mapping::{Mapping, alignment_for, reserve};
use crate::placement::{self, Placement};
use crate::process_maps::MappedPages;
use crate::uapi::KFD_IOC_ALLOC_MEM_FLAGS_USERPTR;
use crate::vm::Vm;

impl Buffer {
    /// Zeroed, ordinary process memory. Unlike GTT it has no cap, and other drivers can pin it.
    pub fn host(owner: &'static Vm, size: u64, caching: Caching) -> Result<Self> {
        let range = Mapping::anonymous(size, alignment_for(size))?;
        range.keep_from_children()?;
        placement::prepare(&range, Placement::near([owner.node()]));
        // SAFETY: the buffer takes the mapping over.
        Ok(
            unsafe { Self::user_pages(owner, range.address(), range.size(), caching) }?
                .owning(range),
        )
    }

    /// Like [`host`](Self::host), but forked children share it.
    ///
    /// Private pages would be correct too, but costly: a fork write-protects them, for which KFD
    /// stops the queues and takes every page again for writing, which copies it. A fork leaves
    /// shared mappings alone (`copy_page_range` in `mm/memory.c`).
    pub fn inheritable_host(
        owner: &'static Vm,
        size: u64,
        caching: Caching,
        place: Placement,
    ) -> Result<Self> {
        let range = Mapping::anonymous_shared(size, alignment_for(size))?;
        placement::prepare(&range, place);
        // SAFETY: the buffer takes the mapping over.
        Ok(
            unsafe { Self::user_pages(owner, range.address(), range.size(), caching) }?
                .owning(range),
        )
    }

    /// Maps whole, writable pages of the caller's at their own address.
    ///
    /// # Safety
    ///
    /// They must stay mapped, and the caller's, until the buffer is dropped. A GPU goes on using
    /// pages that were unmapped, with no fault.
    pub unsafe fn user_pages(
        owner: &'static Vm,
        address: u64,
        size: u64,
        caching: Caching,
    ) -> Result<Self> {
        let flags = READ_WRITE | KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | caching.flags();
        // SAFETY: the caller's promise.
        let (buffer, _) = unsafe { Self::allocate(owner, address, size, flags, address) }?;
        buffer.mapped_on_owner()
    }

    /// Like [`user_pages`](Self::user_pages), but GPUs find the pages at new addresses, which the
    /// CPU cannot use. So any number of such buffers can hold the same page.
    ///
    /// # Safety
    ///
    /// The pages at `pages` must stay mapped, and the caller's, while a GPU uses the buffer.
    pub unsafe fn user_pages_elsewhere(
        owner: &'static Vm,
        pages: u64,
        size: u64,
        caching: Caching,
    ) -> Result<Self> {
        let range = reserve(size)?;
        let flags = READ_WRITE | KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | caching.flags();
        // SAFETY: the caller answers for the pages, and the buffer takes the range over.
        let (buffer, _) = unsafe { Self::allocate(owner, range.address(), size, flags, pages) }?;
        buffer.owning(range).mapped_on_owner()
    }

    /// Lets GPUs read pages that the CPU can only read, at their own address.
    ///
    /// KFD asks for the pages of a userptr for writing even without the WRITABLE flag
    /// (`init_user_pages` never passes `AMDGPU_GEM_USERPTR_READONLY`, in Linux 6.1, 6.12 and 7.2),
    /// and fails with EPERM on a read-only mapping. So it is given a second, writable mapping
    /// of the same pages if their file allows one, and else a copy.
    ///
    /// # Safety
    ///
    /// The CPU must be able to read `pages` during the call, and their addresses must hold nothing
    /// else until the buffer is dropped.
    pub unsafe fn read_only_pages(
        owner: &'static Vm,
        pages: &MappedPages,
        caching: Caching,
    ) -> Result<Self> {
        let address = pages.range.start;
        let size = pages.range.end - address;
        let writable = match pages
            .is_shared
            .then(|| Mapping::writable_view_of(address, size))
        {
            Some(Ok(view)) => view,
            Some(Err(error)) if error.is_exhaustion() => return Err(error),
            _ => {
                if pages.is_shared {
                    static TOLD: Once = Once::new();
                    TOLD.call_once(|| {
                        log::warn!(
                            "the kernel cannot pin a file that is open for reading only, so GPUs read \
                             a copy of the mapping at {address:#x}, and do not see later changes to the file"
                        );
                    });
                }
                let copy = Mapping::anonymous(size, alignment_for(size))?;
                let destination = copy.address() as *mut u8;
                // SAFETY: the caller answers for the source, and the destination is new and as
                // long.
                unsafe {
                    destination.copy_from_nonoverlapping(address as *const u8, size as usize)
                };
                copy
            }
        };
        writable.keep_from_children()?;
        let flags = READ_ONLY | KFD_IOC_ALLOC_MEM_FLAGS_USERPTR | caching.flags();
        // SAFETY: the caller answers for the address, and the buffer takes the pages over.
        let (buffer, _) =
            unsafe { Self::allocate(owner, address, size, flags, writable.address()) }?;
        buffer.owning(writable).mapped_on_owner()
    }
}
