//! The few PM4 packets that a compute queue needs, from ROCr's `amd_gpu_pm4.h`.

pub const IT_INDIRECT_BUFFER: u32 = 0x3f;
const IT_ACQUIRE_MEM: u32 = 0x58;
pub const INDIRECT_BUFFER_IB_VALID: u32 = 1 << 23;

// ACQUIRE_MEM's COHER_CNTL, on gfx9.
const TC_WB_ACTION_ENA: u32 = 1 << 18;
const TC_ACTION_ENA: u32 = 1 << 23;
const SH_KCACHE_ACTION_ENA: u32 = 1 << 27;
const SH_ICACHE_ACTION_ENA: u32 = 1 << 29;

// ACQUIRE_MEM's GCR_CNTL, from gfx10 on.
const GLI_INV_ALL: u32 = 1;
const GLK_INV: u32 = 1 << 7;
const GLV_INV: u32 = 1 << 8;
const GL1_INV: u32 = 1 << 9;
const GL2_INV: u32 = 1 << 14;

// With a base of 0, these cover the whole address space.
const COHER_SIZE: u32 = u32::MAX;
const COHER_SIZE_HI: u32 = 0xff;

/// An ACQUIRE_MEM that invalidates the instruction, scalar and L2 caches of gfx9.
pub const INVALIDATE_CODE_GFX9: &[u32] = &[
    header(IT_ACQUIRE_MEM, 6),
    SH_ICACHE_ACTION_ENA | SH_KCACHE_ACTION_ENA | TC_ACTION_ENA | TC_WB_ACTION_ENA,
    COHER_SIZE,
    COHER_SIZE_HI,
    0, // COHER_BASE
    0, // COHER_BASE_HI
    0, // POLL_INTERVAL
];

/// An ACQUIRE_MEM that invalidates every shader cache of gfx10 and later.
pub const INVALIDATE_CODE_GFX10: &[u32] = &[
    header(IT_ACQUIRE_MEM, 7),
    0, // COHER_CNTL
    COHER_SIZE,
    COHER_SIZE_HI,
    0, // COHER_BASE
    0, // COHER_BASE_HI
    0, // POLL_INTERVAL
    GLI_INV_ALL | GLK_INV | GLV_INV | GL1_INV | GL2_INV,
];

/// The header of a type-3 packet.
pub const fn header(opcode: u32, body_words: u32) -> u32 {
    const TYPE_3: u32 = 3 << 30;
    TYPE_3 | (body_words - 1) << 16 | opcode << 8
}
