//! The memory of an AQL queue, whoever fills it.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Buffer, Caching, ComputeAreas, PAGE, QueueKind, QueueSpec, Vm};

use crate::abi::packet::{self, Packet};
use crate::abi::queue::{
    AMD_QUEUE_PROPERTIES_IS_PTR64, AmdQueue, HSA_QUEUE_FEATURE_KERNEL_DISPATCH,
};
use crate::abi::signal::AmdSignal;
use crate::error::Result;
use crate::memory::address_of;
use crate::memory::shared::slice_of_buffer;
use crate::queue::driver::ScratchMemory;
use crate::queue::{Priority, QueueClass};

/// The parts of a queue of `packets` invalid packets. Firmware says in `inactive` why it has
/// stopped. The ioctl that creates the queue publishes the relaxed stores here.
pub fn prepare(
    vm: &'static Vm,
    packets: usize,
    inactive: &AmdSignal,
    areas: ComputeAreas,
) -> Result<QueueSpec> {
    let spec = QueueSpec {
        kind: QueueKind::Compute(areas),
        ring: Buffer::gtt(
            vm,
            (packets * size_of::<Packet>()) as u64,
            Caching::Uncached,
        )?,
        control: Buffer::gtt(vm, PAGE, Caching::Uncached)?,
        read_offset: offset_of!(AmdQueue, read_dispatch_id) as u64,
        write_offset: offset_of!(AmdQueue, write_dispatch_id) as u64,
        priority: QueueClass::Plain(Priority::Normal).kfd_priority(),
    };
    for slot in slots(&spec) {
        slot[0].store(packet::TYPE_INVALID, Relaxed);
    }
    describe(&spec, vm, inactive);
    Ok(spec)
}

/// The descriptor of a queue that [`prepare`] has made.
pub fn descriptor(spec: &QueueSpec) -> &AmdQueue {
    // SAFETY: the buffer is GTT.
    unsafe { &slice_of_buffer(&spec.control, 0, 1)[0] }
}

/// Its ring.
pub fn slots(spec: &QueueSpec) -> &[[AtomicU64; 8]] {
    let packets = spec.ring.size() as usize / size_of::<Packet>();
    // SAFETY: the buffer is GTT.
    unsafe { slice_of_buffer(&spec.ring, 0, packets) }
}

pub fn allocate_scratch(vm: &'static Vm, bytes: u64) -> device_rocm::Result<ScratchMemory> {
    let buffer = Buffer::private_vram(vm, bytes)?;
    Ok(ScratchMemory {
        address: buffer.address(),
        size: buffer.size(),
        _owner: Box::new(buffer),
    })
}

/// Fills in a new queue's descriptor, as ROCr's `AqlQueue::AqlQueue` does.
fn describe(spec: &QueueSpec, vm: &Vm, inactive: &AmdSignal) {
    let node = vm.node();
    let descriptor = descriptor(spec);
    descriptor
        .features
        .store(HSA_QUEUE_FEATURE_KERNEL_DISPATCH, Relaxed);
    descriptor.base_address.store(spec.ring.address(), Relaxed);
    descriptor.size.store(slots(spec).len() as u32, Relaxed);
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
    descriptor
        .read_dispatch_id_field_base_byte_offset
        .store(spec.read_offset as u32, Relaxed);
    descriptor
        .queue_properties
        .store(AMD_QUEUE_PROPERTIES_IS_PTR64, Relaxed);
    descriptor.scratch_max_use_index.store(u64::MAX, Relaxed);
    descriptor
        .alt_scratch_max_use_index
        .store(u64::MAX, Relaxed);
    descriptor
        .queue_inactive_signal
        .store(address_of(inactive), Relaxed);
}
