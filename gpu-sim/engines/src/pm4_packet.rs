//! The headers and opcodes of PM4 packets, with the names of `PACKET3_*` in the kernel's `nvd.h`.
//!
//! The interpreter of user mode's buffers reads these, and so do the driver's rings in the PCI
//! device.
#![allow(missing_docs, reason = "each opcode has the kernel's name")]

pub const NOP: u8 = 0x10;
pub const SET_BASE: u8 = 0x11;
pub const CLEAR_STATE: u8 = 0x12;
pub const INDEX_BUFFER_SIZE: u8 = 0x13;
pub const DISPATCH_DIRECT: u8 = 0x15;
pub const COND_EXEC: u8 = 0x22;
pub const PRED_EXEC: u8 = 0x23;
pub const DRAW_INDIRECT: u8 = 0x24;
pub const DRAW_INDEX_INDIRECT: u8 = 0x25;
pub const INDEX_BASE: u8 = 0x26;
pub const DRAW_INDEX_2: u8 = 0x27;
pub const CONTEXT_CONTROL: u8 = 0x28;
pub const INDEX_TYPE: u8 = 0x2a;
pub const DRAW_INDIRECT_MULTI: u8 = 0x2c;
pub const DRAW_INDEX_AUTO: u8 = 0x2d;
pub const NUM_INSTANCES: u8 = 0x2f;
pub const DRAW_INDEX_OFFSET_2: u8 = 0x35;
pub const WRITE_DATA: u8 = 0x37;
pub const DRAW_INDEX_INDIRECT_MULTI: u8 = 0x38;
pub const WAIT_REG_MEM: u8 = 0x3c;
pub const INDIRECT_BUFFER: u8 = 0x3f;
pub const COPY_DATA: u8 = 0x40;
pub const PFP_SYNC_ME: u8 = 0x42;
pub const EVENT_WRITE: u8 = 0x46;
pub const RELEASE_MEM: u8 = 0x49;
pub const PREAMBLE_CNTL: u8 = 0x4a;
pub const DMA_DATA: u8 = 0x50;
pub const CONTEXT_REG_RMW: u8 = 0x51;
pub const ACQUIRE_MEM: u8 = 0x58;
pub const SET_CONTEXT_REG: u8 = 0x69;
pub const SET_SH_REG: u8 = 0x76;
pub const SET_UCONFIG_REG: u8 = 0x79;
pub const SET_UCONFIG_REG_INDEX: u8 = 0x7a;
pub const SWITCH_BUFFER: u8 = 0x8b;
pub const FRAME_CONTROL: u8 = 0x90;
pub const INVALIDATE_TLBS: u8 = 0x98;
pub const SET_SH_REG_INDEX: u8 = 0x9b;
pub const LOAD_CONTEXT_REG_INDEX: u8 = 0x9f;
pub const SET_RESOURCES: u8 = 0xa0;
pub const MAP_PROCESS: u8 = 0xa1;
pub const MAP_QUEUES: u8 = 0xa2;
pub const UNMAP_QUEUES: u8 = 0xa3;
pub const QUERY_STATUS: u8 = 0xa4;
pub const RUN_LIST: u8 = 0xa5;
// The firmware of gfx11 and gfx12 adds these, which have their names from Mesa's `sid.h`.
pub const DISPATCH_DIRECT_INTERLEAVED: u8 = 0xa7;
pub const SET_CONTEXT_REG_PAIRS: u8 = 0xb8;
pub const SET_CONTEXT_REG_PAIRS_PACKED: u8 = 0xb9;
pub const SET_SH_REG_PAIRS: u8 = 0xba;
pub const SET_SH_REG_PAIRS_PACKED: u8 = 0xbb;
pub const SET_SH_REG_PAIRS_PACKED_N: u8 = 0xbd;
pub const SET_UCONFIG_REG_PAIRS: u8 = 0xbe;

/// The field of `INDIRECT_BUFFER` and `RUN_LIST` that counts the buffer's words.
pub const IB_SIZE: u32 = 0xf_ffff;

const PACKET_TYPE2: u32 = 2;
const PACKET_TYPE3: u32 = 3;
/// A `NOP` with the largest count stands alone.
const SINGLE_NOP: u32 = 0xffff_1000;

/// The opcode in the header of a packet of type 3.
pub fn opcode(header: u32) -> u8 {
    (header >> 8) as u8
}

/// The length in words of the packet with this header, unless the header is malformed.
pub fn length(header: u32) -> Option<u64> {
    match header >> 30 {
        PACKET_TYPE2 => Some(1),
        PACKET_TYPE3 if header == SINGLE_NOP => Some(1),
        PACKET_TYPE3 => Some(u64::from(header >> 16 & 0x3fff) + 2),
        _ => None,
    }
}

/// Whether the packet with this header only takes up room.
pub fn is_padding(header: u32) -> bool {
    header >> 30 == PACKET_TYPE2 || opcode(header) == NOP
}

/// Whether such a packet sets graphics state, draws or waits for the pipeline. Nothing is rendered,
/// so it has no effect.
pub fn is_graphics(opcode: u8) -> bool {
    const STATE: [u8; 15] = [
        SET_BASE,
        CLEAR_STATE,
        INDEX_BUFFER_SIZE,
        INDEX_BASE,
        CONTEXT_CONTROL,
        INDEX_TYPE,
        NUM_INSTANCES,
        CONTEXT_REG_RMW,
        SET_CONTEXT_REG,
        SET_CONTEXT_REG_PAIRS,
        SET_CONTEXT_REG_PAIRS_PACKED,
        SET_UCONFIG_REG_PAIRS,
        SET_UCONFIG_REG,
        SET_UCONFIG_REG_INDEX,
        LOAD_CONTEXT_REG_INDEX,
    ];
    const DRAWS: [u8; 7] = [
        DRAW_INDIRECT,
        DRAW_INDEX_INDIRECT,
        DRAW_INDEX_2,
        DRAW_INDIRECT_MULTI,
        DRAW_INDEX_AUTO,
        DRAW_INDEX_OFFSET_2,
        DRAW_INDEX_INDIRECT_MULTI,
    ];
    STATE.contains(&opcode)
        || DRAWS.contains(&opcode)
        || matches!(opcode, PFP_SYNC_ME | EVENT_WRITE)
}
