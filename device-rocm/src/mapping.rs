//! Ranges of the process's address space. A GPU address is the CPU address of such a range.

use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::error::{Error, Result};
use crate::{fork, process_maps};

/// The size of a page, for the CPU and the GPU.
pub const PAGE: u64 = 4096;
/// Buffers of this size and more are aligned to it, so that the GPU maps them with large pages.
pub const LARGE_PAGE: u64 = 2 << 20;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const RESERVED: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

static KEEPS_MARGINS: AtomicBool = AtomicBool::new(false);

/// Keeps the guard pages around every later [`Mapping`], even one of a file. An overrun by the CPU
/// then always faults, and neighbouring ranges that are never reused merge into one VMA.
pub fn keep_all_margins() {
    KEEPS_MARGINS.store(true, Relaxed);
}

/// An address range that is unmapped on drop. No other `Mapping` takes the page after it, so that
/// an overrun on a GPU faults.
///
/// Its *margins*, the guard pages on both sides, stay reserved unless it maps a file. A process has
/// many mappings of files, and margins would double the VMAs that they take, of the 65,530 that
/// `vm.max_map_count` often allows.
pub struct Mapping {
    address: u64,
    size: u64,
    /// The range with its margins.
    reserved_at: u64,
    reserved_size: u64,
}

impl Mapping {
    /// Reserves `size` bytes, rounded up to pages, that the CPU cannot touch.
    pub fn reserve(size: u64, alignment: u64) -> Result<Self> {
        let too_large = || Error::errno_of("mmap", libc::ENOMEM);
        let size = size.checked_next_multiple_of(PAGE).ok_or_else(too_large)?;
        let alignment = alignment.max(PAGE);
        // At least a page on each side, since the range below may have given up its margins.
        let margins = alignment.checked_add(PAGE).ok_or_else(too_large)?;
        let reserved_size = size.checked_add(margins).ok_or_else(too_large)?;
        // SAFETY: without MAP_FIXED, nothing is replaced.
        let reserved_at = unsafe { mmap(0, reserved_size, libc::PROT_NONE, RESERVED, -1, 0) }?;
        Ok(Self {
            address: (reserved_at + PAGE).next_multiple_of(alignment),
            size,
            reserved_at,
            reserved_size,
        })
    }

    /// Reserves exactly these whole pages, with no guard after them, if they are free.
    pub fn reserve_at(address: u64, size: u64) -> Result<Self> {
        // SAFETY: MAP_FIXED_NOREPLACE fails rather than replace anything.
        unsafe {
            mmap(
                address,
                size,
                libc::PROT_NONE,
                RESERVED | libc::MAP_FIXED_NOREPLACE,
                -1,
                0,
            )
        }?;
        Ok(Self {
            address,
            size,
            reserved_at: address,
            reserved_size: size,
        })
    }

    /// Maps zeroed private memory.
    pub fn anonymous(size: u64, alignment: u64) -> Result<Self> {
        let mapping = Self::reserve(size, alignment)?;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the range has just been reserved.
        unsafe { mmap(mapping.address, mapping.size, READ_WRITE, flags, -1, 0) }?;
        Ok(mapping)
    }

    /// Maps zeroed memory that forked children share.
    pub(crate) fn anonymous_shared(size: u64, alignment: u64) -> Result<Self> {
        let mapping = Self::reserve(size, alignment)?;
        let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        // SAFETY: the range has just been reserved.
        unsafe { mmap(mapping.address, mapping.size, READ_WRITE, flags, -1, 0) }?;
        Ok(mapping)
    }

    /// Maps part of a file, shared.
    pub fn shared(file: BorrowedFd<'_>, offset: u64, size: u64) -> Result<Self> {
        let mut mapping = Self::reserve(size, PAGE)?;
        mapping.back_with(file, offset)?;
        Ok(mapping)
    }

