//! `amd_queue_t`: what the firmware and kernels read about a queue.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::Gpu;
use crate::shared::{self, Shared};

pub const POINTERS_ARE_64_BIT: u32 = 1 << 1;
pub const WRITES_TIMESTAMPS: u32 = 1 << 3;
const FEATURE_KERNEL_DISPATCH: u32 = 1;

#[repr(C, align(64))]
pub struct AmdQueue {
    pub kind: AtomicU32,
    pub features: AtomicU32,
    pub base_address: AtomicU64,
    pub doorbell_signal: AtomicU64,
    pub size: AtomicU32,
    reserved0: [AtomicU32; 7],
    pub write_dispatch_id: AtomicU64,
    pub group_segment_aperture_base_hi: AtomicU32,
    pub private_segment_aperture_base_hi: AtomicU32,
    pub max_cu_id: AtomicU32,
    pub max_wave_id: AtomicU32,
    reserved1: [AtomicU32; 12],
    pub read_dispatch_id: AtomicU64,
    pub read_dispatch_id_field_base_byte_offset: AtomicU32,
    pub compute_tmpring_size: AtomicU32,
    pub scratch_resource_descriptor: [AtomicU32; 4],
    pub scratch_backing_memory_location: AtomicU64,
    pub scratch_backing_memory_byte_size: AtomicU64,
    pub scratch_wave64_lane_byte_size: AtomicU32,
    pub queue_properties: AtomicU32,
    /// Newer firmware stops using scratch at these two packet indices.
    scratch_max_use_index: AtomicU64,
    pub queue_inactive_signal: AtomicU64,
    alt_scratch_max_use_index: AtomicU64,
}

// SAFETY: only atomics.
unsafe impl Shared for AmdQueue {}

// `amd_queue_v2_t` is too new for the headers that the layout tests compile against.
const _: () = assert!(std::mem::offset_of!(AmdQueue, alt_scratch_max_use_index) == 200);

impl AmdQueue {
    pub fn describe(&self, gpu: &Gpu, ring: u64, packets: u32) {
        let node = gpu.node();
        let lds_base = gpu.vm().lds_base();
        let scratch_base = gpu.vm().scratch_base();
        let inactive = &gpu.system().health.record(gpu.index()).queue_inactive;
        self.features.store(FEATURE_KERNEL_DISPATCH, Relaxed);
        self.base_address.store(ring, Relaxed);
        self.size.store(packets, Relaxed);
        self.group_segment_aperture_base_hi.store((lds_base >> 32) as u32, Relaxed);
        self.private_segment_aperture_base_hi.store((scratch_base >> 32) as u32, Relaxed);
        self.max_cu_id.store(node.compute_units - 1, Relaxed);
        self.max_wave_id.store(node.waves_per_simd * node.simds_per_cu - 1, Relaxed);
        self.read_dispatch_id_field_base_byte_offset
            .store(std::mem::offset_of!(Self, read_dispatch_id) as u32, Relaxed);
        self.queue_properties.store(POINTERS_ARE_64_BIT | WRITES_TIMESTAMPS, Relaxed);
        self.scratch_max_use_index.store(u64::MAX, Relaxed);
        self.alt_scratch_max_use_index.store(u64::MAX, Relaxed);
        self.queue_inactive_signal.store(shared::address_of(inactive), Relaxed);
    }
}
