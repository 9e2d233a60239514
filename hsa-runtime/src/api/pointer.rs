//! Asking what a pointer points to, and attaching things to its allocation.

use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::{Allocation, Kind};

use super::pool::global_flags;
use super::prelude::*;
use crate::memory::{Origin, Pointer, announced, notes};

/// Plain host memory is no error, and asking about it opens no GPU.
pub unsafe fn hsa_amd_pointer_info(
    hsa: Hsa,
    address: u64,
    info: Array<u8>,
    malloc: Option<Malloc>,
    agent_count: Out<u32>,
    agents: Out<u64>,
) -> Result {
    ensure!(address != 0, INVALID_ARGUMENT, "the pointer is null");
    // SAFETY: the structure starts with its size.
    let size = unsafe { info.get(size_of::<u32>(), "the structure") }?;
    let size = u32::from_ne_bytes(size.as_chunks().0[0]).min(size_of::<PointerInfo>() as u32);
    ensure!(size != 0, INVALID_ARGUMENT, "the structure's size is 0");

    let pointer = pointer_at(address);
    let answer = PointerInfo {
        size,
        ..pointer.map_or_else(|| reservation_at(address), describe)
    };
    // SAFETY: the structure has no padding, and the caller's has at least `size` bytes.
    unsafe {
        let bytes = std::mem::transmute::<PointerInfo, [u8; size_of::<PointerInfo>()]>(answer);
        info.write(&bytes[..size as usize], "the structure")?;
    }

    let Some(malloc) = malloc.filter(|_| !agent_count.is_null() && !agents.is_null()) else {
        return Ok(());
    };
    let has_access = |agent: &Agent| {
        let gpus = pointer.map(|pointer| pointer.gpus);
        gpus.zip(agent.gpu_index())
            .is_some_and(|(gpus, gpu)| gpus.contains(gpu))
    };
    let handles: Vec<_> = hsa
        .agents
        .all()
        .filter(has_access)
        .map(Agent::handle)
        .collect();
    let mut list = 0;
    if !handles.is_empty() {
        let room = malloc(size_of_val(&handles[..]));
        let room =
            room.ok_or_else(|| error!(OUT_OF_RESOURCES, "the allocator has returned null"))?;
        // SAFETY: the application has just allocated that many bytes.
        unsafe {
            room.as_ptr()
                .copy_from_nonoverlapping(handles.as_ptr(), handles.len())
        };
        list = room.as_ptr() as u64;
    }
    agent_count.set(handles.len() as u32)?;
    agents.set(list)
}

fn pointer_at(address: u64) -> Option<Pointer> {
    // A hook asks about an allocation that is being freed, and so has left the registry.
    let holds = |pointer: &Pointer| address.wrapping_sub(pointer.address_on_gpus) < pointer.size;
    announced().filter(holds).or_else(|| {
        let core = Core::started()?;
        Some(Pointer::of(core, &*Pointer::allocation_at(core, address)?))
    })
}

fn describe(pointer: Pointer) -> PointerInfo {
    PointerInfo {
        kind: pointer.origin as u32,
        agent_base_address: pointer.address_on_gpus,
        host_base_address: pointer.address_on_host,
        size_in_bytes: pointer.size,
        user_data: pointer.user_data,
        agent_owner: pointer.pool.owner.handle(),
        global_flags: global_flags(pointer.pool.grain),
        registered: true,
        ..PointerInfo::default()
    }
}

/// All zeros, which stand for unknown memory, unless the address is reserved.
fn reservation_at(address: u64) -> PointerInfo {
    let Some(span) = Core::started().and_then(|core| core.virtual_memory.reservation_at(address))
    else {
        return PointerInfo::default();
    };
    PointerInfo {
        kind: Origin::ReservedAddress as u32,
        agent_base_address: span.start,
        host_base_address: span.start,
        size_in_bytes: span.end - span.start,
        registered: true,
        ..PointerInfo::default()
    }
}

pub fn hsa_amd_pointer_info_set_userdata(hsa: Hsa, address: u64, data: u64) -> Result {
    let core = hsa.core()?;
    let allocation = Pointer::allocation_at(core, address)
        .ok_or_else(|| core.memory.allocations.unknown(address))?;
    notes::set_user_data(&allocation, data);
    Ok(())
}

/// Only these kinds are freed with no lock of the runtime's held, as a callback needs.
fn freeable(hsa: Hsa, address: u64) -> Result<Arc<Allocation>> {
    let allocation = hsa.core()?.memory.allocations.get(address)?;
    ensure!(
        matches!(
            allocation.kind,
            Kind::Device | Kind::Pinned | Kind::Managed | Kind::Pooled
        ),
        INVALID_ARGUMENT,
        "a {allocation} has no deallocation callbacks"
    );
    Ok(allocation)
}

pub fn hsa_amd_register_deallocation_callback(
    hsa: Hsa,
    address: u64,
    callback: Option<DeallocationCallback>,
    data: u64,
) -> Result {
    let callback = required(callback, "the callback")?;
    ensure!(address != 0, INVALID_ARGUMENT, "the pointer is null");
    let allocation =
        freeable(hsa, address).map_err(|error| error.with_status(Status::INVALID_ALLOCATION))?;
    notes::add_callback(&allocation, callback, address, data);
    Ok(())
}

pub fn hsa_amd_deregister_deallocation_callback(
    hsa: Hsa,
    address: u64,
    callback: Option<DeallocationCallback>,
) -> Result {
    let callback = required(callback, "the callback")?;
    ensure!(
        notes::remove_callback(&*freeable(hsa, address)?, callback, address),
        INVALID_ARGUMENT,
        "the callback is not registered for {address:#x}"
    );
    Ok(())
}
