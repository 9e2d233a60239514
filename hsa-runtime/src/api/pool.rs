//! Listing pools and regions, and their attributes.

use device_rocm::topology::Link;
use device_rocm::{LARGE_PAGE, PAGE};

use super::prelude::*;
use crate::pool::{Grain, Pool, Reach};

/// `hsa_amd_memory_pool_info_t`, `hsa_region_info_t` and `hsa_amd_region_info_t`, which never give
/// one number two meanings.
mod attribute {
    pub const SEGMENT: u32 = 0;
    pub const GLOBAL_FLAGS: u32 = 1;
    pub const SIZE: u32 = 2;
    pub const REGION_ALLOC_MAX_SIZE: u32 = 4;
    pub const RUNTIME_ALLOC_ALLOWED: u32 = 5;
    pub const RUNTIME_ALLOC_GRANULE: u32 = 6;
    pub const RUNTIME_ALLOC_ALIGNMENT: u32 = 7;
    pub const ACCESSIBLE_BY_ALL: u32 = 15;
    pub const ALLOC_MAX_SIZE: u32 = 16;
    pub const LOCATION: u32 = 17;
    pub const RUNTIME_ALLOC_REC_GRANULE: u32 = 18;
    pub const HOST_ACCESSIBLE: u32 = 0xA000;
    pub const BASE: u32 = 0xA001;
    pub const BUS_WIDTH: u32 = 0xA002;
    pub const MAX_CLOCK_FREQUENCY: u32 = 0xA003;
}

/// `hsa_amd_agent_memory_pool_info_t`.
mod relation {
    pub const ACCESS: u32 = 0;
    pub const NUM_LINK_HOPS: u32 = 1;
    pub const LINK_INFO: u32 = 2;
}

const SEGMENT_GLOBAL: u32 = 0;
const SEGMENT_GROUP: u32 = 3;

/// `hsa_amd_memory_pool_global_flag_t`.
pub(super) fn global_flags(grain: Grain) -> u32 {
    const KERNARG_INIT: u32 = 1;
    const FINE_GRAINED: u32 = 2;
    const COARSE_GRAINED: u32 = 4;
    const EXTENDED_SCOPE_FINE_GRAINED: u32 = 8;
    match grain {
        Grain::Coarse => COARSE_GRAINED,
        Grain::Fine => FINE_GRAINED,
        Grain::ExtendedFine => EXTENDED_SCOPE_FINE_GRAINED,
        Grain::Kernarg => FINE_GRAINED | KERNARG_INIT,
        Grain::Group => 0,
    }
}

pub(super) fn region(hsa: Hsa, handle: u64) -> Result<Pool> {
    Pool::get(hsa.agents, handle).map_err(|error| error.with_status(Status::INVALID_REGION))
}

pub fn hsa_amd_agent_iterate_memory_pools(
    hsa: Hsa,
    agent: u64,
    callback: Option<Visit>,
    data: u64,
) -> Result {
    let pools = Pool::all_of(hsa.agents, hsa.agents.get(agent)?);
    let callback = required(callback, "the callback")?;
    each(pools, |pool| callback(pool.handle(), data))
}

/// An agent's regions are its own pools and those of all CPUs.
pub fn hsa_agent_iterate_regions(
    hsa: Hsa,
    agent: u64,
    callback: Option<Visit>,
    data: u64,
) -> Result {
    let agent = hsa.agents.get(agent)?;
    let callback = required(callback, "the callback")?;
    let gpu = agent.gpu_index().map(Agent::Gpu);
    let owners = gpu
        .into_iter()
        .chain((0..hsa.agents.cpus.len()).map(Agent::Cpu));
    let pools = owners.flat_map(|owner| Pool::all_of(hsa.agents, owner));
    each(pools, |pool| callback(pool.handle(), data))
}

pub fn hsa_amd_memory_pool_get_info(hsa: Hsa, pool: u64, attribute: u32, value: Value) -> Result {
    pool_info(hsa, Pool::get(hsa.agents, pool)?, attribute, &value)
}