    /// Maps the pages of a shared mapping a second time, writable. Fails with EACCES if their file
    /// was opened for reading only.
    pub(crate) fn writable_view_of(address: u64, size: u64) -> Result<Self> {
        let view = Self::reserve(size, PAGE)?;
        let place = view.address as *mut libc::c_void;
        let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
        // SAFETY: an old size of 0 leaves the original as it is, and the new place is ours.
        if unsafe { libc::mremap(address as *mut _, 0, size as usize, flags, place) }
            == libc::MAP_FAILED
        {
            return Err(failure_of("mremap"));
        }
        // SAFETY: the range is ours.
        if unsafe { libc::mprotect(place, size as usize, READ_WRITE) } != 0 {
            return Err(failure_of("mprotect"));
        }
        Ok(view)
    }

    /// Maps a file over the range, and gives up the margins.
    pub(crate) fn back_with(&mut self, file: BorrowedFd<'_>, offset: u64) -> Result<()> {
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        // SAFETY: the range is ours.
        unsafe {
            mmap(
                self.address,
                self.size,
                READ_WRITE,
                flags,
                file.as_raw_fd(),
                offset,
            )
        }?;
        self.keep_from_children()?;
        if !KEEPS_MARGINS.load(Relaxed) {
            self.release_margins();
        }
        Ok(())
    }

    /// A margin that cannot be unmapped now stays reserved until the mapping is dropped.
    fn release_margins(&mut self) {
        let end = self.address + self.size;
        let reserved_end = self.reserved_at + self.reserved_size;
        // SAFETY: the margin is ours, and holds nothing.
        if end < reserved_end && unsafe { munmap(end, reserved_end - end) } {
            self.reserved_size = end - self.reserved_at;
        }
        let before = self.address - self.reserved_at;
        // SAFETY: the margin is ours, and holds nothing.
        if before != 0 && unsafe { munmap(self.reserved_at, before) } {
            self.reserved_at = self.address;
            self.reserved_size -= before;
        }
    }

    /// Keeps the pages from children. Copy-on-write of pages that a GPU maps would stop its queues.
    pub(crate) fn keep_from_children(&self) -> Result<()> {
        self.advise(libc::MADV_DONTFORK)
    }

    /// Frees the pages of a shared file behind this range; it then reads as zeros in every process.
    pub fn discard_shared_pages(&self) -> Result<()> {
        self.advise(libc::MADV_REMOVE)
    }

    /// Asks for transparent huge pages. A kernel without them refuses, which does no harm.
    pub(crate) fn prefer_huge_pages(&self) {
        self.advise(libc::MADV_HUGEPAGE).ok();
    }

    fn advise(&self, advice: i32) -> Result<()> {
        // SAFETY: the range is ours, and no advice used here unmaps it.
        match unsafe { libc::madvise(self.address as *mut _, self.size as usize, advice) } {
            0 => Ok(()),
            _ => Err(Error::last("madvise")),
        }
    }

    /// Releases the memory but keeps the addresses from ever being used again.
    pub(crate) fn retire(self) {
        if self.clear().is_ok() {
            std::mem::forget(self);
        }
    }

    /// Replaces the pages with a bare reservation.
    fn clear(&self) -> Result<()> {
        // A child never had the pages, and may have put something else in their place.
        if fork::is_child() {
            return Ok(());
        }
        // SAFETY: the range is ours.
        unsafe {
            mmap(
                self.address,
                self.size,
                libc::PROT_NONE,
                RESERVED | libc::MAP_FIXED,
                -1,
                0,
            )
        }
        .map(drop)
    }

    /// The first byte.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The length, in whole pages.
    pub fn size(&self) -> u64 {
        self.size
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // A child never had the pages, and may have put something else in their place.
        if !fork::is_child() {
            // SAFETY: the range is ours, and this type lends out no reference into it.
            unsafe { munmap(self.reserved_at, self.reserved_size) };
        }
    }
}

/// A dma-buf that the CPU can touch at addresses that the caller has reserved, until this is
/// dropped.
pub struct Overlay(ManuallyDrop<Mapping>);

static OVERLAYS: AtomicUsize = AtomicUsize::new(0);

impl Overlay {
    /// Maps the start of a dma-buf over `reserved`.
    ///
    /// # Safety
    ///
    /// `reserved` must be in the caller's reservations, and stay so while this exists.
    pub unsafe fn new(reserved: Range<u64>, dmabuf: BorrowedFd<'_>) -> Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Self::of_file(reserved, dmabuf, 0) }
    }

