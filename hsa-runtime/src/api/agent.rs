//! Listing the agents, and their attributes and caches.

use std::ffi::CString;
use std::sync::LazyLock;

use device_rocm::topology::{Cache, CpuNode, PciAddress};

use super::prelude::*;
use super::{extension, image};
use crate::clock;
use crate::handles::Tag;
use crate::isa::Isa;
use crate::queue::{MAX_PACKETS, MIN_PACKETS, kind};

/// `hsa_agent_info_t`, `hsa_amd_agent_info_t` and `hsa_ext_agent_info_t`.
mod attribute {
    pub const NAME: u32 = 0;
    pub const VENDOR_NAME: u32 = 1;
    pub const FEATURE: u32 = 2;
    pub const MACHINE_MODEL: u32 = 3;
    pub const PROFILE: u32 = 4;
    pub const DEFAULT_FLOAT_ROUNDING_MODE: u32 = 5;
    pub const WAVEFRONT_SIZE: u32 = 6;
    pub const WORKGROUP_DIM: u32 = 7;
    pub const WORKGROUP_SIZE: u32 = 8;
    pub const GRID_DIM: u32 = 9;
    pub const GRID_SIZE: u32 = 10;
    pub const FBARRIER_SIZE: u32 = 11;
    pub const QUEUES_MAX: u32 = 12;
    pub const QUEUE_MIN_SIZE: u32 = 13;
    pub const QUEUE_MAX_SIZE: u32 = 14;
    pub const QUEUE_TYPE: u32 = 15;
    pub const NODE: u32 = 16;
    pub const DEVICE: u32 = 17;
    pub const CACHE_SIZE: u32 = 18;
    pub const ISA: u32 = 19;
    pub const EXTENSIONS: u32 = 20;
    pub const VERSION_MAJOR: u32 = 21;
    pub const VERSION_MINOR: u32 = 22;
    pub const BASE_PROFILE_ROUNDING_MODES: u32 = 23;
    pub const FAST_F16_OPERATION: u32 = 24;
    pub const CHIP_ID: u32 = 0xA000;
    pub const CACHELINE_SIZE: u32 = 0xA001;
    pub const COMPUTE_UNIT_COUNT: u32 = 0xA002;
    pub const MAX_CLOCK_FREQUENCY: u32 = 0xA003;
    pub const DRIVER_NODE_ID: u32 = 0xA004;
    pub const MAX_ADDRESS_WATCH_POINTS: u32 = 0xA005;
    pub const BDFID: u32 = 0xA006;
    pub const MEMORY_WIDTH: u32 = 0xA007;
    pub const MEMORY_MAX_FREQUENCY: u32 = 0xA008;
    pub const PRODUCT_NAME: u32 = 0xA009;
    pub const MAX_WAVES_PER_CU: u32 = 0xA00A;
    pub const NUM_SIMDS_PER_CU: u32 = 0xA00B;
    pub const NUM_SHADER_ENGINES: u32 = 0xA00C;
    pub const NUM_SHADER_ARRAYS_PER_SE: u32 = 0xA00D;
    pub const HDP_FLUSH: u32 = 0xA00E;
    pub const DOMAIN: u32 = 0xA00F;
    pub const COOPERATIVE_QUEUES: u32 = 0xA010;
    pub const UUID: u32 = 0xA011;
    pub const ASIC_REVISION: u32 = 0xA012;
    pub const SVM_DIRECT_HOST_ACCESS: u32 = 0xA013;
    pub const COOPERATIVE_COMPUTE_UNIT_COUNT: u32 = 0xA014;
    pub const MEMORY_AVAIL: u32 = 0xA015;
    pub const TIMESTAMP_FREQUENCY: u32 = 0xA016;
    pub const ASIC_FAMILY_ID: u32 = 0xA107;
    pub const UCODE_VERSION: u32 = 0xA108;
    pub const SDMA_UCODE_VERSION: u32 = 0xA109;
    pub const NUM_SDMA_ENG: u32 = 0xA10A;
    pub const NUM_SDMA_XGMI_ENG: u32 = 0xA10B;
    pub const IOMMU_SUPPORT: u32 = 0xA110;
    pub const NUM_XCC: u32 = 0xA111;
    pub const DRIVER_UID: u32 = 0xA112;
    pub const NEAREST_CPU: u32 = 0xA113;
    pub const MEMORY_PROPERTIES: u32 = 0xA114;
    pub const AQL_EXTENSIONS: u32 = 0xA115;
    pub const SCRATCH_LIMIT_MAX: u32 = 0xA116;
    pub const SCRATCH_LIMIT_CURRENT: u32 = 0xA117;
    pub const CLOCK_COUNTERS: u32 = 0xA118;
}

