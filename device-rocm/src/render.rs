//! A render node: facts about the chip, and GEM buffers.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use parking_lot::Mutex;

use crate::error::Result;
use crate::ioctl::{self, DeviceFile};
use crate::topology::{Node, Vram};
use crate::uapi::*;

/// An open `/dev/dri/renderD*`.
pub struct RenderNode {
    pub(crate) file: DeviceFile,
    /// How many [`ImportedHandle`]s use each handle. The lock is held across the ioctls that open
    /// and close one, so that an import cannot get a handle that is about to be closed.
    handle_users: Mutex<HashMap<u32, usize>>,
}

/// What only the render node knows about a GPU.
#[derive(Clone, Copy, Debug)]
pub struct ChipInfo {
    /// The PCI revision, which tells models of one chip apart.
    pub pci_revision: u32,
    /// The rate of the clock behind timestamps.
    pub counter_khz: u32,
    /// Its `AMDGPU_FAMILY`.
    pub family: u32,
}

/// The bytes of VRAM as the graphics driver counts them. On an APU that is the firmware's
/// carve-out.
pub(crate) struct VramHeap {
    pub total: u64,
    pub free: u64,
}

impl RenderNode {
    /// Opens the GPU's render node. This commits the process to nothing.
    pub fn open(node: &Node) -> Result<Self> {
        Ok(Self {
            file: DeviceFile::open(&node.render_path())?,
            handle_users: Mutex::default(),
        })
    }

    /// `DRM_IOCTL_AMDGPU_INFO`. `T` is one of the layouts in `uapi`, which are valid for any bytes.
    fn info<T: Default>(&self, query: u32) -> Result<T> {
        let mut answer = T::default();
        let return_pointer = &raw mut answer as u64;
        let request = drm_amdgpu_info {
            return_pointer,
            return_size: size_of::<T>() as u32,
            query,
            ..Default::default()
        };
        // SAFETY: the kernel writes at most `return_size` bytes to `answer`, during the call.
        unsafe {
            self.file
                .call_with_addresses(DRM_IOCTL_AMDGPU_INFO, request)
        }?;
        Ok(answer)
    }

    /// `AMDGPU_INFO_DEV_INFO`: the chip's revision and clock.
    pub fn chip_info(&self) -> Result<ChipInfo> {
        let info: drm_amdgpu_info_device = self.info(AMDGPU_INFO_DEV_INFO)?;
        Ok(ChipInfo {
            pci_revision: info.pci_rev,
            counter_khz: info.gpu_counter_freq,
            family: info.family,
        })
    }

    /// `AMDGPU_INFO_MEMORY`.
    pub(crate) fn vram_heap(&self) -> Result<VramHeap> {
        let [vram, ..]: [drm_amdgpu_heap_info; 3] = self.info(AMDGPU_INFO_MEMORY)?;
        let free = vram.usable_heap_size.saturating_sub(vram.heap_usage);
        Ok(VramHeap {
            total: vram.total_heap_size,
            free,
        })
    }

    /// `DRM_IOCTL_PRIME_FD_TO_HANDLE`: this file's GEM handle for a dma-buf.
    pub(crate) fn import(&self, dmabuf: BorrowedFd<'_>) -> Result<ImportedHandle<'_>> {
        let mut users = self.handle_users.lock();
        let request = drm_prime_handle {
            fd: dmabuf.as_raw_fd(),
            ..Default::default()
        };
        let number = self
            .file
            .call(DRM_IOCTL_PRIME_FD_TO_HANDLE, request)?
            .handle;
        *users.entry(number).or_default() += 1;
        Ok(ImportedHandle {
            render: self,
            number,
        })
    }

    /// `DRM_IOCTL_AMDGPU_GEM_MMAP`: the offset at which `mmap` of this file finds a buffer.
    fn mmap_offset(&self, handle: u32) -> Result<u64> {
        // The request has the handle where the answer has the offset.
        let request = drm_amdgpu_gem_mmap_out {
            addr_ptr: handle.into(),
        };
        Ok(self.file.call(DRM_IOCTL_AMDGPU_GEM_MMAP, request)?.addr_ptr)
    }

    /// `DRM_IOCTL_GEM_CLOSE`.
    fn close(&self, handle: u32) {
        ioctl::release(|| {
            self.file
                .call(DRM_IOCTL_GEM_CLOSE, drm_gem_close { handle, pad: 0 })
        });
    }
}

/// A GEM handle for a dma-buf. The kernel gives every import of one buffer the same number, and
/// does not count them.
pub(crate) struct ImportedHandle<'a> {
    render: &'a RenderNode,
    pub number: u32,
}

