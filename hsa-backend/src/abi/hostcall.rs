//! The hostcall buffer. Its layout belongs to ROCm's device library, which is compiled into
//! kernels. clr's `devhostcall.hpp` has the host's side.

use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::memory::Shared;

pub const SERVICE_PRINTF: u32 = 2;
pub const SERVICE_DEVMEM: u32 = 3;
/// In [`PacketHeader::control`]: the wave is waiting for an answer.
pub const CONTROL_READY: u32 = 1;

/// The start of the buffer. An entry of either stack is a packet's index under `index_mask`, with a
/// tag above it. An entry of 0 ends the stack.
#[repr(C)]
pub struct HostcallBuffer {
    pub headers: AtomicU64,
    pub payloads: AtomicU64,
    /// The address of the signal that a wave changes once it has pushed a packet.
    pub doorbell: AtomicU64,
    pub free_stack: AtomicU64,
    pub ready_stack: AtomicU64,
    pub index_mask: AtomicU64,
}

#[repr(C)]
pub struct PacketHeader {
    pub next: AtomicU64,
    /// The work-items of the wave that make the call.
    pub activemask: AtomicU64,
    pub service: AtomicU32,
    pub control: AtomicU32,
}

/// One work-item's arguments. The answer replaces the first.
pub type WorkItemArguments = [AtomicU64; 8];
pub type Payload = [WorkItemArguments; 64];

// SAFETY: it holds only atomics.
unsafe impl Shared for HostcallBuffer {}
// SAFETY: it holds only atomics.
unsafe impl Shared for PacketHeader {}

const _: () = assert!(size_of::<PacketHeader>() == 24 && size_of::<Payload>() == 4096);