/// `hsa_cache_info_t`.
mod cache_attribute {
    pub const NAME_LENGTH: u32 = 0;
    pub const NAME: u32 = 1;
    pub const LEVEL: u32 = 2;
    pub const SIZE: u32 = 3;
}

const DEVICE_TYPE_CPU: u32 = 0;
const DEVICE_TYPE_GPU: u32 = 1;
const FEATURE_KERNEL_DISPATCH: u32 = 1;
const COHERENCY_TYPE_NONCOHERENT: u32 = 1;
/// As AMD's runtime says. The kernel's own limit is higher.
const MAX_QUEUES: u32 = 128;
/// For a cache whose line the kernel does not state.
const USUAL_CACHE_LINE: u32 = 64;

pub fn hsa_iterate_agents(hsa: Hsa, callback: Option<Visit>, data: u64) -> Result {
    let callback = required(callback, "the callback")?;
    each(hsa.agents.all(), |agent| callback(agent.handle(), data))
}

pub fn hsa_agent_get_info(hsa: Hsa, agent: u64, attribute: u32, value: Value) -> Result {
    use attribute::*;
    let agent = hsa.agents.get(agent)?;
    match (attribute, agent) {
        (NAME, _) => value.set_name(hsa.agents.name(agent)),
        (MACHINE_MODEL, _) => value.set(MACHINE_MODEL_LARGE),
        (DEFAULT_FLOAT_ROUNDING_MODE | BASE_PROFILE_ROUNDING_MODES, _) => {
            value.set(ROUNDING_MODE_NEAR)
        }
        (QUEUE_TYPE, _) => value.set(kind::MULTI),
        (NODE | DRIVER_NODE_ID, _) => value.set(hsa.agents.node_index(agent)),
        (CACHE_SIZE, _) => value.set(cache_sizes(hsa.agents.caches(agent))),
        (VERSION_MAJOR | VERSION_MINOR, _) => value.set(HSA_VERSION),
        (image::FIRST_ATTRIBUTE..=image::LAST_ATTRIBUTE, _) => {
            image::hsa_amd_image_get_info_max_dim(hsa, agent.handle(), attribute, value)
        }
        // No agent has the IOMMUv2, the HDP flush registers, or any of these properties.
        (IOMMU_SUPPORT, _) => value.set(0_u32),
        (HDP_FLUSH, _) => value.set([0_u64; 2]),
        (MEMORY_PROPERTIES | AQL_EXTENSIONS | SCRATCH_LIMIT_CURRENT, _) => value.set(0_u64),
        (_, Agent::Cpu(index)) => cpu_info(hsa, &hsa.agents.cpus[index], attribute, &value),
        (_, Agent::Gpu(index)) => gpu_info(hsa, index, attribute, &value),
    }
}

/// The bytes at each level.
fn cache_sizes(caches: &[Cache]) -> [u32; 4] {
    let of_level = |level: usize| {
        caches
            .iter()
            .find(|cache| cache.level as usize == level + 1)
    };
    std::array::from_fn(|level| {
        of_level(level).map_or(0, |cache| cache.size_kib.saturating_mul(1024))
    })
}