impl ImportedHandle<'_> {
    pub fn mmap_offset(&self) -> Result<u64> {
        self.render.mmap_offset(self.number)
    }
}

impl Drop for ImportedHandle<'_> {
    fn drop(&mut self) {
        let mut users = self.render.handle_users.lock();
        match users.get_mut(&self.number) {
            Some(count) if *count > 1 => *count -= 1,
            _ => {
                users.remove(&self.number);
                self.render.close(self.number);
            }
        }
    }
}

/// Tells whether a GPU has been reset since it was made, with no need of KFD.
pub struct ResetDetector {
    /// Closing this file frees the context.
    render: RenderNode,
    ctx_id: u32,
}

impl ResetDetector {
    /// `AMDGPU_CTX_OP_ALLOC_CTX`: makes a graphics context, in which the kernel notes its count of
    /// resets.
    pub fn new(node: &Node) -> Result<Self> {
        let render = RenderNode::open(node)?;
        let request = drm_amdgpu_ctx_in {
            op: AMDGPU_CTX_OP_ALLOC_CTX,
            ..Default::default()
        };
        // The answer has the id where the request has `op`.
        let ctx_id = render.file.call(DRM_IOCTL_AMDGPU_CTX, request)?.op;
        Ok(Self { render, ctx_id })
    }

    /// `AMDGPU_CTX_OP_QUERY_STATE2`: whether the count has changed.
    pub fn saw_reset(&self) -> Result<bool> {
        let request = drm_amdgpu_ctx_in {
            op: AMDGPU_CTX_OP_QUERY_STATE2,
            ctx_id: self.ctx_id,
            ..Default::default()
        };
        // The answer has the flags where the request has `op`.
        let flags = self.render.file.call(DRM_IOCTL_AMDGPU_CTX, request)?.op;
        Ok(flags & AMDGPU_CTX_QUERY2_FLAGS_RESET != 0)
    }
}

/// A handle to a VRAM buffer on a render node.
pub(crate) struct GemBuffer {
    pub render: &'static RenderNode,
    handle: u32,
}

impl GemBuffer {
    /// `DRM_IOCTL_AMDGPU_GEM_CREATE`. The CPU can map the buffer if the GPU has a large BAR.
    pub fn create(
        render: &'static RenderNode,
        vram: &Vram,
        size: u64,
        alignment: u64,
    ) -> Result<Self> {
        let access = if vram.large_bar {
            AMDGPU_GEM_CREATE_CPU_ACCESS_REQUIRED
        } else {
            AMDGPU_GEM_CREATE_NO_CPU_ACCESS
        };
        // Linux 6.1 hands over another process's data unless it is asked to clear.
        let domain_flags = access | AMDGPU_GEM_CREATE_VRAM_CLEARED;
        let request = drm_amdgpu_gem_create_in {
            bo_size: size,
            alignment,
            domains: AMDGPU_GEM_DOMAIN_VRAM,
            domain_flags,
        };
        // The answer has the handle where the request has the size.
        let handle = render
            .file
            .call(DRM_IOCTL_AMDGPU_GEM_CREATE, request)?
            .bo_size as u32;
        Ok(Self { render, handle })
    }

    /// `DRM_IOCTL_PRIME_HANDLE_TO_FD`.
    pub fn export(&self) -> Result<OwnedFd> {
        let request = drm_prime_handle {
            handle: self.handle,
            flags: (libc::O_CLOEXEC | libc::O_RDWR) as u32,
            fd: -1,
        };
        let fd = self
            .render
            .file
            .call(DRM_IOCTL_PRIME_HANDLE_TO_FD, request)?
            .fd;
        // SAFETY: the kernel has just made this descriptor for us.
        Ok(unsafe { OwnedFd::from_raw_fd(fd) })
    }

    pub fn mmap_offset(&self) -> Result<u64> {
        self.render.mmap_offset(self.handle)
    }
}

impl Drop for GemBuffer {
    fn drop(&mut self) {
        self.render.close(self.handle);
    }
}
