//! Reserving addresses and backing them with memory, as separate steps. The reservations and the
//! handles are those of HIP's calls too.

use std::os::fd::IntoRawFd;

use coxa_core::memory::virtual_memory::{Properties, VirtualMemory};
use device_rocm::Access;

use super::prelude::*;
use super::sharing::descriptor;
use crate::pool::Pool;

// `hsa_access_permission_t`.
const PERMISSION_NONE: u32 = 0;
const PERMISSION_READ: u32 = 1;
const PERMISSION_WRITE: u32 = 2;
const PERMISSION_READ_WRITE: u32 = 3;
const MEMORY_TYPE_PINNED: u32 = 1;
/// The addresses are for shared virtual memory, and not for mappings.
const ADDRESS_NO_REGISTER: u64 = 1;

fn virtual_memory(hsa: Hsa) -> Result<&'static VirtualMemory> {
    Ok(&hsa.core()?.virtual_memory)
}

/// HSA has one status for a wrong handle, range or mapping.
fn of_allocation<T>(outcome: coxa_core::Result<T>) -> Result<T> {
    outcome.map_err(|cause| match cause.kind() {
        coxa_core::ErrorKind::InvalidArgument => error!(INVALID_ALLOCATION, "{cause}"),
        _ => cause.into(),
    })
}

pub fn hsa_amd_vmem_address_reserve(
    hsa: Hsa,
    address: Out<u64>,
    size: u64,
    hint: u64,
    flags: u64,
) -> Result {
    hsa_amd_vmem_address_reserve_align(hsa, address, size, hint, 0, flags)
}

pub fn hsa_amd_vmem_address_reserve_align(
    hsa: Hsa,
    address: Out<u64>,
    size: u64,
    hint: u64,
    alignment: u64,
    flags: u64,
) -> Result {
    ensure!(size != 0, INVALID_ARGUMENT, "the size is 0");
    ensure!(
        flags <= ADDRESS_NO_REGISTER,
        INVALID_ARGUMENT,
        "the flags {flags:#x} are unknown"
    );
    let virtual_memory = virtual_memory(hsa)?;
    address.fill(|| {
        if flags == ADDRESS_NO_REGISTER {
            return Ok(virtual_memory.reserve_with_pages(size, alignment)?);
        }
        Ok(virtual_memory.reserve(size, alignment, hint)?)
    })
}

pub fn hsa_amd_vmem_address_free(hsa: Hsa, address: u64, size: u64) -> Result {
    of_allocation(virtual_memory(hsa)?.unreserve(address, size))
}

pub fn hsa_amd_vmem_handle_create(
    hsa: Hsa,
    pool: u64,
    size: u64,
    kind: u32,
    _flags: u64,
    handle: Out<u64>,
) -> Result {
    ensure!(
        kind <= MEMORY_TYPE_PINNED,
        INVALID_ARGUMENT,
        "{kind} is no hsa_amd_memory_type_t"
    );
    let pool = Pool::get(hsa.agents, pool)?;
    let Agent::Gpu(index) = pool.owner else {
        return Err(error!(
            NOT_SUPPORTED,
            "only a GPU's pools have memory for mappings"
        ));
    };
    let properties = Properties {
        caching: pool.caching()?,
        is_shareable: true,
        is_pinned: kind == MEMORY_TYPE_PINNED,
    };
    let core = hsa.core()?;
    handle.fill(|| {
        Ok(core
            .virtual_memory
            .create(&core.system.gpus()[index], size, properties)?)
    })
}

pub fn hsa_amd_vmem_handle_release(hsa: Hsa, handle: u64) -> Result {
    of_allocation(virtual_memory(hsa)?.release(handle))
}

pub fn hsa_amd_vmem_retain_alloc_handle(hsa: Hsa, handle: Out<u64>, address: u64) -> Result {
    handle.fill(|| of_allocation(virtual_memory(hsa)?.retain(address)))
}

