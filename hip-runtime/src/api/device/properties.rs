//! A device's properties and attributes. What Coxa lacks, such as textures, is reported as 0.

use crate::api::prelude::*;
use crate::api::types::properties::{OldProperties, Properties};
use crate::launch::{MAX_BLOCK_SIZE, MAX_GRID_SIZE};
use coxa_core::machine::{DeviceInfo, Machine};

/// The bits of `hipDeviceArch_t`: all but funnel shifts, extended barriers, surfaces and nested launches.
const ARCH_FEATURES: u32 = 0x7ff | 1 << 12 | 1 << 15;
/// Rows of pitched memory start at multiples of this.
pub(in crate::api) const PITCH_ALIGNMENT: u64 = 256;
pub(in crate::api) const MAX_PITCH: u64 = i32::MAX as u64;
const REGISTERS_PER_BLOCK: c_int = 64 << 10;
/// The rate of `clock()` that AMD's runtime reports, in kHz.
const INSTRUCTION_CLOCK_RATE: c_int = 1_000_000;

pub(in crate::api) fn text<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|index| text.as_bytes().get(index).copied().unwrap_or(0))
}

pub(in crate::api) fn capability(device: &DeviceInfo) -> (c_int, c_int) {
    let version = device.model.version as c_int;
    (version / 10000, version / 100 % 100)
}

/// Everything but the name and the cache size, which take a file each to find.
fn cheap_properties(device: &DeviceInfo) -> Properties {
    let (model, node) = (&device.model, &device.model.node);
    let (lds, cooperative) = (u64::from(node.lds_size), model.runs_cooperative_grids().into());
    let ((major, minor), threads) = (capability(device), model.threads_per_multiprocessor() as c_int);
    Properties {
        uuid: text(&device.uuid()),
        gcnArchName: text(&model.target.to_string()),
        major,
        minor,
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
        memoryPoolsSupported: 1,
        memoryPoolSupportedHandleTypes: 1,
        ipcEventSupported: 1,
        timelineSemaphoreInteropSupported: 1,
        ..Properties::zeroed()
    }
}

fn properties(device: &DeviceInfo) -> Properties {
    let (name, l2) = (device.name(), device.l2_size() as c_int);
    let name = text(name.get(..255).unwrap_or(name));
    Properties { name, l2CacheSize: l2, persistingL2CacheMaxSize: l2, ..cheap_properties(device) }
}

