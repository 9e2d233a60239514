//! An AQL queue that the runtime fills, with the memory for its kernels' arguments.

use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, Queue, Vm};

use super::aql_queue;
use super::save_area::{ErrorReport, SaveAreas};
use crate::abi::queue::AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
use crate::abi::trap::TrapRecord;
use crate::error::Result;
use crate::memory::address_of;
use crate::queue::QueueClass;
use crate::queue::driver::{
    ARGUMENT_BYTES, ArgumentMemory, ComputeMemory, ComputeQueue, RING_PACKETS, ScratchMemory,
};
use crate::target::GpuModel;

pub struct KfdComputeQueue {
    /// Declared first, so that it is destroyed before the arguments are freed.
    queue: Queue,
    arguments: Buffer,
    argument_memory: ArgumentMemory,
    vm: &'static Vm,
}

impl KfdComputeQueue {
    pub fn create(
        vm: &'static Vm,
        model: &GpuModel,
        save_areas: &SaveAreas,
        record: &'static TrapRecord,
        class: &QueueClass,
    ) -> Result<Self> {
        let (arguments, argument_memory) = allocate_arguments(vm, model)?;
        let errors = ErrorReport {
            address: address_of(&record.queue_error),
            event_id: record.queue_inactive.event_id.load(Relaxed),
        };
        let queue = save_areas.with_accepted_size(errors, |areas| {
            let mut spec = aql_queue::prepare(vm, RING_PACKETS, &record.queue_inactive, areas)?;
            spec.priority = class.kfd_priority();
            aql_queue::descriptor(&spec)
                .queue_properties
                .fetch_or(AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, Relaxed);
            Ok(Queue::create(vm, spec)?)
        })?;
        match class {
            QueueClass::Masked(mask) => queue.set_cu_mask(&model.compute_unit_mask(mask))?,
            // Even where grids meet in memory, this keeps two processes' grids from starving each
            // other.
            QueueClass::Cooperative if model.node.gws_count > 0 => queue.claim_gws()?,
            _ => {}
        }
        Ok(Self {
            queue,
            arguments,
            argument_memory,
            vm,
        })
    }
}

// SAFETY: `self` owns the buffers, which the CPU maps and which have these sizes. The doorbell is
// mapped for ever. Nothing else knows the address of the arguments.
unsafe impl ComputeQueue for KfdComputeQueue {
    fn memory(&self) -> ComputeMemory {
        let spec = self.queue.spec();
        ComputeMemory {
            slots: spec.ring.address() as *const _,
            descriptor: spec.control.address() as *const _,
            doorbell: self.queue.doorbell(),
            arguments: self.arguments.address(),
            argument_memory: self.argument_memory,
        }
    }

    fn set_priority(&mut self, priority: u32) -> Result<()> {
        Ok(self.queue.set_priority(priority)?)
    }

    fn set_cu_mask(&self, mask: &[u32]) -> Result<()> {
        Ok(self.queue.set_cu_mask(mask)?)
    }

    fn remap(&self) -> Result<()> {
        Ok(self.queue.remap()?)
    }

    fn allocate_scratch(&self, bytes: u64) -> device_rocm::Result<ScratchMemory> {
        aql_queue::allocate_scratch(self.vm, bytes)
    }

    fn free_vram(&self) -> u64 {
        self.vm.free_vram().unwrap_or(0)
    }
}

/// The memory is uncached in either place, so a dispatch needs no wider acquire to see its
/// arguments.
fn allocate_arguments(vm: &'static Vm, model: &GpuModel) -> Result<(Buffer, ArgumentMemory)> {
    if model.wants_arguments_in_vram() {
        match Buffer::vram(vm, ARGUMENT_BYTES, Caching::Uncached) {
            Ok(buffer) => return Ok((buffer, ArgumentMemory::Vram)),
            Err(error) => log::info!("keeping kernel arguments in host memory: {error}"),
        }
    }
    Ok((
        Buffer::gtt(vm, ARGUMENT_BYTES, Caching::Uncached)?,
        ArgumentMemory::Host,
    ))
}
