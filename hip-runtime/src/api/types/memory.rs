//! What the calls about memory, pools and virtual memory take and give.

use std::ffi::{c_int, c_uint};

use crate::api::boundary::{Abi, Address, Argument, Value};

/// `hipCpuDeviceId`.
pub const CPU_DEVICE_ID: c_int = -1;

/// `hipMemoryType`, whose values changed with HIP 6.
#[derive(Clone, Copy, PartialEq)]
pub enum MemoryType {
    Host,
    Device,
    Managed,
    Array,
    Unified,
}

impl MemoryType {
    const ALL: [Self; 5] = [
        Self::Host,
        Self::Device,
        Self::Managed,
        Self::Array,
        Self::Unified,
    ];

    pub fn code(self, abi: Abi) -> u32 {
        let (in_hip_5, later) = match self {
            Self::Host => (0, 1),
            Self::Device => (1, 2),
            Self::Managed => (4, 3),
            Self::Array => (2, 10),
            Self::Unified => (3, 11),
        };
        if abi == Abi::Hip5 { in_hip_5 } else { later }
    }

    pub fn from_code(code: u32, abi: Abi) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.code(abi) == code)
    }
}

/// `hipMemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub fn of(device: usize) -> Self {
        Self {
            kind: location_type::DEVICE,
            id: device as i32,
        }
    }
}

impl Argument for Location {
    fn value(&self) -> Value {
        Value::Location {
            kind: self.kind,
            id: self.id,
        }
    }
}

/// `hipMemLocationType`.
pub mod location_type {
    pub const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
    pub const HOST_NUMA: u32 = 3;
    pub const HOST_NUMA_CURRENT: u32 = 4;
}

/// The flags of `hipExtMallocWithFlags`.
pub mod device_malloc {
    pub const DEFAULT: u32 = 0;
    pub const FINE_GRAINED: u32 = 1;
    pub const SIGNAL_MEMORY: u32 = 2;
    pub const UNCACHED: u32 = 3;
    pub const CONTIGUOUS: u32 = 4;
}

/// The flags of `hipHostMalloc`.
pub mod host_malloc {
    pub const DEFAULT: u32 = 0;
    pub const PORTABLE: u32 = 0x1;
    pub const MAPPED: u32 = 0x2;
    pub const WRITE_COMBINED: u32 = 0x4;
    pub const UNCACHED: u32 = 0x1000_0000;
    pub const NUMA_USER: u32 = 0x2000_0000;
    pub const COHERENT: u32 = 0x4000_0000;
    pub const NON_COHERENT: u32 = 0x8000_0000;
    pub const ALL: u32 =
        PORTABLE | MAPPED | WRITE_COMBINED | UNCACHED | NUMA_USER | COHERENT | NON_COHERENT;
}

/// The flags of `hipHostRegister`.
pub mod host_register {
    pub const PORTABLE: u32 = 0x1;
    pub const MAPPED: u32 = 0x2;
    pub const IO_MEMORY: u32 = 0x4;
    pub const READ_ONLY: u32 = 0x8;
    /// HIP gives this flag the same bit as `READ_ONLY`.
    pub const COARSE_GRAINED: u32 = 0x8;
    pub const UNCACHED: u32 = 0x8000_0000;
    pub const ALL: u32 = PORTABLE | MAPPED | IO_MEMORY | READ_ONLY | UNCACHED;
}

/// The flags of `hipMallocManaged` and `hipStreamAttachMemAsync`.
pub mod attach {
    pub const GLOBAL: u32 = 1;
    pub const HOST: u32 = 2;
    pub const SINGLE: u32 = 4;
}

/// `hipMemoryAdvise`.
pub mod advice {
    pub const SET_READ_MOSTLY: u32 = 1;
    pub const UNSET_READ_MOSTLY: u32 = 2;
    pub const SET_PREFERRED_LOCATION: u32 = 3;
    pub const UNSET_PREFERRED_LOCATION: u32 = 4;
    pub const SET_ACCESSED_BY: u32 = 5;
    pub const UNSET_ACCESSED_BY: u32 = 6;
    pub const SET_COARSE_GRAIN: u32 = 100;
    pub const UNSET_COARSE_GRAIN: u32 = 101;
}

/// `hipMemRangeAttribute`.
pub mod range_attribute {
    pub const READ_MOSTLY: u32 = 1;
    pub const PREFERRED_LOCATION: u32 = 2;
    pub const ACCESSED_BY: u32 = 3;
    pub const LAST_PREFETCH_LOCATION: u32 = 4;
    pub const COHERENCY_MODE: u32 = 100;
}