pub fn hsa_region_get_info(hsa: Hsa, handle: u64, attribute: u32, value: Value) -> Result {
    pool_info(hsa, region(hsa, handle)?, attribute, &value)
}

fn pool_info(hsa: Hsa, pool: Pool, attribute: u32, value: &Value) -> Result {
    use attribute::*;
    let is_global = pool.grain != Grain::Group;
    let if_global = |number: u64| if is_global { number } else { 0 };
    let (width, clock_mhz) = match pool.owner {
        Agent::Cpu(index) => {
            let cpu = &hsa.agents.cpus[index];
            (cpu.memory_width, cpu.memory_clock_mhz)
        }
        Agent::Gpu(index) => {
            let vram = hsa.agents.node(index).vram;
            (vram.width, vram.clock_mhz)
        }
    };
    match attribute {
        SEGMENT if is_global => value.set(SEGMENT_GLOBAL),
        SEGMENT => value.set(SEGMENT_GROUP),
        GLOBAL_FLAGS => value.set(global_flags(pool.grain)),
        SIZE => value.set(pool.size(hsa.agents)),
        ALLOC_MAX_SIZE | REGION_ALLOC_MAX_SIZE => value.set(pool.largest_allocation(hsa.agents)),
        RUNTIME_ALLOC_ALLOWED => value.set(is_global),
        RUNTIME_ALLOC_REC_GRANULE if !pool.is_on_host() => value.set(if_global(LARGE_PAGE)),
        RUNTIME_ALLOC_GRANULE | RUNTIME_ALLOC_ALIGNMENT | RUNTIME_ALLOC_REC_GRANULE => {
            value.set(if_global(PAGE))
        }
        ACCESSIBLE_BY_ALL | HOST_ACCESSIBLE => value.set(pool.is_on_host()),
        LOCATION if is_global => value.set(u32::from(!pool.is_on_host())),
        BASE => value.set(0_u64),
        BUS_WIDTH => value.set(width),
        MAX_CLOCK_FREQUENCY => value.set(clock_mhz),
        _ => Err(unknown_attribute(attribute, "this pool")),
    }
}

pub fn hsa_amd_agent_memory_pool_get_info(
    hsa: Hsa,
    agent: u64,
    pool: u64,
    attribute: u32,
    value: Value,
) -> Result {
    use relation::*;
    let agent = hsa.agents.get(agent)?;
    let pool = Pool::get(hsa.agents, pool)?;
    let reach = pool.reach_of(hsa.agents, agent);
    let link = hsa
        .agents
        .link(agent, pool.owner)
        .filter(|_| reach != Reach::Never);
    match attribute {
        ACCESS => value.set(reach as u32),
        NUM_LINK_HOPS => value.set(u32::from(link.is_some())),
        LINK_INFO => value.set(link.map_or_else(LinkInfo::default, link_info)),
        _ => Err(unknown_attribute(attribute, "an agent's use of a pool")),
    }
}

fn link_info(link: Link) -> LinkInfo {
    /// `HSA_IOLINK_TYPE` of `linux/kfd_sysfs.h`, in the order of `hsa_amd_link_info_type_t`:
    /// HyperTransport, QPI, PCIe, InfiniBand and xGMI.
    const KINDS: [u32; 5] = [1, 5, 2, 9, 11];
    LinkInfo {
        latency: link.latency,
        bandwidth: link.bandwidth,
        atomic_support_32bit: link.atomics,
        atomic_support_64bit: link.atomics,
        coherent_support: link.is_coherent,
        link_type: KINDS
            .iter()
            .position(|&kind| kind == link.kind)
            .unwrap_or(0) as u32,
        numa_distance: link.weight,
    }
}

/// Nothing migrates between pools.
pub fn hsa_amd_memory_pool_can_migrate(hsa: Hsa, from: u64, to: u64, result: Out<bool>) -> Result {
    Pool::get(hsa.agents, from)?;
    Pool::get(hsa.agents, to)?;
    result.set(false)
}
