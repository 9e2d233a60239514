//! Reserving addresses and backing them with memory, as separate steps.

use std::os::fd::IntoRawFd;

use coxa_core::GpuSet;
use coxa_core::memory::virtual_memory::{BEST_GRANULARITY, Properties, VirtualMemory};
use device_rocm::{Access, Caching, PAGE};

use crate::api::convert::memory::{access, device_at, is_shareable, shareable_descriptor};
use crate::api::prelude::*;
use crate::api::types::memory::{
    AccessDescription, AllocationProperties, Location, OldAllocationProperties, access_flag,
    allocation_type, granularity, handle_type,
};
use crate::device::Device;

/// What a `hipMemAllocationProp` asks for.
struct Request {
    device: &'static Device,
    caching: Caching,
    handle_types: u32,
}

fn virtual_memory(hip: Call<'_>) -> &'static VirtualMemory {
    &hip.runtime.core.virtual_memory
}

fn request(hip: Call<'_>, given: Option<&AllocationProperties>) -> Result<Request> {
    let mut properties = *required(given, "the properties")?;
    // HIP 5.2's layout starts with a compression type, which is 0. Later ones start with the
    // allocation's type.
    let old = OldAllocationProperties::from(properties);
    if hip.abi() == Abi::Hip5 && old.compression_type == 0 {
        properties.allocation_type = old.allocation_type;
        properties.handle_types = old.handle_types;
        properties.location = old.location;
    }
    let caching = match properties.allocation_type {
        allocation_type::PINNED => Caching::Cached,
        allocation_type::UNCACHED => Caching::Uncached,
        other => {
            return Err(error!(
                InvalidValue,
                "{other} is not a hipMemAllocationType that has memory"
            ));
        }
    };
    Ok(Request {
        device: device_at(hip, properties.location)?,
        caching,
        handle_types: properties.handle_types,
    })
}

#[entry_point(node = "5.1")]
fn hipMemGetAllocationGranularity(
    hip: Call,
    size: Out<u64>,
    properties: Option<&AllocationProperties>,
    option: u32,
) -> Result {
    request(hip, properties)?;
    match option {
        granularity::MINIMUM => size.set(PAGE),
        granularity::RECOMMENDED => size.set(BEST_GRANULARITY),
        _ => Err(error!(
            InvalidValue,
            "{option} is not a hipMemAllocationGranularity_flags"
        )),
    }
}

#[entry_point(node = "5.1")]
fn hipMemAddressReserve(
    hip: Call,
    address: Out<Address>,
    size: u64,
    alignment: u64,
    hint: Address,
    flags: u64,
) -> Result {
    no_flags(flags)?;
    address.fill(|| Ok(virtual_memory(hip).reserve(size, alignment, hint)?))
}

#[entry_point(node = "5.1")]
fn hipMemAddressFree(hip: Call, address: Address, size: u64) -> Result {
    Ok(virtual_memory(hip).unreserve(address, size)?)
}

#[entry_point(node = "5.1")]
fn hipMemCreate(
    hip: Call,
    memory: Out<u64>,
    size: u64,
    properties: Option<&AllocationProperties>,
    flags: u64,
) -> Result {
    no_flags(flags)?;
    let Request {
        device,
        caching,
        handle_types,
    } = request(hip, properties)?;
    // AMD's runtime once ignored the field, so programs leave it uninitialised.
    let is_garbage = handle_types > handle_type::WIN32_KMT;
    let properties = Properties {
        caching,
        is_shareable: !is_garbage && is_shareable(handle_types)?,
        is_pinned: true,
    };
    memory.fill(|| Ok(virtual_memory(hip).create(device.gpu, size, properties)?))
}

#[entry_point(node = "5.1")]
fn hipMemRelease(hip: Call, memory: u64) -> Result {
    Ok(virtual_memory(hip).release(memory)?)
}

#[entry_point(node = "5.1")]
fn hipMemRetainAllocationHandle(hip: Call, memory: Out<u64>, address: Address) -> Result {
    memory.fill(|| Ok(virtual_memory(hip).retain(address)?))
}

#[entry_point(node = "5.1")]
fn hipMemGetAllocationPropertiesFromHandle(
    hip: Call,
    properties: Out<AllocationProperties>,
    memory: u64,
) -> Result {
    let memory = virtual_memory(hip).physical(memory)?;
    let allocation_type = allocation_type::PINNED;
    let location = Location::of(memory.device);
    let handle_types = if memory.properties.is_shareable {
        handle_type::POSIX_FILE_DESCRIPTOR
    } else {
        handle_type::NONE
    };
    properties.set(if hip.abi() == Abi::Hip5 {
        OldAllocationProperties {
            allocation_type,
            handle_types,
            location,
            ..Default::default()
        }
        .into()
    } else {
        AllocationProperties {
            allocation_type,
            handle_types,
            location,
            ..Default::default()
        }
    })
}

#[entry_point(node = "5.1")]
fn hipMemMap(
    hip: Call,
    address: Address,
    size: u64,
    offset: u64,
    memory: u64,
    flags: u64,
) -> Result {
    no_flags(flags)?;
    ensure!(offset == 0, InvalidValue, "the offset must be 0");
    Ok(virtual_memory(hip).map(address, size, memory)?)
}

#[entry_point(node = "5.1")]
fn hipMemUnmap(hip: Call, address: Address, size: u64) -> Result {
    virtual_memory(hip).check_mappings(address, size)?;
    hip.runtime.devices.drain(GpuSet::ALL)?;
    Ok(virtual_memory(hip).unmap(address, size)?)
}

#[entry_point(node = "5.1")]
unsafe fn hipMemSetAccess(
    hip: Call,
    address: Address,
    size: u64,
    descriptions: Array<AccessDescription>,
    count: usize,
) -> Result {
    ensure!(count != 0, InvalidValue, "there are no descriptions");
    for description in descriptions.get(count, "the descriptions")? {
        let device = device_at(hip, description.location)?;
        let access = access(description.flags)?;
        if virtual_memory(hip).would_remap(address, size, device.gpu, access)? {
            device.drain()?;
        }
        virtual_memory(hip).set_access(address, size, device.gpu, access)?;
    }
    Ok(())
}

#[entry_point(node = "5.1")]
fn hipMemGetAccess(
    hip: Call,
    flags: Out<u64>,
    location: Option<&Location>,
    address: Address,
) -> Result {
    let device = device_at(hip, *required(location, "the location")?)?;
    let found = match virtual_memory(hip).access(address, device.index())? {
        None => access_flag::NONE,
        Some(Access::Read) => access_flag::READ,
        Some(Access::Write) => access_flag::READ_WRITE,
    };
    flags.set(found.into())
}

#[entry_point(node = "5.1")]
fn hipMemExportToShareableHandle(
    hip: Call,
    descriptor: Out<c_int>,
    memory: u64,
    handle_type: u32,
    flags: u64,
) -> Result {
    no_flags(flags)?;
    let memory = virtual_memory(hip).physical(memory)?;
    ensure!(
        is_shareable(handle_type)? && memory.properties.is_shareable,
        InvalidValue,
        "the memory was not created for this type of handle"
    );
    descriptor.fill(|| Ok(memory.export()?.into_raw_fd()))
}

/// A dma-buf is always of a whole buffer, and this call cannot return an offset. AMD's runtime drops
/// it, and the importer then gets other bytes than were meant.
#[entry_point(node = "6.5", sonames = [7])]
fn hipMemGetHandleForAddressRange(
    hip: Call,
    descriptor: Out<c_int>,
    address: Address,
    size: u64,
    handle_type: u32,
    flags: u64,
) -> Result {
    /// `hipMemRangeHandleTypeDmaBufFd`.
    const DMABUF: u32 = 1;
    /// `hipMemRangeFlagDmaBufMappingTypePcie`.
    const THROUGH_PCIE: u64 = 1;
    descriptor.check()?;
    ensure!(
        handle_type == DMABUF,
        InvalidValue,
        "the handle type {handle_type} is unknown"
    );
    no_flags(flags & !THROUGH_PCIE)?;
    let allocation = hip.runtime.memory.allocations.get(address)?;
    ensure!(
        size != 0 && size <= allocation.address + allocation.size - address,
        InvalidValue,
        "{size} bytes at {address:#x} are no part of one {allocation}"
    );
    let buffer = allocation.device_buffer();
    let buffer = buffer.ok_or_else(|| error!(InvalidValue, "a {allocation} has no dma-buf"))?;
    ensure!(
        flags != THROUGH_PCIE || buffer.owner().node().vram.large_bar,
        NotSupported,
        "the GPU's BAR does not show all of its memory"
    );
    ensure!(
        address == buffer.address(),
        NotSupported,
        "{address:#x} is not at the start of its dma-buf; give the start of memory from hipMemCreate, \
         or use hsa_amd_portable_export_dmabuf, which returns the offset"
    );
    allocation.note_shared();
    descriptor.fill(|| Ok(virtual_memory(hip).export_behind(buffer)?.into_raw_fd()))
}

#[entry_point(node = "5.1")]
unsafe fn hipMemImportFromShareableHandle(
    hip: Call,
    memory: Out<u64>,
    descriptor: Address,
    handle_type: u32,
) -> Result {
    memory.fill(|| {
        let descriptor = shareable_descriptor(descriptor, handle_type)?;
        Ok(virtual_memory(hip).import(hip.current().gpu, descriptor)?)
    })
}