pub fn hsa_amd_vmem_get_alloc_properties_from_handle(
    hsa: Hsa,
    handle: u64,
    pool: Out<u64>,
    kind: Out<u32>,
) -> Result {
    let physical = of_allocation(virtual_memory(hsa)?.physical(handle))?;
    pool.set(Pool::like(Agent::Gpu(physical.device), physical.properties.caching).handle())?;
    kind.set(physical.properties.is_pinned.into())
}

/// AMD's runtime ignores the flags, and its own tests pass junk there.
pub fn hsa_amd_vmem_map(
    hsa: Hsa,
    address: u64,
    size: u64,
    offset: u64,
    handle: u64,
    _flags: u64,
) -> Result {
    ensure!(
        offset == 0,
        NOT_SUPPORTED,
        "a mapping must start at the start of its memory"
    );
    Ok(virtual_memory(hsa)?.map(address, size, handle)?)
}

pub fn hsa_amd_vmem_unmap(hsa: Hsa, address: u64, size: u64) -> Result {
    of_allocation(virtual_memory(hsa)?.unmap(address, size))
}

/// The CPU has access to every mapping that it can have access to.
pub unsafe fn hsa_amd_vmem_set_access(
    hsa: Hsa,
    address: u64,
    size: u64,
    descriptions: Array<AccessDescription>,
    count: usize,
) -> Result {
    ensure!(count != 0, INVALID_ARGUMENT, "there are no descriptions");
    let core = hsa.core()?;
    let virtual_memory = &core.virtual_memory;
    of_allocation(virtual_memory.check_mappings(address, size))?;
    // SAFETY: there are `count` descriptions.
    for description in unsafe { descriptions.get(count, "the descriptions") }? {
        let access = match description.permissions {
            PERMISSION_NONE => None,
            PERMISSION_READ => Some(Access::Read),
            PERMISSION_WRITE | PERMISSION_READ_WRITE => Some(Access::Write),
            other => {
                return Err(error!(
                    INVALID_ARGUMENT,
                    "{other} is no hsa_access_permission_t"
                ));
            }
        };
        match hsa.agents.get(description.agent)? {
            Agent::Gpu(index) => {
                let gpu = &core.system.gpus()[index];
                virtual_memory.would_remap(address, size, gpu, access)?;
                virtual_memory.set_access(address, size, gpu, access)?;
            }
            Agent::Cpu(_) if access.is_some() => virtual_memory.map_on_cpu(address, size)?,
            Agent::Cpu(_) => {}
        }
    }
    Ok(())
}

pub fn hsa_amd_vmem_get_access(
    hsa: Hsa,
    address: u64,
    permissions: Out<u32>,
    agent: u64,
) -> Result {
    let gpu = hsa.agents.gpu_index(agent)?;
    permissions.set(
        match of_allocation(virtual_memory(hsa)?.access(address, gpu))? {
            None => PERMISSION_NONE,
            Some(Access::Read) => PERMISSION_READ,
            Some(Access::Write) => PERMISSION_READ_WRITE,
        },
    )
}

pub fn hsa_amd_vmem_export_shareable_handle(
    hsa: Hsa,
    dmabuf: Out<i32>,
    handle: u64,
    _flags: u64,
) -> Result {
    let physical = of_allocation(virtual_memory(hsa)?.physical(handle))?;
    dmabuf.fill(|| Ok(physical.export()?.into_raw_fd()))
}

pub unsafe fn hsa_amd_vmem_import_shareable_handle(
    hsa: Hsa,
    number: i32,
    handle: Out<u64>,
) -> Result {
    let core = hsa.core()?;
    // SAFETY: the descriptor is open during the call.
    let dmabuf = unsafe { descriptor(number) }?;
    handle.fill(|| {
        let gpus = core.system.gpus();
        let owner = core
            .system
            .kfd()
            .dmabuf_info(dmabuf)
            .map(|info| info.gpu_id)
            .ok();
        let user = gpus
            .iter()
            .find(|gpu| Some(gpu.node().gpu_id) == owner)
            .unwrap_or(&gpus[0]);
        Ok(core.virtual_memory.import(user, dmabuf)?)
    })
}