    /// Like [`new`](Self::new), for the part of any file that starts at `offset`.
    ///
    /// # Safety
    ///
    /// As for [`new`](Self::new).
    pub(crate) unsafe fn of_file(
        reserved: Range<u64>,
        file: BorrowedFd<'_>,
        offset: u64,
    ) -> Result<Self> {
        OVERLAYS.fetch_add(1, Relaxed);
        let address = reserved.start;
        let size = reserved.end - address;
        let mut overlay = Self(ManuallyDrop::new(Mapping {
            address,
            size,
            reserved_at: address,
            reserved_size: size,
        }));
        overlay.0.back_with(file, offset)?;
        Ok(overlay)
    }

    /// How many overlays the process has.
    pub(crate) fn count() -> usize {
        OVERLAYS.load(Relaxed)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        OVERLAYS.fetch_sub(1, Relaxed);
        self.0.clear().ok();
    }
}

pub(crate) fn alignment_for(size: u64) -> u64 {
    if size >= LARGE_PAGE { LARGE_PAGE } else { PAGE }
}

/// Addresses for a buffer of `size` bytes, aligned so that the GPU can use large pages.
pub fn reserve(size: u64) -> Result<Mapping> {
    Mapping::reserve(size, alignment_for(size))
}

/// # Safety
///
/// With MAP_FIXED, the range must be the caller's to replace.
unsafe fn mmap(
    address: u64,
    size: u64,
    protection: i32,
    flags: i32,
    fd: i32,
    offset: u64,
) -> Result<u64> {
    // SAFETY: the caller's promise.
    match unsafe {
        libc::mmap(
            address as *mut _,
            size as usize,
            protection,
            flags,
            fd,
            offset as i64,
        )
    } {
        libc::MAP_FAILED => Err(failure_of("mmap")),
        mapped => Ok(mapped as u64),
    }
}

/// Returns whether it worked.
///
/// # Safety
///
/// The range must be the caller's, and nothing may use it afterwards.
unsafe fn munmap(address: u64, size: u64) -> bool {
    // SAFETY: the caller's promise.
    unsafe { libc::munmap(address as *mut _, size as usize) == 0 }
}

/// The error of a call that makes or splits a mapping. ENOMEM has more causes than a lack of
/// memory.
fn failure_of(call: &'static str) -> Error {
    let error = Error::last(call);
    if error.errno() == Some(libc::ENOMEM)
        && let Some(limit) = process_maps::reached_mapping_limit()
    {
        return Error::TooManyMappings { call, limit };
    }
    error
}

/// What the CPU or a GPU does with a range.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Read it.
    Read,
    /// Read and write it.
    Write,
}

/// Whether the CPU can use a range of ordinary memory without a fault. This pages the range in.
pub fn is_accessible(address: u64, size: u64, access: Access) -> bool {
    let start = address & !(PAGE - 1);
    let Some(end) = address.checked_add(size) else {
        return false;
    };
    let advice = if access == Access::Read {
        libc::MADV_POPULATE_READ
    } else {
        libc::MADV_POPULATE_WRITE
    };
    // SAFETY: populating changes no byte, and the kernel checks the range.
    unsafe { libc::madvise(start as *mut _, (end - start) as usize, advice) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_is_aligned_and_ends_at_a_page_that_faults() {
        let mapping = Mapping::anonymous(5000, 1 << 21).unwrap();
        assert_eq!((mapping.address() % (1 << 21), mapping.size()), (0, 8192));
        assert!(is_accessible(mapping.address() + 1, 8191, Access::Write));
        assert!(!is_accessible(mapping.address() + 1, 8192, Access::Read));
    }

    #[test]
    fn absurd_sizes_are_exhaustion() {
        for size in [1 << 60, u64::MAX - PAGE, u64::MAX] {
            assert!(Mapping::reserve(size, PAGE).is_err_and(|error| error.is_exhaustion()));
        }
        assert!(!is_accessible(u64::MAX - 8, 64, Access::Read));
    }
}
