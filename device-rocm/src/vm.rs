//! The process's address space on one GPU.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;

use crate::topology::Node;
use crate::uapi::*;
use crate::{Error, Kfd, Mapping, RenderNode, Result};

/// An acquired GPU. It cannot be given back: the kernel keeps it until the process ends.
pub struct Vm {
    pub(crate) kfd: &'static Kfd,
    node: Node,
    /// The file whose page tables KFD took over.
    pub(crate) render: RenderNode,
    /// A second file, for GEM handles. On Linux 6.1, closing a handle on the acquired file would
    /// remove KFD's mapping of the same buffer.
    gem: OnceLock<RenderNode>,
    pub(crate) doorbells: OnceLock<Mapping>,
    apertures: kfd_process_device_apertures,
}

impl Vm {
    pub(crate) fn acquire(kfd: &'static Kfd, node: Node) -> Result<Self> {
        let gpu_id = node.gpu_id;
        let apertures = kfd.apertures(gpu_id)?;
        let render = RenderNode::open(&node)?;
        // Checking an export needs the second file, when the process may have no descriptor left.
        let gem = if kfd.exports_dmabuf() { RenderNode::open(&node)?.into() } else { OnceLock::new() };
        // Last, because it cannot be undone or repeated with another file.
        let drm_fd = render.file.as_fd().as_raw_fd() as u32;
        kfd.file.call(AMDKFD_IOC_ACQUIRE_VM, kfd_ioctl_acquire_vm_args { drm_fd, gpu_id })?;
        Ok(Self { kfd, node, render, gem, doorbells: OnceLock::new(), apertures })
    }

    /// Must come before any queue: on gfx10 and later nothing else sets the LDS and scratch apertures,
    /// or turns on unaligned access.
    pub fn set_memory_policy(&self) -> Result<()> {
        let policy = kfd_ioctl_set_memory_policy_args {
            gpu_id: self.node.gpu_id,
            default_policy: KFD_IOC_CACHE_POLICY_NONCOHERENT,
            alternate_policy: KFD_IOC_CACHE_POLICY_COHERENT,
            ..Default::default()
        };
        self.kfd.file.call(AMDKFD_IOC_SET_MEMORY_POLICY, policy).map(drop)
    }

    /// The GPU's description.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The connection that it belongs to.
    pub fn kfd(&self) -> &'static Kfd {
        self.kfd
    }

    /// The flat addresses at which LDS and scratch begin.
    pub fn lds_and_scratch_bases(&self) -> (u64, u64) {
        (self.apertures.lds_base, self.apertures.scratch_base)
    }

    /// A render node for GEM buffers and syncobjs.
    pub fn gem_file(&self) -> Result<&RenderNode> {
        if let Some(file) = self.gem.get() {
            return Ok(file);
        }
        let file = RenderNode::open(&self.node)?;
        Ok(self.gem.get_or_init(|| file))
    }

    /// Chains a trap handler at `code` to the kernel's own, which passes it `data`.
    pub fn set_trap_handler(&self, code: u64, data: u64) -> Result<()> {
        let request = kfd_ioctl_set_trap_handler_args {
            tba_addr: code,
            tma_addr: data,
            gpu_id: self.node.gpu_id,
            pad: 0,
        };
        self.kfd.file.call(AMDKFD_IOC_SET_TRAP_HANDLER, request).map(drop)
    }

    /// The GPU's clock, which stamps its signals.
    pub fn clock(&self) -> Result<u64> {
        let request = kfd_ioctl_get_clock_counters_args { gpu_id: self.node.gpu_id, ..Default::default() };
        Ok(self.kfd.file.call(AMDKFD_IOC_GET_CLOCK_COUNTERS, request)?.gpu_clock_counter)
    }

    /// The bytes of VRAM that an allocation could still get, counting every process. KFD's own figure
    /// misses GEM buffers and the driver's misses KFD's reserve, so the lower one holds.
    pub fn free_vram(&self) -> Result<u64> {
        let request = kfd_ioctl_get_available_memory_args { gpu_id: self.node.gpu_id, ..Default::default() };
        let for_kfd = self.kfd.file.call(AMDKFD_IOC_AVAILABLE_MEMORY, request)?.available;
        let heap = self.render.vram_heap()?;
        // On an APU, newer kernels give KFD system memory as its VRAM (`amdgpu_amdkfd_get_local_mem_info`).
        let is_system_memory = self.node.vram.size > heap.total;
        Ok(if is_system_memory { for_kfd } else { for_kfd.min(heap.free) })
    }

    /// Fails if `size` bytes of VRAM are not free, on a kernel where device memory comes from GEM.
    ///
    /// GEM would fall back to system memory in silence. KFD does not count GEM's buffers, so it would
    /// evict them, and their process would evict ours in turn.
    pub(crate) fn check_room_beside_gem(&self, size: u64) -> Result<()> {
        if self.kfd.exports_dmabuf() {
            return Ok(());
        }
        let free = self.render.vram_heap()?.free;
        if size > free {
            return Err(Error::VramExhausted { wanted: size, free });
        }
        Ok(())
    }
}
