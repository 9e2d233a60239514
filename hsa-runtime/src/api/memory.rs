//! Allocating, freeing and locking memory, and giving agents access to it.

use coxa_core::memory::Kind;
use device_rocm::Caching;

use super::pool::region;
use super::prelude::*;
use crate::memory::{announced, locks};
use crate::pool::Pool;
use crate::queue::{QUEUES, monitor};

// `hsa_amd_memory_pool_flag_t`. All memory is executable. The first two flags are wishes, which
// mainline Linux has no way to pass on: for PCIe's ordering, and for contiguous VRAM.
const KNOWN_POOL_FLAGS: u32 = 0xf;
const UNCACHED_FLAG: u32 = 8;

/// The agents in an array.
///
/// # Safety
///
/// As for [`Array::get`].
pub(super) unsafe fn agents_in(hsa: Hsa, agents: &Array<u64>, count: u32) -> Result<Vec<Agent>> {
    // SAFETY: the caller's promise.
    let handles = unsafe { agents.get(count as usize, "the agents") }?;
    handles
        .iter()
        .map(|&handle| hsa.agents.get(handle))
        .collect()
}

pub fn hsa_amd_memory_pool_allocate(pool: u64, size: u64, flags: u32, address: Out<u64>) -> Result {
    if let Some(made) = announced() {
        return address.set(made.address_on_gpus);
    }
    coxa_core::call::set_name("hsa_amd_memory_pool_allocate");
    let hsa = Hsa::get()?;
    ensure!(
        flags & !KNOWN_POOL_FLAGS == 0,
        INVALID_ARGUMENT,
        "the flags {flags:#x} are unknown"
    );
    allocate(hsa, Pool::get(hsa.agents, pool)?, size, flags, &address)
}

pub fn hsa_memory_allocate(hsa: Hsa, handle: u64, size: u64, address: Out<u64>) -> Result {
    let pool = region(hsa, handle)?;
    allocate(hsa, pool, size, 0, &address)
}

fn allocate(hsa: Hsa, pool: Pool, size: u64, flags: u32, address: &Out<u64>) -> Result {
    ensure!(size != 0, INVALID_ARGUMENT, "the size is 0");
    let mut caching = pool.caching()?;
    if flags & UNCACHED_FLAG != 0 {
        caching = Caching::Uncached;
    }
    address.fill(|| pool.allocate(hsa.agents, hsa.core()?, size, caching))
}

/// It waits for the runtime's own copies of the memory. The application answers for its packets.
#[doc(alias = "hsa_memory_free")]
pub fn hsa_amd_memory_pool_free(address: u64) -> Result {
    if announced().is_some_and(|freed| freed.address_on_gpus == address) {
        return Ok(());
    }
    coxa_core::call::set_name("hsa_amd_memory_pool_free");
    let hsa = Hsa::get()?;
    if address == 0 {
        return Ok(());
    }
    let allocations = hsa.core()?.memory.allocations;
    if let Some(found) = allocations.find(address) {
        ensure!(
            found.is_from_hsa,
            INVALID_ALLOCATION,
            "this call cannot release a {found}"
        );
    } else if let Some(queue) = QUEUES
        .all_hardware()
        .iter()
        .find(|queue| queue.ring_address == address)
    {
        monitor::tell_of_memory_in_use(queue.request.gpu.index(), address);
        return Err(error!(
            INVALID_ALLOCATION,
            "{address:#x} is a queue's ring; destroy the queue instead"
        ));
    }
    match allocations.remove(address, |kind| matches!(kind, Kind::Device | Kind::Pinned)) {
        Ok(allocation) => allocation.revoke_export(),
        Err(cause) => return Err(error!(INVALID_ALLOCATION, "{cause}")),
    }
    Ok(())
}