fn cpu_info(hsa: Hsa, cpu: &CpuNode, attribute: u32, value: &Value) -> Result {
    use attribute::*;
    match attribute {
        PRODUCT_NAME => value.set_name(hsa.agents.name(Agent::Cpu(0))),
        VENDOR_NAME => value.set_name("CPU"),
        UUID => value.set(*b"CPU-XX\0"),
        DEVICE => value.set(DEVICE_TYPE_CPU),
        PROFILE => value.set(PROFILE_FULL),
        CACHELINE_SIZE => value.set(USUAL_CACHE_LINE),
        COMPUTE_UNIT_COUNT => value.set(cpu.cores),
        MAX_CLOCK_FREQUENCY => value.set(cpu.clock_mhz),
        MAX_ADDRESS_WATCH_POINTS => value.set(1_u32),
        SVM_DIRECT_HOST_ACCESS => value.set(true),
        TIMESTAMP_FREQUENCY => value.set(clock::FREQUENCY),
        // The rest are of GPUs alone, and are zeros of their types.
        FAST_F16_OPERATION => value.set(false),
        WORKGROUP_DIM => value.set([0_u16; 3]),
        GRID_DIM => value.set([0_u32; 3]),
        ISA | NEAREST_CPU | SCRATCH_LIMIT_MAX => value.set(0_u64),
        CLOCK_COUNTERS => value.set([0_u64; 4]),
        EXTENSIONS => value.set([0_u8; 128]),
        FEATURE
        | WAVEFRONT_SIZE
        | WORKGROUP_SIZE
        | GRID_SIZE..=QUEUE_MAX_SIZE
        | CHIP_ID
        | BDFID
        | MAX_WAVES_PER_CU..=NUM_SHADER_ARRAYS_PER_SE
        | DOMAIN
        | ASIC_REVISION
        | ASIC_FAMILY_ID..=NUM_SDMA_XGMI_ENG
        | NUM_XCC
        | DRIVER_UID => value.set(0_u32),
        _ => Err(unknown_attribute(attribute, "a CPU")),
    }
}

fn gpu_info(hsa: Hsa, index: usize, attribute: u32, value: &Value) -> Result {
    use attribute::*;
    let device = hsa.agents.device(index);
    let node = &device.model.node;
    let PciAddress(domain, bus, slot, function) = node.pci;
    match attribute {
        PRODUCT_NAME => value.set_name(device.name()),
        VENDOR_NAME => value.set_name("AMD"),
        UUID if node.unique_id == 0 => value.set(*b"GPU-XX\0"),
        UUID => value.set_bytes(format!("GPU-{}\0", device.uuid()).as_bytes()),
        DEVICE => value.set(DEVICE_TYPE_GPU),
        PROFILE => value.set(PROFILE_BASE),
        FEATURE => value.set(FEATURE_KERNEL_DISPATCH),
        FAST_F16_OPERATION => value.set(true),
        WAVEFRONT_SIZE => value.set(node.wave_size),
        WORKGROUP_DIM => value.set(WORKGROUP_MAX_DIM),
        WORKGROUP_SIZE => value.set(WORKGROUP_MAX_SIZE),
        GRID_DIM => value.set(GRID_MAX_DIM),
        GRID_SIZE => value.set(u32::MAX),
        FBARRIER_SIZE => value.set(FBARRIER_MAX_SIZE),
        QUEUES_MAX => value.set(MAX_QUEUES),
        QUEUE_MIN_SIZE => value.set(MIN_PACKETS),
        QUEUE_MAX_SIZE => value.set(MAX_PACKETS),
        ISA => value.set(Isa::all_of(&device.model)[0].handle()),
        EXTENSIONS => value.set(extension::mask(
            hsa.agents.device(index).model.generation.images.is_some(),
        )),
        CHIP_ID => value.set(node.device_id),
        CACHELINE_SIZE => {
            let caches = hsa.agents.caches(Agent::Gpu(index));
            let l2 = caches
                .iter()
                .find(|cache| cache.level == 2 && cache.line_size != 0);
            value.set(l2.map_or(USUAL_CACHE_LINE, |cache| cache.line_size))
        }
        COMPUTE_UNIT_COUNT | COOPERATIVE_COMPUTE_UNIT_COUNT => value.set(node.compute_units),
        MAX_CLOCK_FREQUENCY => value.set(node.clock_mhz),
        MAX_ADDRESS_WATCH_POINTS => value.set(node.watch_points()),
        BDFID => value.set(u32::from(bus) << 8 | u32::from(slot) << 3 | u32::from(function)),
        DOMAIN => value.set(domain),
        MEMORY_WIDTH => value.set(node.vram.width),
        MEMORY_MAX_FREQUENCY => value.set(node.vram.clock_mhz),
        MAX_WAVES_PER_CU => value.set(node.simds_per_cu * node.waves_per_simd),
        NUM_SIMDS_PER_CU => value.set(node.simds_per_cu),
        NUM_SHADER_ENGINES => value.set(node.shader_engines),
        NUM_SHADER_ARRAYS_PER_SE => value.set(node.arrays_per_engine),
        COOPERATIVE_QUEUES => value.set(device.model.runs_cooperative_grids()),
        ASIC_REVISION => value.set(node.asic_revision()),
        SVM_DIRECT_HOST_ACCESS => value.set(node.has_coherent_host_access()),
        TIMESTAMP_FREQUENCY => value.set(u64::from(device.chip()?.counter_khz) * 1000),
        ASIC_FAMILY_ID => value.set(device.chip()?.family),
        // AMD's runtime keeps ten bits of each, and programs compare with what it says.
        UCODE_VERSION => value.set(node.firmware_version % 1024),
        SDMA_UCODE_VERSION => value.set(node.sdma_firmware_version % 1024),
        NUM_SDMA_ENG => value.set(node.sdma_engines),
        NUM_SDMA_XGMI_ENG => value.set(node.xgmi_sdma_engines),
        NUM_XCC => value.set(node.xccs),
        DRIVER_UID => value.set(node.gpu_id),
        NEAREST_CPU => value.set(hsa.agents.nearest_cpu(index).handle()),
        // The size in each XCC's buffer descriptor has 32 bits.
        SCRATCH_LIMIT_MAX => value.set(u64::from(node.xccs) << 32),
        MEMORY_AVAIL => {
            let core = hsa.core()?;
            core.after_query();
            value.set(core.memory.free_vram(&core.system.gpus()[index])?)
        }
        CLOCK_COUNTERS => value.set(hsa.core()?.system.gpus()[index].vm().clock_counters()?),
        _ => Err(unknown_attribute(attribute, "a GPU")),
    }
}

