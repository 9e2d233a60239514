//! What the calls for IPC and for other APIs' memory and semaphores take and give.
//!
//! The descriptions end with the last field that all HIP versions lay out alike.

use std::ffi::{c_int, c_uint};

use coxa_core::ipc::wire::HandleBytes;

use crate::api::boundary::{Argument, Value};

/// `hipIpcMemLazyEnablePeerAccess`.
pub const LAZY_ENABLE_PEER_ACCESS: c_uint = 1;
/// `hipExternalMemoryDedicated`.
pub const DEDICATED: c_uint = 1;

/// `hipIpcMemHandle_t` and `hipIpcEventHandle_t`.
#[repr(C)]
pub struct IpcHandle(pub HandleBytes);

impl Argument for IpcHandle {
    fn value(&self) -> Value {
        Value::Hidden
    }
}

/// `hipExternalMemoryHandleType`. The types between these two are for Windows.
pub mod memory_handle_type {
    pub const OPAQUE_FD: u32 = 1;
    pub const NV_SCI_BUF: u32 = 8;
}

/// `hipExternalSemaphoreHandleType`. The types that are left out are for Windows or NvSci.
pub mod semaphore_handle_type {
    pub const OPAQUE_FD: u32 = 1;
    pub const TIMELINE_FD: u32 = 9;
    pub const TIMELINE_WIN32: u32 = 10;
}

/// `hipGLDeviceList`.
pub mod gl_device_list {
    pub const ALL: u32 = 1;
    pub const CURRENT_FRAME: u32 = 2;
    pub const NEXT_FRAME: u32 = 3;
}

/// `hipGraphicsRegisterFlags`.
pub mod register_flag {
    pub const READ_ONLY: u32 = 1;
    pub const WRITE_DISCARD: u32 = 2;
    pub const SURFACE_LOAD_STORE: u32 = 4;
    pub const TEXTURE_GATHER: u32 = 8;
}

/// The union that holds a descriptor or a Windows handle.
#[repr(C, align(8))]
pub struct OsHandle {
    pub fd: c_int,
    pub unused: [u32; 3],
}

/// `hipExternalMemoryHandleDesc`.
#[repr(C)]
pub struct MemoryDescription {
    pub kind: u32,
    pub handle: OsHandle,
    pub size: u64,
    pub flags: c_uint,
}

/// `hipExternalMemoryBufferDesc`.
#[repr(C)]
pub struct BufferDescription {
    pub offset: u64,
    pub size: u64,
    pub flags: c_uint,
}

/// `hipExternalSemaphoreHandleDesc`.
#[repr(C)]
pub struct SemaphoreDescription {
    pub kind: u32,
    pub handle: OsHandle,
    pub flags: c_uint,
}

/// `hipExternalSemaphoreSignalParams` and `hipExternalSemaphoreWaitParams`.
///
/// They differ only between the value and the flags, where the fields for Windows and NvSci are.
/// HIP 5 has one word less there.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SemaphoreValue<const OTHER_WORDS: usize = 8> {
    pub value: u64,
    pub for_other_systems: [u64; OTHER_WORDS],
    pub flags: c_uint,
    pub reserved: [c_uint; 16],
}

pub type OldSemaphoreValue = SemaphoreValue<7>;

const _: () = assert!(size_of::<SemaphoreValue>() == 144);
const _: () = assert!(size_of::<OldSemaphoreValue>() == 136);
