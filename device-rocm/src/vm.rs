//! The process's address space on one GPU.

use std::os::fd::{AsFd, AsRawFd};
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::kfd::Kfd;
use crate::mapping::Mapping;
use crate::page_tables;
use crate::render::RenderNode;
use crate::topology::Node;
use crate::uapi::*;

static ACQUIRED: Mutex<Vec<&'static Vm>> = Mutex::new(Vec::new());

/// An acquired GPU. It cannot be given back: the kernel keeps it until the process ends.
pub struct Vm {
    pub(crate) kfd: &'static Kfd,
    node: Node,
    /// The file whose page tables KFD took over.
    pub(crate) render: RenderNode,
    /// A second file, for GEM handles. On Linux 6.1, closing a handle on the acquired file would
    /// remove KFD's mapping of the same buffer.
    gem: OnceLock<RenderNode>,
    /// The doorbells of all the process's queues on this GPU, mapped with the first queue.
    pub(crate) doorbells: OnceLock<Mapping>,
    apertures: kfd_process_device_apertures,
}

impl Vm {
    /// The process's address space on a GPU. The first call makes `AMDKFD_IOC_ACQUIRE_VM`.
    pub fn acquire(kfd: &'static Kfd, node: &Node) -> Result<&'static Self> {
        let gpu_id = node.gpu_id;
        let mut acquired = ACQUIRED.lock();
        if let Some(vm) = acquired.iter().find(|vm| vm.node.gpu_id == gpu_id) {
            return Ok(vm);
        }
        let apertures = kfd.apertures(gpu_id)?;
        let render = RenderNode::open(node)?;
        if !kfd.acquire_waits_for_page_tables() {
            page_tables::wait_for_initial_writes(&render);
        }
        // Checking an export needs the second file, by when the process may have no descriptor
        // left.
        let gem = if kfd.exports_dmabuf() {
            RenderNode::open(node)?.into()
        } else {
            OnceLock::new()
        };
        // This comes last, because it cannot be undone or repeated with another file.
        let drm_fd = render.file.as_fd().as_raw_fd() as u32;
        let request = kfd_ioctl_acquire_vm_args { drm_fd, gpu_id };
        match kfd.file.call(AMDKFD_IOC_ACQUIRE_VM, request) {
            Err(error) if error.errno() == Some(libc::EBUSY) => {
                return Err(Error::TakenByAnotherRuntime);
            }
            outcome => outcome?,
        };
        let vm = Self {
            kfd,
            node: node.clone(),
            render,
            gem,
            doorbells: OnceLock::new(),
            apertures,
        };
        let vm = Box::leak(Box::new(vm));
        acquired.push(vm);
        Ok(vm)
    }

    /// How many GPUs the process has acquired.
    pub(crate) fn count() -> usize {
        ACQUIRED.lock().len()
    }

    /// Has the kernel report errors in the process's queues, if it can, by
    /// `AMDKFD_IOC_RUNTIME_ENABLE`. It must come before any queue.
    ///
    /// `nodes` are all the GPUs of the topology. `runtime_enable` in `kfd_chardev.c` sends a
    /// command to the MES firmware of each, used or not, and waits seconds for one that runtime
    /// power management has suspended. Binding the process to a GPU keeps it awake, and setting
    /// its memory policy binds it.
    pub fn enable_queue_errors(kfd: &'static Kfd, nodes: &[Node]) -> Result<()> {
        if !kfd.has_runtime_enable() {
            return Ok(());
        }
        for node in nodes.iter().filter(|node| node.has_mes()) {
            let is_in_use = ACQUIRED
                .lock()
                .iter()
                .any(|vm| vm.node.gpu_id == node.gpu_id);
            if !is_in_use {
                Self::acquire(kfd, node)?.set_memory_policy()?;
            }
        }
        kfd.runtime_enable()
    }

    /// `AMDKFD_IOC_SET_MEMORY_POLICY`. It must come before any queue: on gfx10 and later nothing
    /// else sets the LDS and scratch apertures, or turns on unaligned access.
    pub fn set_memory_policy(&self) -> Result<()> {
        let policy = kfd_ioctl_set_memory_policy_args {
            gpu_id: self.node.gpu_id,
            default_policy: KFD_IOC_CACHE_POLICY_NONCOHERENT,
            alternate_policy: KFD_IOC_CACHE_POLICY_COHERENT,
            ..Default::default()
        };
        self.kfd
            .file
            .call(AMDKFD_IOC_SET_MEMORY_POLICY, policy)
            .map(drop)
    }

    /// The GPU's description.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// The connection that it belongs to.
    pub fn kfd(&self) -> &'static Kfd {
        self.kfd
    }

