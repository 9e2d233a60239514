//! The two layouts of `hipDeviceProp_t`.

use std::ffi::{c_int, c_uint};

use crate::api::boundary::Address;

/// `texturePitchAlignment`: rows of pitched memory start at multiples of this.
pub const PITCH_ALIGNMENT: u64 = 256;
/// `memPitch`.
pub const MAX_PITCH: u64 = i32::MAX as u64;

/// The bits of `hipDeviceArch_t`, in groups.
pub mod arch_feature {
    /// From `hasGlobalInt32Atomics` to `hasSharedInt64Atomics`.
    pub const ATOMICS: u32 = 0x7f;
    pub const DOUBLES: u32 = 1 << 7;
    /// `hasWarpVote`, `hasWarpBallot` and `hasWarpShuffle`.
    pub const WARP_FUNCTIONS: u32 = 0x7 << 8;
    pub const THREAD_FENCE_SYSTEM: u32 = 1 << 12;
    pub const GRID_3D: u32 = 1 << 15;
}

/// A GPU's version as HIP reports it. gfx1030 is 10.3, with stepping 0.
pub struct ComputeCapability {
    pub major: c_int,
    pub minor: c_int,
    pub stepping: c_int,
}

/// `version` is KFD's `gfx_target_version`, which has two decimal digits for each part.
pub fn compute_capability(version: u32) -> ComputeCapability {
    let version = version as c_int;
    ComputeCapability {
        major: version / 10000,
        minor: version / 100 % 100,
        stepping: version % 100,
    }
}

/// Text for a field of a fixed size: cut to it, or padded with NULs.
pub fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))
}

macro_rules! current_layout {
    ($($field:ident: $type:ty,)*) => {
        /// HIP 6 and later.
        #[repr(C)]
        pub struct Properties { $(pub $field: $type),* }
    };
}

macro_rules! old_layout {
    ($($field:ident: $type:ty,)* ; $($later:ident: $later_type:ty,)*) => {
        /// HIP 5. It has one field that the current layout lacks.
        #[repr(C)]
        pub struct OldProperties { $(pub $field: $type,)* pub gcnArch: c_int, $(pub $later: $later_type),* }

        impl OldProperties {
            pub fn from_current(current: &Properties, gcnArch: c_int) -> Self {
                Self { $($field: current.$field,)* gcnArch, $($later: current.$later),* }
            }

            pub fn to_current(&self) -> Properties {
                Properties { $($field: self.$field,)* $($later: self.$later,)* ..Properties::zeroed() }
            }
        }
    };
}

