//! User-mode queues and their doorbells.

use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::uapi::*;
use crate::{Buffer, Mapping, Result, Vm};

const DOORBELL_PAGE: u64 = 8192;

/// The engine that a queue feeds.
#[expect(clippy::large_enum_variant, reason = "a process has a handful, and none ever moves")]
pub enum QueueKind {
    /// AQL packets for the shader cores.
    Compute(ComputeAreas),
    /// Packets for whichever copy engine has the first free queue.
    Sdma,
    /// Packets for this copy engine. See [`Kfd::chooses_sdma_engines`](crate::Kfd::chooses_sdma_engines).
    SdmaOnEngine(u32),
}

/// What the firmware needs to run and to preempt a compute queue.
pub struct ComputeAreas {
    /// One page for end-of-pipe events.
    pub end_of_pipe: Buffer,
    /// Where preempted waves go, followed by the debugger's area.
    pub save_area: Buffer,
    /// The size of one XCC's save area, without the debugger's part.
    pub save_size: u32,
    /// The size of the control stack at its start.
    pub control_stack_size: u32,
}

/// The parts of a queue. Since Linux 6.12 each must be a buffer of its own, of the exact size.
pub struct QueueSpec {
    /// The engine.
    pub kind: QueueKind,
    /// The packets; a power of two in size.
    pub ring: Buffer,
    /// One page that holds both pointers.
    pub control: Buffer,
    /// The read pointer's offset in that page.
    pub read_offset: u64,
    /// The write pointer's offset in that page.
    pub write_offset: u64,
    /// From 0 to 15; 7 is normal.
    pub priority: u32,
}

/// A queue that the GPU's scheduler knows. It owns the memory that the firmware uses.
pub struct Queue {
    vm: &'static Vm,
    id: u32,
    doorbell: u64,
    spec: QueueSpec,
}

impl Queue {
    /// Hands a queue to the scheduler.
    pub fn create(vm: &'static Vm, spec: QueueSpec) -> Result<Self> {
        let mut request = kfd_ioctl_create_queue_args {
            ring_base_address: spec.ring.address(),
            ring_size: spec.ring.size() as u32,
            read_pointer_address: spec.control.address() + spec.read_offset,
            write_pointer_address: spec.control.address() + spec.write_offset,
            gpu_id: vm.node().gpu_id,
            queue_type: KFD_IOC_QUEUE_TYPE_SDMA,
            queue_percentage: KFD_MAX_QUEUE_PERCENTAGE,
            queue_priority: spec.priority,
            ..Default::default()
        };
        if let QueueKind::SdmaOnEngine(engine) = spec.kind {
            request.queue_type = KFD_IOC_QUEUE_TYPE_SDMA_BY_ENG_ID;
            request.sdma_engine_id = engine;
        }
        if let QueueKind::Compute(areas) = &spec.kind {
            request.queue_type = KFD_IOC_QUEUE_TYPE_COMPUTE_AQL;
            request.eop_buffer_address = areas.end_of_pipe.address();
            request.eop_buffer_size = areas.end_of_pipe.size();
            request.ctx_save_restore_address = areas.save_area.address();
            request.ctx_save_restore_size = areas.save_size;
            request.ctl_stack_size = areas.control_stack_size;
        }
        let answer = vm.kfd.file.call(AMDKFD_IOC_CREATE_QUEUE, request)?;
        let mut queue = Self { vm, id: answer.queue_id, doorbell: 0, spec };
        let within_page = answer.doorbell_offset % DOORBELL_PAGE;
        let page = match vm.doorbells.get() {
            Some(page) => page,
            None => {
                let page = Mapping::shared(
                    vm.kfd.file.as_fd(),
                    answer.doorbell_offset - within_page,
                    DOORBELL_PAGE,
                )?;
                vm.doorbells.get_or_init(|| page)
            }
        };
        queue.doorbell = page.address() + within_page;
        Ok(queue)
    }

    /// Its parts.
    pub fn spec(&self) -> &QueueSpec {
        &self.spec
    }

    /// Stores to the doorbell, after every earlier store of this thread.
    #[inline]
    pub fn ring(&self, value: u64) {
        // SAFETY: the doorbell is an aligned word in a page that stays mapped for ever.
        unsafe { AtomicU64::from_ptr(self.doorbell as *mut u64) }.store(value, Ordering::Release);
    }

    /// Takes the queue off the hardware and puts it back, so that firmware reads its descriptor anew.
    pub fn remap(&self) -> Result<()> {
        self.update(self.spec.priority)
    }

    /// Gives the queue another priority.
    pub fn set_priority(&mut self, priority: u32) -> Result<()> {
        if priority != self.spec.priority {
            self.update(priority)?;
            self.spec.priority = priority;
        }
        Ok(())
    }

    fn update(&self, priority: u32) -> Result<()> {
        let request = kfd_ioctl_update_queue_args {
            ring_base_address: self.spec.ring.address(),
            queue_id: self.id,
            ring_size: self.spec.ring.size() as u32,
            queue_percentage: KFD_MAX_QUEUE_PERCENTAGE,
            queue_priority: priority,
        };
        self.vm.kfd.file.call(AMDKFD_IOC_UPDATE_QUEUE, request).map(drop)
    }

    /// Restricts the queue to the compute units whose bits are set.
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        let request = kfd_ioctl_set_cu_mask_args {
            queue_id: self.id,
            num_cu_mask: mask.len() as u32 * 32,
            cu_mask_ptr: mask.as_ptr() as u64,
        };
        self.vm.kfd.file.call(AMDKFD_IOC_SET_CU_MASK, request).map(drop)
    }

    /// Gives the queue the GPU's global wave sync unit. One queue of a process can have it.
    pub fn claim_gws(&self) -> Result<()> {
        let request = kfd_ioctl_alloc_queue_gws_args { queue_id: self.id, num_gws: 1, ..Default::default() };
        self.vm.kfd.file.call(AMDKFD_IOC_ALLOC_QUEUE_GWS, request).map(drop)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.vm
            .kfd
            .file
            .release(AMDKFD_IOC_DESTROY_QUEUE, kfd_ioctl_destroy_queue_args { queue_id: self.id, pad: 0 });
    }
}
