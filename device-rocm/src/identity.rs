//! Checks that KFD has exported or imported the buffer that it was asked for.
//!
//! Since Linux 6.8 (commits 1819200166ce and 0188006d7c79; unchanged in 6.12 and 7.2), KFD finds
//! buffers by GEM handle in one DRM file per GPU that all processes share, `adev->kfd.client.file`.
//! An import gets the handle that the buffer already has there, with no reference count, and every
//! FREE_MEMORY_OF_GPU deletes its handle. So the second free of a shared buffer deletes a handle
//! that may by then be an unrelated buffer's, in any process, and a third buffer may get it next.
//!
//! | In `amdgpu_amdkfd_gpuvm.c` | Looks a handle up | Wrong result |
//! |---|---|---|
//! | `kfd_mem_export_dmabuf` | At an allocation's first export, whose result it keeps | Another buffer, ENOENT, or EPERM if that is a userptr |
//! | `kfd_mem_attach_dmabuf` | The same, when a second GPU maps GTT behind an IOMMU, or VRAM over PCIe | That GPU maps another buffer |
//! | `amdgpu_amdkfd_gpuvm_import_dmabuf_fd` | Just after it has got the handle | Another buffer, or EINVAL |
//!
//! Userptr buffers are attached without a dma-buf, and Linux 6.1 has no such table. The interface
//! version does not tell 6.8 from 6.7, so every kernel that has EXPORT_DMABUF is checked.
//!
//! KFD keeps a wrong result as long as the allocation lives, so the only cure is to free it and
//! start again. That is why buffers are checked when they are made, before they hold anything.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::uapi::*;
use crate::vm::Vm;

/// A few attempts in a hundred fail on a busy machine. With their pauses these take about two
/// seconds.
const ATTEMPTS: u32 = 32;
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Repeats `attempt` while its error may be that of a stale handle.
///
/// `drm_gem_handle_delete` removes a handle from two tables, one after the other, and every import
/// of that buffer fails in between. The pauses let a process that was preempted there finish.
pub(crate) fn with_retries<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut pause = FIRST_PAUSE;
    for _ in 1..ATTEMPTS {
        match attempt() {
            Err(error) if may_be_stale(&error) => log::debug!("{error}; starting again"),
            outcome => return outcome,
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    attempt()
}

fn may_be_stale(error: &Error) -> bool {
    match error {
        Error::Call {
            call: "AMDKFD_IOC_IMPORT_DMABUF",
            ..
        } => error.errno() == Some(libc::EINVAL),
        other => matches!(other, Error::StaleHandle),
    }
}

/// Exports a KFD allocation, and fails unless that yields the buffer at `mmap_offset`. No two live
/// buffers of a GPU have the same offset.
pub(crate) fn check_export(owner: &Vm, handle: u64, mmap_offset: u64) -> Result<()> {
    let exported_offset = owner.kfd.spare_descriptor.lend_to(|| {
        let dmabuf = owner.kfd.export(handle)?;
        owner.gem_file()?.import(dmabuf.as_fd())?.mmap_offset()
    });
    match exported_offset {
        Ok(offset) if offset == mmap_offset => Ok(()),
        Ok(_) => Err(Error::StaleHandle),
        // GEM_MMAP gives EPERM too, for a graphics driver's buffer that the CPU may not map.
        Err(error) if matches!(error.errno(), Some(libc::ENOENT | libc::EPERM)) => {
            Err(Error::StaleHandle)
        }
        Err(error) => Err(error),
    }
}

/// `AMDKFD_IOC_IMPORT_DMABUF`, repeated until it yields the right buffer. Returns the import's
/// handle.
///
/// # Safety
///
/// If a GPU comes to map the import, the addresses from `address` on must be the caller's
/// meanwhile.
pub(crate) unsafe fn import(owner: &Vm, dmabuf: BorrowedFd<'_>, address: u64) -> Result<u64> {
    let request = kfd_ioctl_import_dmabuf_args {
        va_addr: address,
        handle: 0,
        gpu_id: owner.node().gpu_id,
        dmabuf_fd: dmabuf.as_raw_fd() as u32,
    };
    let import_once = || {
        // SAFETY: the caller's promise.
        let answer = unsafe {
            owner
                .kfd
                .file
                .call_with_addresses(AMDKFD_IOC_IMPORT_DMABUF, request)
        }?;
        Ok(answer.handle)
    };
    if !owner.kfd.exports_dmabuf() {
        return import_once();
    }
    with_retries(|| {
        let handle = import_once()?;
        if let Err(error) = check_import(owner, handle, dmabuf) {
            owner.kfd.free(handle);
            return Err(error);
        }
        Ok(handle)
    })
}

/// Fails unless an import is of `wanted`. Exporting an import yields the dma-buf that KFD took,
/// with no look at the shared table.
fn check_import(owner: &Vm, handle: u64, wanted: BorrowedFd<'_>) -> Result<()> {
    let imported = owner
        .kfd
        .spare_descriptor
        .lend_to(|| inode(owner.kfd.export(handle)?.as_fd()))?;
    if imported == inode(wanted)? {
        Ok(())
    } else {
        Err(Error::StaleHandle)
    }
}

/// No two live dma-bufs have the same inode.
pub fn inode(dmabuf: BorrowedFd<'_>) -> Result<u64> {
    let mut status = std::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the call fills the structure if it succeeds.
    unsafe {
        if libc::fstat(dmabuf.as_raw_fd(), status.as_mut_ptr()) != 0 {
            return Err(Error::last("fstat"));
        }
        Ok(status.assume_init().st_ino)
    }
}