current_layout! {
    name: [u8; 256], uuid: [u8; 16], luid: [u8; 8], luidDeviceNodeMask: c_uint, totalGlobalMem: u64,
    sharedMemPerBlock: u64, regsPerBlock: c_int, warpSize: c_int, memPitch: u64,
    maxThreadsPerBlock: c_int, maxThreadsDim: [c_int; 3], maxGridSize: [c_int; 3], clockRate: c_int,
    totalConstMem: u64, major: c_int, minor: c_int, textureAlignment: u64, texturePitchAlignment: u64,
    deviceOverlap: c_int, multiProcessorCount: c_int, kernelExecTimeoutEnabled: c_int, integrated: c_int,
    canMapHostMemory: c_int, computeMode: c_int, maxTexture1D: c_int, maxTexture1DMipmap: c_int,
    maxTexture1DLinear: c_int, maxTexture2D: [c_int; 2], maxTexture2DMipmap: [c_int; 2],
    maxTexture2DLinear: [c_int; 3], maxTexture2DGather: [c_int; 2], maxTexture3D: [c_int; 3],
    maxTexture3DAlt: [c_int; 3], maxTextureCubemap: c_int, maxTexture1DLayered: [c_int; 2],
    maxTexture2DLayered: [c_int; 3], maxTextureCubemapLayered: [c_int; 2], maxSurface1D: c_int,
    maxSurface2D: [c_int; 2], maxSurface3D: [c_int; 3], maxSurface1DLayered: [c_int; 2],
    maxSurface2DLayered: [c_int; 3], maxSurfaceCubemap: c_int, maxSurfaceCubemapLayered: [c_int; 2],
    surfaceAlignment: u64, concurrentKernels: c_int, ECCEnabled: c_int, pciBusID: c_int,
    pciDeviceID: c_int, pciDomainID: c_int, tccDriver: c_int, asyncEngineCount: c_int,
    unifiedAddressing: c_int, memoryClockRate: c_int, memoryBusWidth: c_int, l2CacheSize: c_int,
    persistingL2CacheMaxSize: c_int, maxThreadsPerMultiProcessor: c_int, streamPrioritiesSupported: c_int,
    globalL1CacheSupported: c_int, localL1CacheSupported: c_int, sharedMemPerMultiprocessor: u64,
    regsPerMultiprocessor: c_int, managedMemory: c_int, isMultiGpuBoard: c_int,
    multiGpuBoardGroupID: c_int, hostNativeAtomicSupported: c_int,
    singleToDoublePrecisionPerfRatio: c_int, pageableMemoryAccess: c_int, concurrentManagedAccess: c_int,
    computePreemptionSupported: c_int, canUseHostPointerForRegisteredMem: c_int, cooperativeLaunch: c_int,
    cooperativeMultiDeviceLaunch: c_int, sharedMemPerBlockOptin: u64,
    pageableMemoryAccessUsesHostPageTables: c_int, directManagedMemAccessFromHost: c_int,
    maxBlocksPerMultiProcessor: c_int, accessPolicyMaxWindowSize: c_int, reservedSharedMemPerBlock: u64,
    hostRegisterSupported: c_int, sparseHipArraySupported: c_int, hostRegisterReadOnlySupported: c_int,
    timelineSemaphoreInteropSupported: c_int, memoryPoolsSupported: c_int, gpuDirectRDMASupported: c_int,
    gpuDirectRDMAFlushWritesOptions: c_uint, gpuDirectRDMAWritesOrdering: c_int,
    memoryPoolSupportedHandleTypes: c_uint, deferredMappingHipArraySupported: c_int,
    ipcEventSupported: c_int, clusterLaunch: c_int, unifiedFunctionPointers: c_int, reserved: [c_int; 63],
    hipReserved: [c_int; 32], gcnArchName: [u8; 256], maxSharedMemoryPerMultiProcessor: u64,
    clockInstructionRate: c_int, arch: u32, hdpMemFlushCntl: Address, hdpRegFlushCntl: Address,
    cooperativeMultiDeviceUnmatchedFunc: c_int, cooperativeMultiDeviceUnmatchedGridDim: c_int,
    cooperativeMultiDeviceUnmatchedBlockDim: c_int, cooperativeMultiDeviceUnmatchedSharedMem: c_int,
    isLargeBar: c_int, asicRevision: c_int,
}

old_layout! {
    name: [u8; 256], totalGlobalMem: u64, sharedMemPerBlock: u64, regsPerBlock: c_int, warpSize: c_int,
    maxThreadsPerBlock: c_int, maxThreadsDim: [c_int; 3], maxGridSize: [c_int; 3], clockRate: c_int,
    memoryClockRate: c_int, memoryBusWidth: c_int, totalConstMem: u64, major: c_int, minor: c_int,
    multiProcessorCount: c_int, l2CacheSize: c_int, maxThreadsPerMultiProcessor: c_int,
    computeMode: c_int, clockInstructionRate: c_int, arch: u32, concurrentKernels: c_int,
    pciDomainID: c_int, pciBusID: c_int, pciDeviceID: c_int, maxSharedMemoryPerMultiProcessor: u64,
    isMultiGpuBoard: c_int, canMapHostMemory: c_int,
    ;
    gcnArchName: [u8; 256], integrated: c_int, cooperativeLaunch: c_int,
    cooperativeMultiDeviceLaunch: c_int, maxTexture1DLinear: c_int, maxTexture1D: c_int,
    maxTexture2D: [c_int; 2], maxTexture3D: [c_int; 3], hdpMemFlushCntl: Address,
    hdpRegFlushCntl: Address, memPitch: u64, textureAlignment: u64, texturePitchAlignment: u64,
    kernelExecTimeoutEnabled: c_int, ECCEnabled: c_int, tccDriver: c_int,
    cooperativeMultiDeviceUnmatchedFunc: c_int, cooperativeMultiDeviceUnmatchedGridDim: c_int,
    cooperativeMultiDeviceUnmatchedBlockDim: c_int, cooperativeMultiDeviceUnmatchedSharedMem: c_int,
    isLargeBar: c_int, asicRevision: c_int, managedMemory: c_int, directManagedMemAccessFromHost: c_int,
    concurrentManagedAccess: c_int, pageableMemoryAccess: c_int,
    pageableMemoryAccessUsesHostPageTables: c_int,
}

const _: () = assert!(
    size_of::<Properties>() == 1472 && std::mem::offset_of!(Properties, gcnArchName) == 1160
);
const _: () = assert!(
    size_of::<OldProperties>() == 792 && std::mem::offset_of!(OldProperties, gcnArchName) == 396
);

impl Properties {
    pub fn zeroed() -> Self {
        // SAFETY: every field is an integer or an array of them.
        unsafe { std::mem::zeroed() }
    }
}
