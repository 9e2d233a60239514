//! What the calls about streams and events take and give.

use std::ffi::{c_int, c_uint};

use crate::api::boundary::Address;
use crate::handles::Handle;
use crate::status::Status;
use crate::stream::Stream;

/// `hipStreamCallback_t`.
pub type Callback = extern "C" fn(Handle<Stream>, Status, Address);

pub const LEAST_PRIORITY: c_int = 1;
pub const NORMAL_PRIORITY: c_int = 0;
pub const GREATEST_PRIORITY: c_int = -1;

/// The flags of `hipStreamCreateWithFlags`.
pub mod stream_flag {
    pub const DEFAULT: u32 = 0;
    pub const NON_BLOCKING: u32 = 1;
}

/// The flags of `hipEventCreateWithFlags`.
pub mod event_flag {
    pub const BLOCKING_SYNC: u32 = 0x1;
    pub const DISABLE_TIMING: u32 = 0x2;
    pub const INTERPROCESS: u32 = 0x4;
    pub const DISABLE_SYSTEM_FENCE: u32 = 0x2000_0000;
    pub const RELEASE_TO_DEVICE: u32 = 0x4000_0000;
    pub const RELEASE_TO_SYSTEM: u32 = 0x8000_0000;
    pub const FENCES: u32 = DISABLE_SYSTEM_FENCE | RELEASE_TO_DEVICE | RELEASE_TO_SYSTEM;
    pub const ALL: u32 = BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | FENCES;
}

/// The flags of `hipEventRecordWithFlags` and `hipStreamWaitEvent`.
pub mod event_use {
    pub const DEFAULT: u32 = 0;
    pub const EXTERNAL: u32 = 1;
}

/// `hipStreamBatchMemOpParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BatchOperation {
    pub operation: u32,
    pub address: Address,
    pub value: u64,
    pub flags: c_uint,
    pub unused: [u64; 2],
}

/// `hipStreamBatchMemOpType`.
pub mod batch_operation {
    pub const WAIT_32: u32 = 1;
    pub const WRITE_32: u32 = 2;
    pub const FLUSH_REMOTE_WRITES: u32 = 3;
    pub const WAIT_64: u32 = 4;
    pub const WRITE_64: u32 = 5;
    pub const BARRIER: u32 = 6;
}

/// The flags of `hipStreamWaitValue32`.
pub mod wait_value {
    pub const GTE: u32 = 0;
    pub const EQ: u32 = 1;
    pub const AND: u32 = 2;
    pub const NOR: u32 = 3;
}
