//! AQL packets, from `hsa.h`, as the eight 64-bit words of a ring slot.
//!
//! The first word starts with the 16-bit header, which is why a ring stores that word last.

use super::pm4;

/// One 64-byte packet.
pub type Packet = [u64; 8];

// `hsa_packet_type_t`.
pub const TYPE_VENDOR_SPECIFIC: u64 = 0;
pub const TYPE_INVALID: u64 = 1;
pub const TYPE_KERNEL_DISPATCH: u64 = 2;
pub const TYPE_BARRIER_AND: u64 = 3;

// `hsa_packet_header_t`.
pub const HEADER_BARRIER: u32 = 8;
pub const HEADER_ACQUIRE_FENCE_SCOPE: u32 = 9;
pub const HEADER_RELEASE_FENCE_SCOPE: u32 = 11;

/// The word of `kernel_object` in a dispatch packet.
pub const KERNEL_OBJECT_WORD: usize = 4;
/// The word of `kernarg_address` in a dispatch packet.
pub const KERNARG_ADDRESS_WORD: usize = 5;
/// Every kind of packet has its completion signal in this word.
pub const COMPLETION_SIGNAL_WORD: usize = 7;

/// `hsa_fence_scope_t`: how far a fence reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// There is no fence.
    None = 0,
    /// Other kernels on this GPU.
    Agent = 1,
    /// The CPU, copy engines and other GPUs too.
    System = 2,
}

/// The two fences of a packet.
#[derive(Clone, Copy)]
pub struct Fences {
    pub acquire: Scope,
    pub release: Scope,
}

impl Fences {
    pub const NONE: Self = Self {
        acquire: Scope::None,
        release: Scope::None,
    };
    /// Writes the L2 back, and invalidates it.
    pub const SYSTEM: Self = Self {
        acquire: Scope::System,
        release: Scope::System,
    };
}

/// The fields of `hsa_kernel_dispatch_packet_t` that vary.
pub struct KernelDispatch {
    pub workgroup_size: [u16; 3],
    pub grid_size: [u32; 3],
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    pub acquire: Scope,
}

/// A header with the barrier bit, so that the packet starts only when earlier ones have finished.
const fn header(kind: u64, acquire: Scope, release: Scope) -> u64 {
    kind | 1 << HEADER_BARRIER
        | (acquire as u64) << HEADER_ACQUIRE_FENCE_SCOPE
        | (release as u64) << HEADER_RELEASE_FENCE_SCOPE
}

/// A dispatch that releases at agent scope, and has no completion signal.
pub fn dispatch(fields: &KernelDispatch) -> Packet {
    const SETUP_DIMENSIONS: u64 = 3;
    let [group_x, group_y, group_z] = fields.workgroup_size.map(u64::from);
    let [grid_x, grid_y, grid_z] = fields.grid_size.map(u64::from);
    let header = header(TYPE_KERNEL_DISPATCH, fields.acquire, Scope::Agent);
    [
        header | SETUP_DIMENSIONS << 16 | group_x << 32 | group_y << 48,
        group_z | grid_x << 32,
        grid_y | grid_z << 32,
        u64::from(fields.private_segment_size) | u64::from(fields.group_segment_size) << 32,
        fields.kernel_object,
        fields.kernarg_address,
        0,
        0,
    ]
}

/// Reads back what [`dispatch`] writes, from a packet of any producer. The header is not read,
/// since firmware invalidates it.
pub fn dispatch_fields(packet: &Packet) -> KernelDispatch {
    KernelDispatch {
        workgroup_size: [packet[0] >> 32, packet[0] >> 48, packet[1]].map(|size| size as u16),
        grid_size: [packet[1] >> 32, packet[2], packet[2] >> 32].map(|size| size as u32),
        private_segment_size: packet[3] as u32,
        group_segment_size: (packet[3] >> 32) as u32,
        kernel_object: packet[KERNEL_OBJECT_WORD],
        kernarg_address: packet[KERNARG_ADDRESS_WORD],
        acquire: Scope::None,
    }
}

/// The same dispatch with another acquire.
pub fn acquiring(mut dispatch: Packet, scope: Scope) -> Packet {
    dispatch[0] &= !(3 << HEADER_ACQUIRE_FENCE_SCOPE);
    dispatch[0] |= (scope as u64) << HEADER_ACQUIRE_FENCE_SCOPE;
    dispatch
}

/// The same dispatch, which releases at `scope` and then completes the signal at `completion`.
pub fn completing(mut dispatch: Packet, scope: Scope, completion: u64) -> Packet {
    dispatch[0] &= !(3 << HEADER_RELEASE_FENCE_SCOPE);
    dispatch[0] |= (scope as u64) << HEADER_RELEASE_FENCE_SCOPE;
    dispatch[COMPLETION_SIGNAL_WORD] = completion;
    dispatch
}

/// `hsa_barrier_and_packet_t`. It waits for earlier packets and for the signal at `dependency`, and
/// then completes the signal at `completion`. Either address may be 0.
pub fn barrier(dependency: u64, fences: Fences, completion: u64) -> Packet {
    [
        header(TYPE_BARRIER_AND, fences.acquire, fences.release),
        dependency,
        0,
        0,
        0,
        0,
        0,
        completion,
    ]
}

/// AMD's vendor packet that runs `words` words of PM4 at `address`, which must be executable. The
/// layout is `amd_aql_pm4_ib` in ROCr's `AqlQueue::ExecutePM4`.
pub fn indirect_buffer(address: u64, words: usize) -> Packet {
    const AMD_AQL_FORMAT_PM4_IB: u64 = 1;
    /// The 32-bit words of the slot after the jump.
    const DW_CNT_REMAIN: u64 = 10;
    let header = header(TYPE_VENDOR_SPECIFIC, Scope::None, Scope::None);
    let jump = u64::from(pm4::header(pm4::IT_INDIRECT_BUFFER, 3));
    let size = words as u64 | u64::from(pm4::INDIRECT_BUFFER_IB_VALID);
    [
        header | AMD_AQL_FORMAT_PM4_IB << 16 | jump << 32,
        address,
        size | DW_CNT_REMAIN << 32,
        0,
        0,
        0,
        0,
        0,
    ]
}