/// Access is never taken away again, since other allocations may share the pages.
pub unsafe fn hsa_amd_agents_allow_access(
    hsa: Hsa,
    count: u32,
    agents: Array<u64>,
    flags: u64,
    address: u64,
) -> Result {
    ensure!(count != 0, INVALID_ARGUMENT, "there are no agents");
    ensure!(flags == 0, INVALID_ARGUMENT, "the flags must be null");
    // SAFETY: there are `count` agents.
    let agents = unsafe { agents_in(hsa, &agents, count) }?;
    let core = hsa.core()?;
    let allocation = core.memory.allocations.get(address)?;
    let owner = Pool::of(core, &allocation).owner;
    for agent in agents {
        let is_reachable = match (agent, owner) {
            (_, Agent::Cpu(_)) => true,
            (Agent::Cpu(_), Agent::Gpu(owner)) => hsa.agents.node(owner).vram.large_bar,
            (Agent::Gpu(user), _) => allocation
                .map_if_reachable(&core.system.gpus()[user], device_rocm::Access::Write)?,
        };
        ensure!(
            is_reachable,
            INVALID_AGENT,
            "the agent of node {} has no path to the {allocation}; `coxa doctor` says why",
            hsa.agents.node_index(agent)
        );
    }
    Ok(())
}

/// Every agent that has access to coarse-grained memory may use it in turn, with no hand-over.
pub fn hsa_memory_assign_agent(hsa: Hsa, address: u64, agent: u64, access: u32) -> Result {
    ensure!(
        (1..=3).contains(&access),
        INVALID_ARGUMENT,
        "{access} is no hsa_access_permission_t"
    );
    let agent = hsa.agents.get(agent)?;
    let core = hsa.core()?;
    let allocation = core.memory.allocations.get(address)?;
    if let Agent::Gpu(user) = agent {
        let is_reachable =
            allocation.map_if_reachable(&core.system.gpus()[user], device_rocm::Access::Write)?;
        ensure!(
            is_reachable,
            INVALID_AGENT,
            "the agent has no path to the {allocation}"
        );
    }
    Ok(())
}

/// These two are hints for agents of the full profile, which only the CPUs have.
#[doc(alias = "hsa_memory_deregister")]
pub fn hsa_memory_register(_: Hsa, address: u64, size: u64) -> Result {
    ensure!(size != 0 || address == 0, INVALID_ARGUMENT, "the size is 0");
    Ok(())
}

pub unsafe fn hsa_amd_memory_lock(
    hsa: Hsa,
    address: u64,
    size: u64,
    agents: Array<u64>,
    count: i32,
    on_gpus: Out<u64>,
) -> Result {
    let pool = Pool::like(Agent::Cpu(0), Caching::Cached).handle();
    // SAFETY: the contract is the same.
    unsafe { hsa_amd_memory_lock_to_pool(hsa, address, size, agents, count, pool, 0, on_gpus) }
}

/// Every GPU maps a lock, whichever agents are named.
pub unsafe fn hsa_amd_memory_lock_to_pool(
    hsa: Hsa,
    address: u64,
    size: u64,
    agents: Array<u64>,
    count: i32,
    pool: u64,
    flags: u32,
    on_gpus: Out<u64>,
) -> Result {
    ensure!(
        address != 0 && size != 0,
        INVALID_ARGUMENT,
        "the range is null or empty"
    );
    ensure!(flags == 0, INVALID_ARGUMENT, "the flags must be 0");
    let count = u32::try_from(count)
        .map_err(|_| error!(INVALID_ARGUMENT, "there cannot be {count} agents"))?;
    // SAFETY: there are `count` agents.
    unsafe { agents_in(hsa, &agents, count) }?;
    let pool = Pool::get(hsa.agents, pool)?;
    ensure!(
        pool.is_on_host(),
        INVALID_MEMORY_POOL,
        "the pool is not a CPU's"
    );
    // SAFETY: the application keeps the range mapped while it has GPUs use it.
    on_gpus.fill(|| unsafe { locks::lock(hsa.core()?, address, size, pool.caching()?) })
}

pub fn hsa_amd_memory_unlock(hsa: Hsa, address: u64) -> Result {
    if address == 0 {
        return Ok(());
    }
    locks::unlock(hsa.core()?, address)
}
