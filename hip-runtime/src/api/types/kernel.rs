//! What the calls that register, describe and launch kernels take and give.

use std::ffi::{c_int, c_uint};

use crate::api::boundary::{Address, Argument, Array, Value};
use crate::code::Function;
use crate::handles::Handle;
use crate::stream::Stream;

/// `hipExtAnyOrderLaunch`.
pub const ANY_ORDER_LAUNCH: c_uint = 1;
/// `hipOccupancyDisableCachingOverride`, the one flag of the occupancy calls.
pub const DISABLE_CACHING_OVERRIDE: c_uint = 1;

/// `dim3`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    pub fn is_empty(self) -> bool {
        let Self([x, y, z]) = self;
        x == 0 || y == 0 || z == 0
    }
}

impl Argument for Dim3 {
    fn value(&self) -> Value {
        Value::Triple(self.0.map(u64::from))
    }
}

/// `kernelParams`: an array with a pointer to each of a kernel's arguments.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Parameters(pub *const *const u8);

impl Argument for Parameters {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}

/// The `extra` list of the module API: tags, each followed by its value.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Extra(pub *const u64);

impl Extra {
    pub const NONE: Self = Self(std::ptr::null());
}

impl Argument for Extra {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}

/// The tags of an [`Extra`] list: `HIP_LAUNCH_PARAM_…`.
pub mod extra_tag {
    /// CUDA's end of the list, which ported programs keep.
    pub const NULL: u64 = 0;
    pub const BUFFER_POINTER: u64 = 1;
    pub const BUFFER_SIZE: u64 = 2;
    pub const END: u64 = 3;
}

/// What clang passes to `__hipRegisterFatBinary`.
#[repr(C)]
pub struct FatBinaryWrapper {
    pub magic: u32,
    pub version: u32,
    pub bundle: Address,
}

impl FatBinaryWrapper {
    pub const MAGIC: u32 = u32::from_be_bytes(*b"HIPF");
    pub const VERSION: u32 = 1;
}

/// `hipFuncAttributes`.
#[repr(C)]
pub struct FunctionAttributes {
    pub binary_version: c_int,
    pub cache_mode: c_int,
    pub constant_size: u64,
    pub local_size: u64,
    pub max_dynamic_shared_size: c_int,
    pub max_threads_per_block: c_int,
    pub registers: c_int,
    pub preferred_carveout: c_int,
    pub ptx_version: c_int,
    pub shared_size: u64,
}

/// `hipFunction_attribute`. `hipFuncAttribute` has the last two, with the same values.
pub mod function_attribute {
    pub const MAX_THREADS_PER_BLOCK: u32 = 0;
    pub const SHARED_SIZE_BYTES: u32 = 1;
    pub const CONST_SIZE_BYTES: u32 = 2;
    pub const LOCAL_SIZE_BYTES: u32 = 3;
    pub const NUM_REGS: u32 = 4;
    pub const PTX_VERSION: u32 = 5;
    pub const BINARY_VERSION: u32 = 6;
    pub const CACHE_MODE_CA: u32 = 7;
    pub const MAX_DYNAMIC_SHARED_SIZE_BYTES: u32 = 8;
    pub const PREFERRED_SHARED_MEMORY_CARVEOUT: u32 = 9;
}

/// `hipLaunchAttribute`.
#[repr(C)]
pub struct LaunchAttribute {
    pub id: u32,
    pub padding: u32,
    pub value: [u32; 16],
}

/// `hipLaunchAttributeID`, which also names the attributes of streams and of kernel nodes.
pub mod launch_attribute {
    pub const IGNORE: u32 = 0;
    pub const ACCESS_POLICY_WINDOW: u32 = 1;
    pub const COOPERATIVE: u32 = 2;
    pub const SYNCHRONIZATION_POLICY: u32 = 3;
    pub const PRIORITY: u32 = 8;
    pub const MEM_SYNC_DOMAIN_MAP: u32 = 9;
    pub const MEM_SYNC_DOMAIN: u32 = 10;
}

/// `hipLaunchConfig_t` and `HIP_LAUNCH_CONFIG`, which differ in the width of one size.
#[repr(C)]
pub struct LaunchConfiguration<Size> {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_lds: Size,
    pub stream: Handle<Stream>,
    pub attributes: Array<LaunchAttribute>,
    pub attribute_count: c_uint,
}

/// `hipLaunchParams`.
#[repr(C)]
pub struct LaunchParameters {
    pub function: Address,
    pub grid: Dim3,
    pub block: Dim3,
    pub parameters: Parameters,
    pub dynamic_lds: u64,
    pub stream: Handle<Stream>,
}

/// `hipFunctionLaunchParams`.
#[repr(C)]
pub struct ModuleLaunchParameters {
    pub function: Handle<Function>,
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_lds: c_uint,
    pub stream: Handle<Stream>,
    pub parameters: Parameters,
}

/// The flags of a launch on several devices: `hipCooperativeLaunchMultiDevice…`.
pub mod multi_device_flag {
    pub const NO_PRE_SYNC: u32 = 1;
    pub const NO_POST_SYNC: u32 = 2;
}
