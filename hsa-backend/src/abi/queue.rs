//! `amd_queue_t`, from `amd_hsa_queue.h`: what the firmware and kernels read about a compute queue.
//! The fields of its scratch registers are from ROCr's `registers.h`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::memory::Shared;

pub const AMD_QUEUE_PROPERTIES_IS_PTR64: u32 = 1 << 1;
/// Makes the firmware write timestamps into completion signals.
pub const AMD_QUEUE_PROPERTIES_ENABLE_PROFILING: u32 = 1 << 3;
pub const HSA_QUEUE_FEATURE_KERNEL_DISPATCH: u32 = 1;

/// The most that COMPUTE_TMPRING_SIZE.WAVES can say.
pub const TMPRING_WAVES_MAX: u64 = 0xfff;
pub const TMPRING_WAVESIZE_SHIFT: u32 = 12;

/// DST_SEL_X to DST_SEL_W of SQ_BUF_RSRC_WORD3: each component selects itself.
const DST_SEL_XYZW: u32 = 4 | 5 << 3 | 6 << 6 | 7 << 9;
/// Each work-item's index is added to the address.
const ADD_TID_ENABLE: u32 = 1 << 23;

/// SQ_BUF_RSRC_WORD3 of the scratch buffer on gfx9, as ROCr's `AqlQueue::FillBufRsrcWord3` sets it.
pub const SCRATCH_WORD3_GFX9: u32 = {
    const NUM_FORMAT_UINT: u32 = 4 << 12;
    const DATA_FORMAT_32: u32 = 4 << 15;
    const ELEMENT_SIZE_4: u32 = 1 << 19;
    const INDEX_STRIDE_64: u32 = 3 << 21;
    DST_SEL_XYZW
        | NUM_FORMAT_UINT
        | DATA_FORMAT_32
        | ELEMENT_SIZE_4
        | INDEX_STRIDE_64
        | ADD_TID_ENABLE
};

/// That word on gfx11 and gfx12. The command processor fills in INDEX_STRIDE.
pub const SCRATCH_WORD3_GFX11: u32 = {
    const FORMAT_32_UINT: u32 = 20 << 12;
    const OOB_SELECT_NO_CHECK: u32 = 2 << 28;
    DST_SEL_XYZW | FORMAT_32_UINT | ADD_TID_ENABLE | OOB_SELECT_NO_CHECK
};

/// That word on gfx10.
pub const SCRATCH_WORD3_GFX10: u32 = {
    const RESOURCE_LEVEL: u32 = 1 << 24;
    SCRATCH_WORD3_GFX11 | RESOURCE_LEVEL
};

/// A queue, as firmware and kernels see it. It starts with an `hsa_queue_t`.
#[repr(C, align(64))]
pub struct AmdQueue {
    pub(crate) kind: AtomicU32,
    pub(crate) features: AtomicU32,
    pub(crate) base_address: AtomicU64,
    pub(crate) doorbell_signal: AtomicU64,
    pub(crate) size: AtomicU32,
    reserved0: AtomicU32,
    pub(crate) id: AtomicU64,
    reserved1: [AtomicU32; 4],
    pub(crate) write_dispatch_id: AtomicU64,
    pub(crate) group_segment_aperture_base_hi: AtomicU32,
    pub(crate) private_segment_aperture_base_hi: AtomicU32,
    pub(crate) max_cu_id: AtomicU32,
    pub(crate) max_wave_id: AtomicU32,
    reserved2: [AtomicU32; 12],
    pub(crate) read_dispatch_id: AtomicU64,
    pub(crate) read_dispatch_id_field_base_byte_offset: AtomicU32,
    pub(crate) compute_tmpring_size: AtomicU32,
    pub(crate) scratch_resource_descriptor: [AtomicU32; 4],
    pub(crate) scratch_backing_memory_location: AtomicU64,
    pub(crate) scratch_backing_memory_byte_size: AtomicU64,
    pub(crate) scratch_wave64_lane_byte_size: AtomicU32,
    pub(crate) queue_properties: AtomicU32,
    /// Newer firmware stops using scratch at this packet index, and at
    /// `alt_scratch_max_use_index`.
    pub(crate) scratch_max_use_index: AtomicU64,
    pub(crate) queue_inactive_signal: AtomicU64,
    pub(crate) alt_scratch_max_use_index: AtomicU64,
}

impl AmdQueue {
    /// The index of the next packet that a producer will reserve.
    pub fn write_index(&self) -> &AtomicU64 {
        &self.write_dispatch_id
    }

    /// The index of the next packet that the consumer will take.
    pub fn read_index(&self) -> &AtomicU64 {
        &self.read_dispatch_id
    }

    /// Fills in the `hsa_queue_t`.
    pub fn describe(&self, header: &QueueHeader) {
        self.kind.store(header.kind, Relaxed);
        self.features.store(header.features, Relaxed);
        self.base_address.store(header.ring, Relaxed);
        self.doorbell_signal.store(header.doorbell_signal, Relaxed);
        self.size.store(header.packets, Relaxed);
        self.id.store(header.id, Relaxed);
    }
}

/// The fields of an `hsa_queue_t`.
pub struct QueueHeader {
    /// Who may fill it.
    pub kind: u32,
    /// Which packets it takes.
    pub features: u32,
    /// The address of its first packet.
    pub ring: u64,
    /// The signal that stands for its doorbell.
    pub doorbell_signal: u64,
    /// The ring's length.
    pub packets: u32,
    /// A number that no other queue of the process has had.
    pub id: u64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for AmdQueue {}

// `amd_queue_v2_t` is too new for the headers that the layout tests compile against.
const _: () = assert!(std::mem::offset_of!(AmdQueue, alt_scratch_max_use_index) == 200);