/// `hipMemRangeCoherencyMode`.
pub mod coherency_mode {
    pub const FINE_GRAIN: i32 = 0;
    pub const COARSE_GRAIN: i32 = 1;
    pub const INDETERMINATE: i32 = 2;
}

/// `hipPointerAttribute_t`.
#[repr(C)]
#[derive(Default)]
pub struct PointerAttributes {
    pub memory_type: u32,
    pub device: c_int,
    pub device_pointer: Address,
    pub host_pointer: Address,
    pub is_managed: c_int,
    pub flags: c_uint,
}

/// `hipPointer_attribute`.
pub mod pointer_attribute {
    pub const CONTEXT: u32 = 1;
    pub const MEMORY_TYPE: u32 = 2;
    pub const DEVICE_POINTER: u32 = 3;
    pub const HOST_POINTER: u32 = 4;
    pub const P2P_TOKENS: u32 = 5;
    pub const SYNC_MEMOPS: u32 = 6;
    pub const BUFFER_ID: u32 = 7;
    pub const IS_MANAGED: u32 = 8;
    pub const DEVICE_ORDINAL: u32 = 9;
    pub const IS_IPC_CAPABLE: u32 = 10;
    pub const RANGE_START: u32 = 11;
    pub const RANGE_SIZE: u32 = 12;
    pub const IS_MAPPED: u32 = 13;
    pub const ALLOWED_HANDLE_TYPES: u32 = 14;
    pub const IS_RDMA_CAPABLE: u32 = 15;
    pub const ACCESS_FLAGS: u32 = 16;
    pub const POOL: u32 = 17;
}

/// `hipMemPoolProps`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    pub windows_attributes: Address,
    /// Reserved, and so 0, before HIP 6.
    pub max_size: u64,
    pub reserved: [u64; 7],
}

/// `hipMemPoolAttr`. The three switches for reuse are `int`, and the rest have 64 bits.
pub mod pool_attribute {
    pub const FOLLOW_EVENTS: u32 = 1;
    pub const OPPORTUNISTIC: u32 = 2;
    pub const INTERNAL_DEPENDENCIES: u32 = 3;
    pub const RELEASE_THRESHOLD: u32 = 4;
    pub const RESERVED: u32 = 5;
    pub const RESERVED_HIGH: u32 = 6;
    pub const USED: u32 = 7;
    pub const USED_HIGH: u32 = 8;
}

/// `hipMemAccessDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AccessDescription {
    pub location: Location,
    pub flags: u32,
}

/// `hipMemAccessFlags`.
pub mod access_flag {
    pub const NONE: u32 = 0;
    pub const READ: u32 = 1;
    pub const READ_WRITE: u32 = 3;
}

/// `hipMemAllocationType`.
pub mod allocation_type {
    pub const PINNED: u32 = 1;
    pub const UNCACHED: u32 = 0x4000_0000;
}

/// `hipMemAllocationHandleType`.
pub mod handle_type {
    pub const NONE: u32 = 0;
    pub const POSIX_FILE_DESCRIPTOR: u32 = 1;
    pub const WIN32_KMT: u32 = 4;
}

/// `hipMemAllocationGranularity_flags`.
pub mod granularity {
    pub const MINIMUM: u32 = 0;
    pub const RECOMMENDED: u32 = 1;
}

/// `hipMemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AllocationProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    pub unused: [u32; 4],
}

/// `hipMemAllocationProp` as HIP 5.2 has it. HIP 5.7, under the same soname, has the later layout.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct OldAllocationProperties {
    pub compression_type: u8,
    pub padding: [u8; 3],
    pub location: Location,
    pub handle_types: u32,
    pub allocation_type: u32,
    pub unused: [u32; 3],
}

impl From<AllocationProperties> for OldAllocationProperties {
    /// Reads the same bytes in the old layout.
    fn from(bytes: AllocationProperties) -> Self {
        // SAFETY: both types are 32 bytes of integers, with no padding.
        unsafe { std::mem::transmute(bytes) }
    }
}

impl From<OldAllocationProperties> for AllocationProperties {
    /// Gives the same bytes the type that stands in C's signatures.
    fn from(bytes: OldAllocationProperties) -> Self {
        // SAFETY: both types are 32 bytes of integers, with no padding.
        unsafe { std::mem::transmute(bytes) }
    }
}
