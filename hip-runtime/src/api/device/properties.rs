//! A device's properties. What Coxa lacks is reported as 0.

use coxa_core::machine::{DeviceInfo, Machine};
use hsa_backend::generation::ImageFormat;
use hsa_backend::image::{MAX_BUFFER_TEXELS, MAX_SIDE, MAX_SLICES};

use crate::api::prelude::*;
use crate::api::types::memory::handle_type;
use crate::api::types::properties::{
    MAX_PITCH, OldProperties, PITCH_ALIGNMENT, Properties, arch_feature, compute_capability, padded,
};
use crate::launch::{MAX_BLOCK_SIZE, MAX_GRID_SIZE};

const ARCH_FEATURES: u32 = arch_feature::ATOMICS
    | arch_feature::DOUBLES
    | arch_feature::WARP_FUNCTIONS
    | arch_feature::THREAD_FENCE_SYSTEM
    | arch_feature::GRID_3D;
const REGISTERS_PER_BLOCK: c_int = 64 << 10;
/// The rate of `clock()` that AMD's runtime reports, in kHz.
const INSTRUCTION_CLOCK_RATE: c_int = 1_000_000;
/// The last byte of the name's field is its NUL.
const MAX_NAME_LENGTH: usize = 255;

/// All the properties but the name and the cache size, for each of which a file must be read.
pub(super) fn cheap_properties(device: &DeviceInfo) -> Properties {
    let model = &device.model;
    let node = &device.model.node;
    let lds = u64::from(node.lds_size);
    let cooperative = model.runs_cooperative_grids().into();
    let capability = compute_capability(model.version);
    let threads = model.threads_per_multiprocessor() as c_int;
    Properties {
        uuid: padded(&device.uuid()),
        gcnArchName: padded(&model.target.to_string()),
        major: capability.major,
        minor: capability.minor,
        asicRevision: node.asic_revision() as c_int,
        arch: ARCH_FEATURES,
        pciDomainID: node.pci.0 as c_int,
        pciBusID: node.pci.1.into(),
        pciDeviceID: node.pci.2.into(),
        multiGpuBoardGroupID: node.pci.2.into(),
        clockRate: node.clock_mhz as c_int * 1000,
        clockInstructionRate: INSTRUCTION_CLOCK_RATE,

        multiProcessorCount: model.multiprocessors() as c_int,
        warpSize: node.wave_size as c_int,
        maxThreadsPerBlock: MAX_BLOCK_SIZE as c_int,
        maxThreadsDim: [MAX_BLOCK_SIZE as c_int; 3],
        maxGridSize: MAX_GRID_SIZE.map(|length| length as c_int),
        maxThreadsPerMultiProcessor: threads,
        maxBlocksPerMultiProcessor: threads / MAX_BLOCK_SIZE as c_int,
        regsPerBlock: REGISTERS_PER_BLOCK,
        regsPerMultiprocessor: REGISTERS_PER_BLOCK,
        sharedMemPerBlock: lds,
        sharedMemPerBlockOptin: lds,
        sharedMemPerMultiprocessor: lds,
        maxSharedMemoryPerMultiProcessor: lds,
        cooperativeLaunch: cooperative,
        cooperativeMultiDeviceLaunch: cooperative,
        cooperativeMultiDeviceUnmatchedFunc: cooperative,
        cooperativeMultiDeviceUnmatchedGridDim: cooperative,
        cooperativeMultiDeviceUnmatchedBlockDim: cooperative,
        cooperativeMultiDeviceUnmatchedSharedMem: cooperative,

        totalGlobalMem: node.vram.size,
        totalConstMem: i32::MAX as u64,
        memoryClockRate: node.vram.clock_mhz as c_int * 1000,
        memoryBusWidth: node.vram.width as c_int,
        isLargeBar: node.vram.large_bar.into(),
        memPitch: MAX_PITCH,
        // Programs round pitches by these, and would divide by a 0.
        textureAlignment: PITCH_ALIGNMENT,
        texturePitchAlignment: PITCH_ALIGNMENT,
        surfaceAlignment: PITCH_ALIGNMENT,
        globalL1CacheSupported: 1,
        localL1CacheSupported: 1,
        hostNativeAtomicSupported: node.host_atomics.into(),
        asyncEngineCount: node.sdma_engines as c_int,

        concurrentKernels: 1,
        deviceOverlap: 1,
        streamPrioritiesSupported: 1,
        computePreemptionSupported: 1,
        canMapHostMemory: 1,
        unifiedAddressing: 1,
        hostRegisterSupported: 1,
        hostRegisterReadOnlySupported: 1,
        canUseHostPointerForRegisteredMem: 1,
        managedMemory: 1,
        concurrentManagedAccess: 1,
        pageableMemoryAccess: (model.target.xnack == Some(true)).into(),
        memoryPoolsSupported: 1,
        memoryPoolSupportedHandleTypes: handle_type::POSIX_FILE_DESCRIPTOR,
        ipcEventSupported: 1,
        timelineSemaphoreInteropSupported: 1,
        ..image_limits(model.generation.images.as_ref())
    }
}

