//! User-mode queues and their doorbells.

use std::mem::ManuallyDrop;
use std::os::fd::AsFd;
use std::sync::atomic::AtomicU64;

use crate::buffer::Buffer;
use crate::doorbell_guard;
use crate::error::Result;
use crate::ioctl;
use crate::mapping::Mapping;
use crate::uapi::*;
use crate::vm::Vm;

/// `kfd_doorbell_process_slice` from gfx9 on: 8 bytes for each of a process's 1,024 queues.
const DOORBELL_BYTES: u64 = 8192;

/// The engine that a queue feeds.
#[expect(
    clippy::large_enum_variant,
    reason = "a process has a handful, and none ever moves"
)]
pub enum QueueKind {
    /// AQL packets for the shader cores.
    Compute(ComputeAreas),
    /// Packets for whichever copy engine has the first free queue.
    Sdma,
    /// Packets for this copy engine. See
    /// [`Kfd::chooses_sdma_engines`](crate::Kfd::chooses_sdma_engines).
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
    /// Where its doorbell is among those of `vm`.
    doorbell_offset: u64,
    /// Freed only once the kernel has destroyed the queue.
    spec: ManuallyDrop<QueueSpec>,
}

impl Queue {
    /// `AMDKFD_IOC_CREATE_QUEUE`: hands a queue to the scheduler.
    pub fn create(vm: &'static Vm, spec: QueueSpec) -> Result<Self> {
        assert!(spec.read_offset.max(spec.write_offset) < spec.control.size());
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
        // SAFETY: every address is in a buffer of `spec`, which the queue keeps until it is
        // destroyed.
        let answer = unsafe {
            vm.kfd
                .file
                .call_with_addresses(AMDKFD_IOC_CREATE_QUEUE, request)
        }?;
        // The answer is the `mmap` offset of the process's doorbells, plus this queue's place in
        // them.
        let doorbell_offset = answer.doorbell_offset % DOORBELL_BYTES;
        let queue = Self {
            vm,
            id: answer.queue_id,
            doorbell_offset,
            spec: ManuallyDrop::new(spec),
        };
        if vm.doorbells.get().is_none() {
            let mmap_offset = answer.doorbell_offset - doorbell_offset;
            let doorbells = Mapping::shared(vm.kfd.file.as_fd(), mmap_offset, DOORBELL_BYTES)?;
            if vm.doorbells.set(doorbells).is_ok() && vm.kfd.reset_unmaps_doorbells() {
                doorbell_guard::guard(vm.doorbells.wait());
            }
        }
        Ok(queue)
    }

    /// Its parts.
    pub fn spec(&self) -> &QueueSpec {
        &self.spec
    }

    /// The register that tells the firmware of new packets. It must never be read.
    pub fn doorbell(&self) -> &'static AtomicU64 {
        let address = self.vm.doorbells.wait().address() + self.doorbell_offset;
        // SAFETY: the doorbell is an aligned word in a mapping that `vm` keeps for ever.
        unsafe { AtomicU64::from_ptr(address as *mut u64) }
    }

    /// Takes the queue off the hardware and puts it back, so that firmware reads its descriptor
    /// anew.
    pub fn remap(&self) -> Result<()> {
        self.update(self.spec.priority, KFD_MAX_QUEUE_PERCENTAGE)
    }

    /// Takes the queue off the hardware, with its waves, and leaves it off.
    pub fn suspend(&self) -> Result<()> {
        self.update(self.spec.priority, 0)
    }

    /// Gives the queue another priority.
    pub fn set_priority(&mut self, priority: u32) -> Result<()> {
        if priority != self.spec.priority {
            self.update(priority, KFD_MAX_QUEUE_PERCENTAGE)?;
            self.spec.priority = priority;
        }
        Ok(())
    }

    /// `AMDKFD_IOC_UPDATE_QUEUE`.
    fn update(&self, priority: u32, percentage: u32) -> Result<()> {
        let request = kfd_ioctl_update_queue_args {
            ring_base_address: self.spec.ring.address(),
            queue_id: self.id,
            ring_size: self.spec.ring.size() as u32,
            queue_percentage: percentage,
            queue_priority: priority,
        };
        // SAFETY: the ring is the one that the queue already has.
        unsafe {
            self.vm
                .kfd
                .file
                .call_with_addresses(AMDKFD_IOC_UPDATE_QUEUE, request)
        }
        .map(drop)
    }

    /// `AMDKFD_IOC_SET_CU_MASK`: restricts the queue to the compute units whose bits are set.
    pub fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        let request = kfd_ioctl_set_cu_mask_args {
            queue_id: self.id,
            num_cu_mask: mask.len() as u32 * u32::BITS,
            cu_mask_ptr: mask.as_ptr() as u64,
        };
        // SAFETY: the kernel reads `mask` during the call.
        unsafe {
            self.vm
                .kfd
                .file
                .call_with_addresses(AMDKFD_IOC_SET_CU_MASK, request)
        }
        .map(drop)
    }

    /// `AMDKFD_IOC_ALLOC_QUEUE_GWS`: gives the queue the GPU's global wave sync unit. Only one
    /// queue of a process can have it.
    pub fn claim_gws(&self) -> Result<()> {
        let request = kfd_ioctl_alloc_queue_gws_args {
            queue_id: self.id,
            num_gws: 1,
            ..Default::default()
        };
        self.vm
            .kfd
            .file
            .call(AMDKFD_IOC_ALLOC_QUEUE_GWS, request)
            .map(drop)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        let request = kfd_ioctl_destroy_queue_args {
            queue_id: self.id,
            pad: 0,
        };
        // Firmware may still use a queue that could not be destroyed, and Linux 6.1 would let its
        // memory go all the same.
        if ioctl::release(|| self.vm.kfd.file.call(AMDKFD_IOC_DESTROY_QUEUE, request)) {
            // SAFETY: the field is dropped only here, and not used afterwards.
            unsafe { ManuallyDrop::drop(&mut self.spec) };
        }
    }
}
