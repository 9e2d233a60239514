//! C's structures and callbacks. A structure that holds only a handle is passed as a `u64` is.

pub use coxa_core::ipc::wire::ShortHandle;

pub use crate::memory::notes::DeallocationCallback;
pub use crate::queue::ErrorCallback;
pub use crate::queue::monitor::EventHandler;
use crate::status::Status;

/// Gets one handle of an iteration.
pub type Visit = extern "C" fn(handle: u64, data: u64) -> Status;
/// The same, after the handle of what is iterated over.
pub type VisitIn = extern "C" fn(owner: u64, handle: u64, data: u64) -> Status;
pub type VisitOnAgent =
    extern "C" fn(executable: u64, agent: u64, symbol: u64, data: u64) -> Status;
pub type SignalHandler = extern "C" fn(value: i64, data: u64) -> bool;
pub type AsyncFunction = extern "C" fn(data: u64);
pub type Malloc = extern "C" fn(size: usize) -> Option<std::ptr::NonNull<u64>>;
pub type AllocateSerialized = extern "C" fn(size: usize, data: u64, address: &mut u64) -> Status;

/// `hsa_dim3_t`.
pub type Dim3 = [u32; 3];

/// `hsa_pitched_ptr_t`.
#[repr(C)]
pub struct PitchedPointer {
    pub base: u64,
    pub pitch: u64,
    pub slice: u64,
}

/// `hsa_amd_pointer_info_t`. A caller that was built against older headers has fewer fields.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PointerInfo {
    pub size: u32,
    pub kind: u32,
    pub agent_base_address: u64,
    pub host_base_address: u64,
    pub size_in_bytes: u64,
    pub user_data: u64,
    pub agent_owner: u64,
    pub global_flags: u32,
    pub registered: bool,
    pub padding: [u8; 3],
}

/// `hsa_amd_memory_pool_link_info_t`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct LinkInfo {
    pub latency: [u32; 2],
    pub bandwidth: [u32; 2],
    pub atomic_support_32bit: bool,
    pub atomic_support_64bit: bool,
    pub coherent_support: bool,
    pub link_type: u32,
    pub numa_distance: u32,
}

/// `hsa_amd_memory_access_desc_t`.
#[repr(C)]
pub struct AccessDescription {
    pub permissions: u32,
    pub agent: u64,
}

/// `hsa_amd_svm_attribute_pair_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct SvmAttribute {
    pub attribute: u64,
    pub value: u64,
}

/// `hsa_ven_amd_loader_segment_descriptor_t`.
#[repr(C)]
pub struct SegmentDescriptor {
    pub agent: u64,
    pub executable: u64,
    pub storage_type: u32,
    pub storage_base: u64,
    pub storage_size: u64,
    pub storage_offset: u64,
    pub segment_base: u64,
    pub segment_size: u64,
}

// Values that several subjects share, from `hsa.h`.
pub const PROFILE_BASE: u32 = 0;
pub const PROFILE_FULL: u32 = 1;
pub const MACHINE_MODEL_LARGE: u32 = 1;
pub const ROUNDING_MODE_DEFAULT: u32 = 0;
pub const ROUNDING_MODE_NEAR: u32 = 2;
/// The version of HSA's specification, 1.1, in either of its parts.
pub const HSA_VERSION: u16 = 1;

// The limits of a dispatch, as AMD's 7.2.4 gives them.
pub const WORKGROUP_MAX_SIZE: u32 = 1024;
pub const WORKGROUP_MAX_DIM: [u16; 3] = [WORKGROUP_MAX_SIZE as u16; 3];
pub const GRID_MAX_DIM: Dim3 = [i32::MAX as u32, u16::MAX as u32, u16::MAX as u32];
pub const FBARRIER_MAX_SIZE: u32 = 32;