/// No agent has either policy.
pub fn hsa_agent_get_exception_policies(
    hsa: Hsa,
    agent: u64,
    profile: u32,
    mask: Out<u16>,
) -> Result {
    hsa.agents.get(agent)?;
    ensure!(
        profile <= PROFILE_FULL,
        INVALID_ARGUMENT,
        "{profile} is no profile"
    );
    mask.set(0)
}

/// The policy that the runtime gives each GPU is fixed.
pub fn hsa_amd_coherency_get_type(hsa: Hsa, agent: u64, kind: Out<u32>) -> Result {
    hsa.agents.gpu_index(agent)?;
    kind.set(COHERENCY_TYPE_NONCOHERENT)
}

pub fn hsa_agent_iterate_caches(
    hsa: Hsa,
    agent: u64,
    callback: Option<Visit>,
    data: u64,
) -> Result {
    let agent = hsa.agents.get(agent)?;
    let callback = required(callback, "the callback")?;
    let positions = 0..hsa.agents.caches(agent).len() as u64;
    each(positions, |position| {
        callback(Tag::Cache.handle(position << 16 | agent.number()), data)
    })
}

pub fn hsa_cache_get_info(hsa: Hsa, cache: u64, attribute: u32, value: Value) -> Result {
    use cache_attribute::*;
    let decode = || {
        let number = Tag::Cache.number(cache)?;
        let agent = hsa.agents.with_number(number % (1 << 16))?;
        Some((agent, hsa.agents.caches(agent).get(number as usize >> 16)?))
    };
    let (agent, cache) =
        decode().ok_or_else(|| error!(INVALID_CACHE, "{cache:#x} names no cache"))?;
    let name = format!("{} L{}", hsa.agents.name(agent), cache.level);
    match attribute {
        NAME_LENGTH => value.set(name.len() as u32),
        // The specification has the characters copied. AMD's runtime stores a pointer to them, and
        // programs that run on it expect that.
        NAME => value.set(lasting(name)),
        LEVEL => value.set(cache.level as u8),
        SIZE => value.set(cache.size_kib),
        _ => Err(unknown_attribute(attribute, "a cache")),
    }
}

/// The address of a C string with this text, which stays for good.
fn lasting(text: String) -> u64 {
    static KEPT: LazyLock<parking_lot::Mutex<std::collections::HashSet<CString>>> =
        LazyLock::new(Default::default);
    let text = CString::new(text).unwrap_or_default();
    let mut kept = KEPT.lock();
    kept.insert(text.clone());
    kept.get(&text).map_or(0, |text| text.as_ptr() as u64)
}
