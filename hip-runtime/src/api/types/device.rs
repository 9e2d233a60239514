//! What the calls about devices and contexts take and give.

use crate::api::boundary::{Argument, Value};

/// `hipCtx_t`. A device has exactly one context, so this is another name for a device.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub struct Context(pub u64);

impl Context {
    pub const NULL: Self = Self(0);

    /// The value looks like a pointer, and like no handle.
    pub fn of(device: usize) -> Self {
        const FIRST: u64 = 0x400_0000_0000;
        Self(FIRST + 16 * device as u64)
    }
}

impl Argument for Context {
    fn value(&self) -> Value {
        Value::Pointer(self.0)
    }
}

/// The flags of `hipSetDeviceFlags`.
pub mod device_flag {
    pub const SCHEDULE_MASK: u32 = 0x7;
    pub const MAP_HOST: u32 = 0x8;
    pub const LMEM_RESIZE_TO_MAX: u32 = 0x10;
}

/// `hipLimit_t`.
pub mod limit {
    pub const STACK_SIZE: u32 = 0;
    pub const PRINTF_FIFO_SIZE: u32 = 1;
    pub const MALLOC_HEAP_SIZE: u32 = 2;
    // HIP 7 adds these.
    pub const SCRATCH_MIN: u32 = 0x1000;
    pub const SCRATCH_MAX: u32 = 0x1001;
    pub const SCRATCH_CURRENT: u32 = 0x1002;
}

/// `hipFuncCache_t`.
pub mod cache_config {
    pub const PREFER_NONE: u32 = 0;
    pub const PREFER_EQUAL: u32 = 3;
}

/// `hipSharedMemConfig`.
pub mod bank_size {
    pub const FOUR_BYTE: u32 = 1;
    pub const EIGHT_BYTE: u32 = 2;
}

/// `hipDeviceP2PAttr`.
pub mod peer_attribute {
    pub const PERFORMANCE_RANK: u32 = 0;
    pub const ACCESS_SUPPORTED: u32 = 1;
    pub const NATIVE_ATOMIC_SUPPORTED: u32 = 2;
    pub const ARRAY_ACCESS_SUPPORTED: u32 = 3;
}

/// HSA's `hsa_amd_link_info_type_t`, which HIP passes on.
pub mod link_type {
    pub const PCIE: u32 = 2;
    pub const XGMI: u32 = 4;
}
