//! Waiting until a new render node's page tables have been written.
//!
//! Opening a render node queues SDMA jobs that clear its first page tables. With a large BAR,
//! `AMDKFD_IOC_ACQUIRE_VM` then switches to writing the tables with the CPU. Linux 6.12 waits for
//! the jobs first. Linux 7.2 does not: their fences have `DMA_RESV_USAGE_BOOKKEEP`, which
//! `amdgpu_sync_resv` now skips. A late job then wipes the entries of the kernel's trap handler,
//! and the first wave that needs it faults.

use std::os::fd::AsFd;

use crate::error::Result;
use crate::ioctl;
use crate::mapping::{LARGE_PAGE, PAGE};
use crate::render::RenderNode;
use crate::uapi::*;

/// `drm_amdgpu_gem_va` as in Linux 7.2. Older kernels ignore the fields that they do not know.
#[repr(C)]
#[derive(Default)]
struct GemVaWithFence {
    start: drm_amdgpu_gem_va,
    vm_timeline_point: u64,
    vm_timeline_syncobj_out: u32,
    num_syncobj_handles: u32,
    input_fence_syncobj_handles: u64,
}

const _: () = assert!(size_of::<GemVaWithFence>() == 64);

/// Waits for the jobs, on a render node that has no mappings yet. The race is usually won without
/// this, so a failure is only logged.
pub(crate) fn wait_for_initial_writes(render: &RenderNode) {
    // Closing any descriptor of the file runs `amdgpu_flush`. Where that waits for the fences, as
    // in Linux 6.12, it is enough. In Linux 7.2 it waits only until the jobs have been scheduled.
    drop(render.file.as_fd().try_clone_to_owned());
    if let Err(error) = wait_for_last_update(render) {
        log::info!("cannot wait for the GPU's first page tables: {error}");
    }
}

/// Clears a range that is empty, for the fence that `DRM_IOCTL_AMDGPU_GEM_VA` returns.
///
/// The ioctl also links the new tables into their directories (`amdgpu_vm_update_pdes`). That job
/// runs after the earlier ones, on the same scheduler entity, and the fence is its.
fn wait_for_last_update(render: &RenderNode) -> Result<()> {
    let file = &render.file;
    let handle = file
        .call(DRM_IOCTL_SYNCOBJ_CREATE, Default::default())?
        .handle;
    let clear = GemVaWithFence {
        start: drm_amdgpu_gem_va {
            operation: AMDGPU_VA_OP_CLEAR,
            // Any address will do that is above `AMDGPU_VA_RESERVED_BOTTOM`.
            va_address: LARGE_PAGE,
            map_size: PAGE,
            ..Default::default()
        },
        vm_timeline_syncobj_out: handle,
        ..Default::default()
    };
    // Without WAIT_FOR_SUBMIT, this fails at once if an older kernel has given no fence. Otherwise
    // the scheduler's own timeout bounds it.
    let point = 0u64;
    let wait = drm_syncobj_timeline_wait {
        handles: &raw const handle as u64,
        points: &raw const point as u64,
        timeout_nsec: i64::MAX,
        count_handles: 1,
        ..Default::default()
    };
    // SAFETY: the first call maps nothing. The second reads `handle` and `point` while it lasts.
    let outcome = unsafe {
        file.call_with_addresses(DRM_IOCTL_AMDGPU_GEM_VA.extended(), clear)
            .and_then(|_| file.call_with_addresses(DRM_IOCTL_SYNCOBJ_TIMELINE_WAIT, wait))
    };
    ioctl::release(|| {
        file.call(
            DRM_IOCTL_SYNCOBJ_DESTROY,
            drm_syncobj_destroy { handle, pad: 0 },
        )
    });
    outcome.map(drop)
}