#[entry_point(node = "6.0", sonames = [6, 7])]
fn hipGetDevicePropertiesR0600(Query { machine, .. }: Query, out: Out<Properties>, device: c_int) -> Result {
    out.fill(|| Ok(properties(machine.device(device)?)))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.2", sonames = [6, 7], name = hipGetDevicePropertiesR0000)]
fn hipGetDeviceProperties(Query { machine, .. }: Query, out: Out<OldProperties>, device: c_int) -> Result {
    out.fill(|| {
        let device = machine.device(device)?;
        let ((major, minor), stepping) = (capability(device), device.model.version as c_int % 100);
        Ok(OldProperties::from_current(&properties(device), major * 100 + minor * 10 + stepping))
    })
}

/// The first device that falls short of `wanted` in the fewest ways.
fn choose(machine: &Machine, wanted: &Properties) -> c_int {
    let measures = |of: &Properties| {
        let small = [
            of.major * 100 + of.minor,
            of.maxThreadsPerBlock,
            of.multiProcessorCount,
            of.maxThreadsPerMultiProcessor,
        ];
        let more = [of.memoryClockRate, of.memoryBusWidth, of.l2CacheSize, of.regsPerBlock, of.warpSize];
        let sizes =
            [of.totalGlobalMem, of.sharedMemPerBlock, of.totalConstMem, of.maxSharedMemoryPerMultiProcessor];
        small.into_iter().chain(more).map(i128::from).chain(sizes.map(i128::from))
    };
    let shortfalls = |device| {
        measures(&properties(device)).zip(measures(wanted)).filter(|(has, wants)| has < wants).count()
    };
    (0..).zip(&machine.devices).min_by_key(|(_, device)| shortfalls(device)).map_or(0, |(ordinal, _)| ordinal)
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
    device.set(choose(machine, &required(wanted, "the properties")?.to_current()))
}

fn attribute(device: &DeviceInfo, attribute: u32) -> Result<c_int> {
    let (p, node) = (cheap_properties(device), &device.model.node);
    let clamp = |size: u64| size.min(c_int::MAX as u64) as c_int;
    Ok(match attribute {
        0 => p.ECCEnabled,
        1 => p.accessPolicyMaxWindowSize,
        2 => p.asyncEngineCount,
        3 => p.canMapHostMemory,
        4 => p.canUseHostPointerForRegisteredMem,
        5 => p.clockRate,
        6 => p.computeMode,
        7 => p.computePreemptionSupported,
        8 => p.concurrentKernels,
        9 => p.concurrentManagedAccess,
        10 => p.cooperativeLaunch,
        11 => p.cooperativeMultiDeviceLaunch,
        12 => p.deviceOverlap,
        13 => p.directManagedMemAccessFromHost,
        14 => p.globalL1CacheSupported,
        15 => p.hostNativeAtomicSupported,
        16 => p.integrated,
        17 => p.isMultiGpuBoard,
        18 => p.kernelExecTimeoutEnabled,
        // The L2 cache, and its persisting part.
        19 | 70 => device.l2_size() as c_int,
        20 => p.localL1CacheSupported,
        22 => p.luidDeviceNodeMask as c_int,
        23 => p.major,
        24 => p.managedMemory,
        25 => p.maxBlocksPerMultiProcessor,
        26..=28 => p.maxThreadsDim[attribute as usize - 26],
        29..=31 => p.maxGridSize[attribute as usize - 29],
        // The limits of surfaces and textures.
        32..=54 => 0,
        // Image support. The message lets a log show why a program left something out.
        10014 => {
            log::info!(target: "images", "images are not supported");
            0
        }
        55 | 56 => p.maxThreadsPerBlock,
        57 => p.maxThreadsPerMultiProcessor,
        58 => clamp(p.memPitch),
        59 => p.memoryBusWidth,
        60 => p.memoryClockRate,
        61 => p.minor,
        62 => p.multiGpuBoardGroupID,
        63 => p.multiProcessorCount,
        65 => p.pageableMemoryAccess,
        66 => p.pageableMemoryAccessUsesHostPageTables,
        67 => p.pciBusID,
        68 => p.pciDeviceID,
        69 => p.pciDomainID,
        71 => p.regsPerBlock,
        72 => p.regsPerMultiprocessor,
        73 => clamp(p.reservedSharedMemPerBlock),
        74 => clamp(p.sharedMemPerBlock),
        75 => clamp(p.sharedMemPerBlockOptin),
        76 => clamp(p.sharedMemPerMultiprocessor),
        77 => p.singleToDoublePrecisionPerfRatio,
        78 => p.streamPrioritiesSupported,
        79 => clamp(p.surfaceAlignment),
        80 => p.tccDriver,
        81 => clamp(p.textureAlignment),
        82 => clamp(p.texturePitchAlignment),
        83 => clamp(p.totalConstMem),
        84 => clamp(p.totalGlobalMem),
        85 => p.unifiedAddressing,
        87 => p.warpSize,
        88 => p.memoryPoolsSupported,
        // Virtual memory management.
        89 => 1,
        90 => p.hostRegisterSupported,
        91 => p.memoryPoolSupportedHandleTypes as c_int,
        10000 => p.clockInstructionRate,
        10002 => clamp(p.maxSharedMemoryPerMultiProcessor),
        10007..=10010 => p.cooperativeMultiDeviceLaunch,
        10011 => p.isLargeBar,
        10012 => p.asicRevision,
        // Waiting for a value in a stream, and fine-grained memory.
        10013 | 10016 => 1,
        // Physical multiprocessors.
        10015 => p.multiProcessorCount,
        // The wall clock's rate.
        10017 => device.chip()?.counter_khz as c_int,
        // XCCs.
        10018 => node.xccs as c_int,
        // The most vector registers of a thread.
        10019 => device.model.max_vgprs() as c_int,
        10020 => node.device_id as c_int,
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipDeviceAttribute_t that has a number", attribute as i32
            ));
        }
    })
}

#[entry_point(node = "4.2")]
fn hipDeviceGetAttribute(
    Query { machine, .. }: Query,
    value: Array<c_int>,
    code: u32,
    device: c_int,
) -> Result {
    const HDP_FLUSH_REGISTERS: [u32; 2] = [10005, 10006];
    ensure!(!value.is_null(), InvalidValue, "a pointer for the result is null");
    let device = machine.device(device)?;
    // These two are pointers. The registers are not mapped.
    if HDP_FLUSH_REGISTERS.contains(&code) {
        return value.cast::<Address>().write(1, "the value", [0]).map(drop);
    }
    value.write(1, "the value", [attribute(device, code)?]).map(drop)
}
