//! Making an AQL queue.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, ComputeAreas, PAGE, Queue, QueueKind, QueueSpec, Vm};

use super::save_area::SaveAreas;
use crate::abi::packet::{self, Packet};
use crate::abi::queue::{
    AMD_QUEUE_PROPERTIES_ENABLE_PROFILING, AMD_QUEUE_PROPERTIES_IS_PTR64, AmdQueue,
    HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
};
use crate::abi::trap::TrapRecord;
use crate::error::Result;
use crate::memory::address_of;
use crate::memory::shared::slice_of_buffer;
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
        let queue =
            save_areas.with_accepted_size(|areas| create_queue(vm, record, class, areas))?;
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
        let buffer = Buffer::private_vram(self.vm, bytes)?;
        Ok(ScratchMemory {
            address: buffer.address(),
            size: buffer.size(),
            _owner: Box::new(buffer),
        })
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

/// The ioctl that creates the queue publishes the relaxed stores here.
fn create_queue(
    vm: &'static Vm,
    record: &TrapRecord,
    class: &QueueClass,
    areas: ComputeAreas,
) -> Result<Queue> {
    let ring = Buffer::gtt(
        vm,
        (RING_PACKETS * size_of::<Packet>()) as u64,
        Caching::Uncached,
    )?;
    // SAFETY: the buffer is GTT.
    for slot in unsafe { slice_of_buffer::<[AtomicU64; 8]>(&ring, 0, RING_PACKETS) } {
        slot[0].store(packet::TYPE_INVALID, Relaxed);
    }
    let control = Buffer::gtt(vm, PAGE, Caching::Uncached)?;
    // SAFETY: the buffer is GTT.
    let descriptor = unsafe { &slice_of_buffer::<AmdQueue>(&control, 0, 1)[0] };
    describe(descriptor, vm, ring.address(), record);
    let spec = QueueSpec {
        kind: QueueKind::Compute(areas),
        ring,
        control,
        read_offset: offset_of!(AmdQueue, read_dispatch_id) as u64,
        write_offset: offset_of!(AmdQueue, write_dispatch_id) as u64,
        priority: class.kfd_priority(),
    };
    Ok(Queue::create(vm, spec)?)
}

/// Fills in a new queue's descriptor, as ROCr's `AqlQueue::AqlQueue` does.
fn describe(descriptor: &AmdQueue, vm: &Vm, ring_address: u64, record: &TrapRecord) {
    let node = vm.node();
    descriptor
        .features
        .store(HSA_QUEUE_FEATURE_KERNEL_DISPATCH, Relaxed);
    descriptor.base_address.store(ring_address, Relaxed);
    descriptor.size.store(RING_PACKETS as u32, Relaxed);
    descriptor
        .group_segment_aperture_base_hi
        .store((vm.lds_base() >> 32) as u32, Relaxed);
    descriptor
        .private_segment_aperture_base_hi
        .store((vm.scratch_base() >> 32) as u32, Relaxed);
    descriptor.max_cu_id.store(node.compute_units - 1, Relaxed);
    descriptor
        .max_wave_id
        .store(node.waves_per_simd * node.simds_per_cu - 1, Relaxed);
    let read_index_offset = offset_of!(AmdQueue, read_dispatch_id) as u32;
    descriptor
        .read_dispatch_id_field_base_byte_offset
        .store(read_index_offset, Relaxed);
    let properties = AMD_QUEUE_PROPERTIES_IS_PTR64 | AMD_QUEUE_PROPERTIES_ENABLE_PROFILING;
    descriptor.queue_properties.store(properties, Relaxed);
    descriptor.scratch_max_use_index.store(u64::MAX, Relaxed);
    descriptor
        .alt_scratch_max_use_index
        .store(u64::MAX, Relaxed);
    descriptor
        .queue_inactive_signal
        .store(address_of(&record.queue_inactive), Relaxed);
}