    /// The flat address at which LDS begins.
    pub fn lds_base(&self) -> u64 {
        self.apertures.lds_base
    }

    /// The flat address at which scratch begins.
    pub fn scratch_base(&self) -> u64 {
        self.apertures.scratch_base
    }

    /// A render node for GEM buffers and syncobjs.
    pub fn gem_file(&self) -> Result<&RenderNode> {
        if let Some(file) = self.gem.get() {
            return Ok(file);
        }
        let file = RenderNode::open(&self.node)?;
        Ok(self.gem.get_or_init(|| file))
    }

    /// `AMDKFD_IOC_SET_TRAP_HANDLER`: the kernel's own handler jumps to `code`, and passes `data`.
    ///
    /// # Safety
    ///
    /// Both must stay mapped on this GPU for as long as waves run, and `code` must be a
    /// second-level trap handler that suits `data`.
    pub unsafe fn set_trap_handler(&self, code: u64, data: u64) -> Result<()> {
        let request = kfd_ioctl_set_trap_handler_args {
            tba_addr: code,
            tma_addr: data,
            gpu_id: self.node.gpu_id,
            pad: 0,
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.kfd
                .file
                .call_with_addresses(AMDKFD_IOC_SET_TRAP_HANDLER, request)
        }
        .map(drop)
    }

    /// `AMDKFD_IOC_GET_CLOCK_COUNTERS`: the GPU's clock, which stamps its signals.
    pub fn clock(&self) -> Result<u64> {
        Ok(self.clock_counters()?[0])
    }

    /// The same ioctl's whole answer: the GPU's clock, the raw monotonic clock, the time since
    /// boot, and the frequency of that.
    pub fn clock_counters(&self) -> Result<[u64; 4]> {
        let request = kfd_ioctl_get_clock_counters_args {
            gpu_id: self.node.gpu_id,
            ..Default::default()
        };
        let answer = self.kfd.file.call(AMDKFD_IOC_GET_CLOCK_COUNTERS, request)?;
        Ok([
            answer.gpu_clock_counter,
            answer.cpu_clock_counter,
            answer.system_clock_counter,
            answer.system_clock_freq,
        ])
    }

    /// The bytes of VRAM that an allocation could still get, counting every process.
    ///
    /// `AMDKFD_IOC_AVAILABLE_MEMORY` misses GEM buffers, and `AMDGPU_INFO_MEMORY` misses KFD's
    /// reserve, so the lower figure holds.
    pub fn free_vram(&self) -> Result<u64> {
        let request = kfd_ioctl_get_available_memory_args {
            gpu_id: self.node.gpu_id,
            ..Default::default()
        };
        let for_kfd = self
            .kfd
            .file
            .call(AMDKFD_IOC_AVAILABLE_MEMORY, request)?
            .available;
        let heap = self.render.vram_heap()?;
        // On an APU, newer kernels give KFD system memory as its VRAM
        // (`amdgpu_amdkfd_get_local_mem_info`).
        let is_system_memory = self.node.vram.size > heap.total;
        Ok(if is_system_memory {
            for_kfd
        } else {
            for_kfd.min(heap.free)
        })
    }

    /// Fails if `size` bytes of VRAM are not free, on a kernel where device memory comes from GEM.
    ///
    /// GEM would fall back to system memory without an error. KFD does not count GEM's buffers, so
    /// it would evict them, and their process would evict ours in turn.
    pub(crate) fn check_free_vram_if_gem(&self, size: u64) -> Result<()> {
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