/// The limits of textures and surfaces, with all else 0.
fn image_limits(images: Option<&ImageFormat>) -> Properties {
    let Some(images) = images else {
        return Properties::zeroed();
    };
    let (side, slices) = (MAX_SIDE as c_int, MAX_SLICES as c_int);
    let side_if_full = if images.samples_fully { side } else { 0 };
    Properties {
        maxTexture1D: side,
        maxTexture1DMipmap: side_if_full,
        maxTexture1DLinear: MAX_BUFFER_TEXELS as c_int,
        maxTexture1DLayered: [side, slices],
        maxTexture2D: [side; 2],
        maxTexture2DMipmap: [side_if_full; 2],
        // The pitch is in bytes, so this is the limit for the smallest texels.
        maxTexture2DLinear: [side, side, images.max_pitch() as c_int],
        maxTexture2DGather: [side_if_full; 2],
        maxTexture2DLayered: [side, side, slices],
        maxTexture3D: [side, side, slices],
        maxTextureCubemap: side,
        maxSurface1D: side,
        maxSurface1DLayered: [side, slices],
        maxSurface2D: [side; 2],
        maxSurface2DLayered: [side, side, slices],
        maxSurface3D: [side, side, slices],
        maxSurfaceCubemap: side,
        ..Properties::zeroed()
    }
}

fn properties(device: &DeviceInfo) -> Properties {
    let name = device.name();
    let l2 = device.l2_size() as c_int;
    let name = padded(name.get(..MAX_NAME_LENGTH).unwrap_or(name));
    Properties {
        name,
        l2CacheSize: l2,
        persistingL2CacheMaxSize: l2,
        ..cheap_properties(device)
    }
}

#[entry_point(node = "6.0", sonames = [6, 7])]
fn hipGetDevicePropertiesR0600(
    Query { machine, .. }: Query,
    out: Out<Properties>,
    device: c_int,
) -> Result {
    out.fill(|| Ok(properties(machine.device(device)?)))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", sonames = [6, 7], name = hipGetDevicePropertiesR0000)]
fn hipGetDeviceProperties(
    Query { machine, .. }: Query,
    out: Out<OldProperties>,
    device: c_int,
) -> Result {
    out.fill(|| {
        let device = machine.device(device)?;
        let capability = compute_capability(device.model.version);
        let gcn_arch = capability.major * 100 + capability.minor * 10 + capability.stepping;
        Ok(OldProperties::from_current(&properties(device), gcn_arch))
    })
}

/// The first device that falls short of `wanted` in the fewest ways.
fn choose(machine: &Machine, wanted: &Properties) -> c_int {
    let shortfalls = |device| {
        let pairs = measures(&properties(device))
            .into_iter()
            .zip(measures(wanted));
        pairs.filter(|(has, wants)| has < wants).count()
    };
    let best = machine
        .devices
        .iter()
        .enumerate()
        .min_by_key(|(_, device)| shortfalls(device));
    best.map_or(0, |(ordinal, _)| ordinal as c_int)
}

/// The properties by which a device is chosen. More of each is better.
fn measures(of: &Properties) -> [i128; 13] {
    [
        i128::from(of.major) * 100 + i128::from(of.minor),
        of.maxThreadsPerBlock.into(),
        of.multiProcessorCount.into(),
        of.maxThreadsPerMultiProcessor.into(),
        of.memoryClockRate.into(),
        of.memoryBusWidth.into(),
        of.l2CacheSize.into(),
        of.regsPerBlock.into(),
        of.warpSize.into(),
        of.totalGlobalMem.into(),
        of.sharedMemPerBlock.into(),
        of.totalConstMem.into(),
        of.maxSharedMemoryPerMultiProcessor.into(),
    ]
}

#[entry_point(node = "6.0", sonames = [6, 7])]
fn hipChooseDeviceR0600(
    Query { machine, .. }: Query,
    device: Out<c_int>,
    wanted: Option<&Properties>,
) -> Result {
    device.set(choose(machine, required(wanted, "the properties")?))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", sonames = [6, 7], name = hipChooseDeviceR0000)]
fn hipChooseDevice(
    Query { machine, .. }: Query,
    device: Out<c_int>,
    wanted: Option<&OldProperties>,
) -> Result {
    device.set(choose(
        machine,
        &required(wanted, "the properties")?.to_current(),
    ))
}
