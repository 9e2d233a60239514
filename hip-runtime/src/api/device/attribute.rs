//! A device's attributes. Most are fields of its properties under another name.

use coxa_core::machine::DeviceInfo;

use super::properties::cheap_properties;
use crate::api::prelude::*;
use crate::api::types::device_attribute::*;

#[entry_point(node = "4.2")]
unsafe fn hipDeviceGetAttribute(
    Query { machine, .. }: Query,
    value: Array<c_int>,
    attribute: u32,
    device: c_int,
) -> Result {
    ensure!(
        !value.is_null(),
        InvalidValue,
        "a pointer for the result is null"
    );
    let device = machine.device(device)?;
    match attribute {
        // These two are pointers to registers, which are not mapped.
        HDP_MEM_FLUSH_CNTL | HDP_REG_FLUSH_CNTL => {
            value.cast::<Address>().write_one("the value", 0)
        }
        _ => value.write_one("the value", number(device, attribute)?),
    }
}

fn number(device: &DeviceInfo, attribute: u32) -> Result<c_int> {
    let all = cheap_properties(device);
    let node = &device.model.node;
    let clamp = |size: u64| size.min(c_int::MAX as u64) as c_int;
    Ok(match attribute {
        ECC_ENABLED => all.ECCEnabled,
        ACCESS_POLICY_MAX_WINDOW_SIZE => all.accessPolicyMaxWindowSize,
        ASYNC_ENGINE_COUNT => all.asyncEngineCount,
        CAN_MAP_HOST_MEMORY => all.canMapHostMemory,
        CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM => all.canUseHostPointerForRegisteredMem,
        CLOCK_RATE => all.clockRate,
        COMPUTE_MODE => all.computeMode,
        COMPUTE_PREEMPTION_SUPPORTED => all.computePreemptionSupported,
        CONCURRENT_KERNELS => all.concurrentKernels,
        CONCURRENT_MANAGED_ACCESS => all.concurrentManagedAccess,
        COOPERATIVE_LAUNCH => all.cooperativeLaunch,
        COOPERATIVE_MULTI_DEVICE_LAUNCH => all.cooperativeMultiDeviceLaunch,
        DEVICE_OVERLAP => all.deviceOverlap,
        DIRECT_MANAGED_MEM_ACCESS_FROM_HOST => all.directManagedMemAccessFromHost,
        GLOBAL_L1_CACHE_SUPPORTED => all.globalL1CacheSupported,
        HOST_NATIVE_ATOMIC_SUPPORTED => all.hostNativeAtomicSupported,
        INTEGRATED => all.integrated,
        IS_MULTI_GPU_BOARD => all.isMultiGpuBoard,
        KERNEL_EXEC_TIMEOUT => all.kernelExecTimeoutEnabled,
        L2_CACHE_SIZE | PERSISTING_L2_CACHE_MAX_SIZE => device.l2_size() as c_int,
        LOCAL_L1_CACHE_SUPPORTED => all.localL1CacheSupported,
        LUID_DEVICE_NODE_MASK => all.luidDeviceNodeMask as c_int,
        COMPUTE_CAPABILITY_MAJOR => all.major,
        MANAGED_MEMORY => all.managedMemory,
        MAX_BLOCKS_PER_MULTI_PROCESSOR => all.maxBlocksPerMultiProcessor,
        MAX_BLOCK_DIM_X => all.maxThreadsDim[0],
        MAX_BLOCK_DIM_Y => all.maxThreadsDim[1],
        MAX_BLOCK_DIM_Z => all.maxThreadsDim[2],
        MAX_GRID_DIM_X => all.maxGridSize[0],
        MAX_GRID_DIM_Y => all.maxGridSize[1],
        MAX_GRID_DIM_Z => all.maxGridSize[2],
        MAX_SURFACE_1D => all.maxSurface1D,
        MAX_SURFACE_1D_LAYERED => all.maxSurface1DLayered[0],
        MAX_SURFACE_2D => all.maxSurface2D[0],
        MAX_SURFACE_2D_LAYERED => all.maxSurface2DLayered[0],
        MAX_SURFACE_3D => all.maxSurface3D[0],
        MAX_SURFACE_CUBEMAP => all.maxSurfaceCubemap,
        MAX_SURFACE_CUBEMAP_LAYERED => all.maxSurfaceCubemapLayered[0],
        MAX_TEXTURE_1D_WIDTH => all.maxTexture1D,
        MAX_TEXTURE_1D_LAYERED => all.maxTexture1DLayered[0],
        MAX_TEXTURE_1D_LINEAR => all.maxTexture1DLinear,
        MAX_TEXTURE_1D_MIPMAP => all.maxTexture1DMipmap,
        MAX_TEXTURE_2D_WIDTH => all.maxTexture2D[0],
        MAX_TEXTURE_2D_HEIGHT => all.maxTexture2D[1],
        MAX_TEXTURE_2D_GATHER => all.maxTexture2DGather[0],
        MAX_TEXTURE_2D_LAYERED => all.maxTexture2DLayered[0],
        MAX_TEXTURE_2D_LINEAR => all.maxTexture2DLinear[0],
        MAX_TEXTURE_2D_MIPMAP => all.maxTexture2DMipmap[0],
        MAX_TEXTURE_3D_WIDTH => all.maxTexture3D[0],
        MAX_TEXTURE_3D_HEIGHT => all.maxTexture3D[1],
        MAX_TEXTURE_3D_DEPTH => all.maxTexture3D[2],
        MAX_TEXTURE_3D_ALT => all.maxTexture3DAlt[0],
        MAX_TEXTURE_CUBEMAP => all.maxTextureCubemap,
        MAX_TEXTURE_CUBEMAP_LAYERED => all.maxTextureCubemapLayered[0],
        IMAGE_SUPPORT => device.model.generation.images.is_some().into(),
        MAX_THREADS_DIM | MAX_THREADS_PER_BLOCK => all.maxThreadsPerBlock,
        MAX_THREADS_PER_MULTI_PROCESSOR => all.maxThreadsPerMultiProcessor,
        MAX_PITCH => clamp(all.memPitch),
        MEMORY_BUS_WIDTH => all.memoryBusWidth,
        MEMORY_CLOCK_RATE => all.memoryClockRate,
        COMPUTE_CAPABILITY_MINOR => all.minor,
        MULTI_GPU_BOARD_GROUP_ID => all.multiGpuBoardGroupID,
        MULTIPROCESSOR_COUNT => all.multiProcessorCount,
        PAGEABLE_MEMORY_ACCESS => all.pageableMemoryAccess,
        PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES => all.pageableMemoryAccessUsesHostPageTables,
        PCI_BUS_ID => all.pciBusID,
        PCI_DEVICE_ID => all.pciDeviceID,
        PCI_DOMAIN_ID => all.pciDomainID,
        MAX_REGISTERS_PER_BLOCK => all.regsPerBlock,
        MAX_REGISTERS_PER_MULTIPROCESSOR => all.regsPerMultiprocessor,
        RESERVED_SHARED_MEM_PER_BLOCK => clamp(all.reservedSharedMemPerBlock),
        MAX_SHARED_MEMORY_PER_BLOCK => clamp(all.sharedMemPerBlock),
        SHARED_MEM_PER_BLOCK_OPTIN => clamp(all.sharedMemPerBlockOptin),
        SHARED_MEM_PER_MULTIPROCESSOR => clamp(all.sharedMemPerMultiprocessor),
        SINGLE_TO_DOUBLE_PRECISION_PERF_RATIO => all.singleToDoublePrecisionPerfRatio,
        STREAM_PRIORITIES_SUPPORTED => all.streamPrioritiesSupported,
        SURFACE_ALIGNMENT => clamp(all.surfaceAlignment),
        TCC_DRIVER => all.tccDriver,
        TEXTURE_ALIGNMENT => clamp(all.textureAlignment),
        TEXTURE_PITCH_ALIGNMENT => clamp(all.texturePitchAlignment),
        TOTAL_CONSTANT_MEMORY => clamp(all.totalConstMem),
        TOTAL_GLOBAL_MEM => clamp(all.totalGlobalMem),
        UNIFIED_ADDRESSING => all.unifiedAddressing,
        WARP_SIZE => all.warpSize,
        MEMORY_POOLS_SUPPORTED => all.memoryPoolsSupported,
        VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED => 1,
        HOST_REGISTER_SUPPORTED => all.hostRegisterSupported,
        MEMORY_POOL_SUPPORTED_HANDLE_TYPES => all.memoryPoolSupportedHandleTypes as c_int,
        CLOCK_INSTRUCTION_RATE => all.clockInstructionRate,
        MAX_SHARED_MEMORY_PER_MULTIPROCESSOR => clamp(all.maxSharedMemoryPerMultiProcessor),
        COOPERATIVE_MULTI_DEVICE_UNMATCHED_FUNC
        | COOPERATIVE_MULTI_DEVICE_UNMATCHED_GRID_DIM
        | COOPERATIVE_MULTI_DEVICE_UNMATCHED_BLOCK_DIM
        | COOPERATIVE_MULTI_DEVICE_UNMATCHED_SHARED_MEM => all.cooperativeMultiDeviceLaunch,
        IS_LARGE_BAR => all.isLargeBar,
        ASIC_REVISION => all.asicRevision,
        CAN_USE_STREAM_WAIT_VALUE | FINE_GRAIN_SUPPORT => 1,
        PHYSICAL_MULTI_PROCESSOR_COUNT => all.multiProcessorCount,
        WALL_CLOCK_RATE => device.chip()?.counter_khz as c_int,
        NUMBER_OF_XCCS => node.xccs as c_int,
        MAX_AVAILABLE_VGPRS_PER_THREAD => device.model.max_vgprs() as c_int,
        PCI_CHIP_ID => node.device_id as c_int,
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipDeviceAttribute_t that has a number", attribute as i32
            ));
        }
    })
}
