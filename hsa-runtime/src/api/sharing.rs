//! Sharing memory and signals with other processes and drivers.

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::{Kind, dmabuf};
use device_rocm::{Access, Buffer};
use hsa_backend::Gpu;

use super::memory::agents_in;
use super::prelude::*;
use super::signal::plain_signal;
use crate::session::ATTACHED;
use crate::signal::Signal;

/// `HSA_AMD_DMABUF_MAPPING_TYPE_PCIE`: the importer will reach the memory through the BAR.
const MAPPING_TYPE_PCIE: u64 = 1;

/// # Safety
///
/// The descriptor must stay open while the result is used.
pub(super) unsafe fn descriptor<'a>(number: i32) -> Result<BorrowedFd<'a>> {
    ensure!(number >= 0, INVALID_ARGUMENT, "{number} is no descriptor");
    // SAFETY: the caller's promise.
    Ok(unsafe { BorrowedFd::borrow_raw(number) })
}

/// The GPUs among some agents, or all GPUs if no agent is a GPU.
fn gpus_among(core: &'static Core, agents: &[Agent]) -> Vec<&'static Gpu> {
    let all = core.system.gpus();
    let named: Vec<_> = agents
        .iter()
        .filter_map(|agent| Some(&all[agent.gpu_index()?]))
        .collect();
    if named.is_empty() {
        all.iter().collect()
    } else {
        named
    }
}

/// Maps imported memory on each of `gpus` that has a path to it. A GPU that was named must have one.
fn map_import(core: &'static Core, address: u64, agents: &[Agent]) -> Result {
    let allocation = core.memory.allocations.get(address)?;
    for gpu in gpus_among(core, agents) {
        ensure!(
            allocation.map_if_reachable(gpu, Access::Write)?
                || !agents.contains(&Agent::Gpu(gpu.index())),
            INVALID_AGENT,
            "the GPU at {} has no path to the memory; `coxa doctor` says why",
            gpu.node().pci
        );
    }
    Ok(())
}

pub fn hsa_amd_ipc_memory_create(
    hsa: Hsa,
    address: u64,
    size: u64,
    handle: Out<ShortHandle>,
) -> Result {
    let core = hsa.core()?;
    let allocation = core.memory.allocations.get(address)?;
    ensure!(
        allocation.address == address
            && size <= allocation.size.next_multiple_of(device_rocm::PAGE),
        INVALID_ARGUMENT,
        "{size} bytes at {address:#x} are not the {allocation}"
    );
    handle.fill(|| Ok(core.ipc.memory.export_short(address)?))
}

pub unsafe fn hsa_amd_ipc_memory_attach(
    hsa: Hsa,
    handle: Option<&ShortHandle>,
    size: u64,
    count: u32,
    agents: Array<u64>,
    address: Out<u64>,
) -> Result {
    let handle = required(handle, "the handle")?;
    // SAFETY: there are `count` agents.
    let agents = unsafe { agents_in(hsa, &agents, count) }?;
    let core = hsa.core()?;
    address.fill(|| {
        let address = core
            .ipc
            .memory
            .open_short(&gpus_among(core, &agents), handle)?;
        let check_and_map = || {
            let shared = core.memory.allocations.get(address)?.size;
            ensure!(
                size <= shared.next_multiple_of(device_rocm::PAGE),
                INVALID_ARGUMENT,
                "{size} bytes were asked for, and {shared} are shared"
            );
            map_import(core, address, &agents)
        };
        if let Err(error) = check_and_map() {
            core.ipc.memory.close(0, address)?;
            return Err(error);
        }
        ATTACHED.lock().push(address);
        Ok(address)
    })
}

pub fn hsa_amd_ipc_memory_detach(hsa: Hsa, address: u64) -> Result {
    let core = hsa.core()?;
    let mut attached = ATTACHED.lock();
    let position = attached.iter().position(|&other| other == address);
    let position = position
        .ok_or_else(|| error!(INVALID_ARGUMENT, "no memory is attached at {address:#x}"))?;
    attached.swap_remove(position);
    drop(attached);
    core.ipc.memory.close(0, address)?;
    Ok(())
}

pub fn hsa_amd_ipc_signal_create(hsa: Hsa, signal: u64, handle: Out<ShortHandle>) -> Result {
    let signal = plain_signal(signal)?;
    let page = signal.shared_page();
    let page = page.ok_or_else(|| {
        error!(
            INVALID_ARGUMENT,
            "the signal was not created with HSA_AMD_SIGNAL_IPC"
        )
    })?;
    handle.fill(|| Ok(hsa.core()?.ipc.signals.export(page)?))
}

pub fn hsa_amd_ipc_signal_attach(
    hsa: Hsa,
    handle: Option<&ShortHandle>,
    signal: Out<u64>,
) -> Result {
    let handle = required(handle, "the handle")?;
    let core = hsa.core()?;
    signal.fill(|| Ok(Signal::of_shared(core, core.ipc.signals.attach(handle)?)?.handle()))
}

pub fn hsa_amd_portable_export_dmabuf(
    hsa: Hsa,
    address: u64,
    size: u64,
    dmabuf: Out<i32>,
    offset: Out<u64>,
) -> Result {
    hsa_amd_portable_export_dmabuf_v2(hsa, address, size, dmabuf, offset, 0)
}

pub fn hsa_amd_portable_export_dmabuf_v2(
    hsa: Hsa,
    address: u64,
    size: u64,
    dmabuf: Out<i32>,
    offset: Out<u64>,
    flags: u64,
) -> Result {
    ensure!(
        address != 0 && size != 0,
        INVALID_ARGUMENT,
        "the range is null or empty"
    );
    ensure!(
        flags <= MAPPING_TYPE_PCIE,
        INVALID_ARGUMENT,
        "the flags {flags:#x} are unknown"
    );
    let core = hsa.core()?;
    let invalid = |cause: coxa_core::Error| error!(INVALID_ALLOCATION, "{cause}");
    let allocation = core.memory.allocations.get(address).map_err(invalid)?;
    ensure!(
        size <= allocation.address + allocation.size - address,
        INVALID_ALLOCATION,
        "{size} bytes at {address:#x} run past the end of a {allocation}"
    );
    let buffer = allocation.device_buffer();
    let buffer = buffer.ok_or_else(|| error!(INVALID_AGENT, "a {allocation} has no dma-buf"))?;
    ensure!(
        flags != MAPPING_TYPE_PCIE || buffer.owner().node().vram.large_bar,
        NOT_SUPPORTED,
        "the GPU's BAR does not show all of its memory"
    );
    offset.set(address - buffer.address())?;
    allocation.note_shared();
    dmabuf.fill(|| Ok(core.virtual_memory.export_behind(buffer)?.into_raw_fd()))
}

pub unsafe fn hsa_amd_portable_close_dmabuf(hsa: Hsa, number: i32) -> Result {
    // SAFETY: the application gives its descriptor up, and it is closed only if it is a dma-buf.
    unsafe {
        let info = hsa.core()?.system.kfd().dmabuf_info(descriptor(number)?);
        ensure!(
            info.is_ok(),
            RESOURCE_FREE,
            "descriptor {number} is no dma-buf of a GPU"
        );
        drop(OwnedFd::from_raw_fd(number));
    }
    Ok(())
}

/// A graphics driver's metadata is not passed on. Only images need it.
pub unsafe fn hsa_amd_interop_map_buffer(
    hsa: Hsa,
    count: u32,
    agents: Array<u64>,
    number: i32,
    flags: u32,
    size: Out<u64>,
    address: Out<u64>,
    metadata_size: Out<u64>,
    metadata: Out<u64>,
) -> Result {
    ensure!(count != 0, INVALID_ARGUMENT, "there are no agents");
    ensure!(flags == 0, INVALID_ARGUMENT, "the flags must be 0");
    // SAFETY: there are `count` agents, and the descriptor is open during the call.
    let (agents, descriptor) = unsafe { (agents_in(hsa, &agents, count)?, descriptor(number)?) };
    let core = hsa.core()?;
    let user = gpus_among(core, &agents)[0];
    let info = dmabuf::inspect(core.machine, user, descriptor)?;
    size.set(info.size)?;
    metadata_size.set_if_wanted(0);
    metadata.set_if_wanted(0);
    address.fill(|| {
        let buffer = Arc::new(Buffer::import(info.owner, descriptor.as_fd(), info.size)?);
        for gpu in gpus_among(core, &agents) {
            buffer.map_on(gpu.vm())?;
        }
        let mut allocation =
            dmabuf::allocation_in(core.machine, buffer, 0..info.size, user, Kind::External)?;
        allocation.is_from_hsa = true;
        Ok(core.memory.publish(allocation)?)
    })
}

pub fn hsa_amd_interop_unmap_buffer(hsa: Hsa, address: u64) -> Result {
    let allocations = hsa.core()?.memory.allocations;
    let found = allocations.get(address)?;
    ensure!(
        found.is_from_hsa,
        INVALID_ARGUMENT,
        "this call cannot release a {found}"
    );
    allocations.remove(address, |kind| kind == Kind::External)?;
    Ok(())
}
