//! Reserving addresses and backing them with memory, as separate steps.

use std::os::fd::IntoRawFd;

use device_rocm::{Access, Caching, PAGE};

use crate::api::convert::memory::{access, device_at, is_shareable, shareable_descriptor};
use crate::api::prelude::*;
use crate::api::types::memory::{
    AccessDescription, AllocationProperties, Location, OldAllocationProperties, access_flag,
    allocation_type, granularity, handle_type,
};
use crate::device::Device;
use crate::memory::{BEST_GRANULARITY, PHYSICAL, Physical, Shareable};

/// What a `hipMemAllocationProp` asks for.
struct Request {
    device: &'static Device,
    caching: Caching,
    handle_types: u32,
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
    address.fill(|| {
        hip.runtime
            .memory
            .virtual_memory
            .reserve(size, alignment, hint)
    })
}

#[entry_point(node = "5.1")]
fn hipMemAddressFree(hip: Call, address: Address, size: u64) -> Result {
    hip.runtime.memory.virtual_memory.unreserve(address, size)
}

#[entry_point(node = "5.1")]
fn hipMemCreate(
    hip: Call,
    memory: Out<Handle<Physical>>,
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
    let shareable = if !is_garbage && is_shareable(handle_types)? {
        Shareable::AsDescriptor
    } else {
        Shareable::No
    };
    memory.fill(|| Physical::create(device, size, caching, shareable))
}

#[entry_point(node = "5.1")]
fn hipMemRelease(_: Call, memory: Handle<Physical>) -> Result {
    PHYSICAL.get(memory)?.release()
}

#[entry_point(node = "5.1")]
fn hipMemRetainAllocationHandle(
    hip: Call,
    memory: Out<Handle<Physical>>,
    address: Address,
) -> Result {
    memory.fill(|| hip.runtime.memory.virtual_memory.retain(address))
}

#[entry_point(node = "5.1")]
fn hipMemGetAllocationPropertiesFromHandle(
    hip: Call,
    properties: Out<AllocationProperties>,
    memory: Handle<Physical>,
) -> Result {
    let memory = PHYSICAL.get(memory)?;
    let allocation_type = allocation_type::PINNED;
    let location = Location::of(memory.device.index());
    let handle_types = match memory.shareable {
        Shareable::AsDescriptor => handle_type::POSIX_FILE_DESCRIPTOR,
        Shareable::No => handle_type::NONE,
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
    memory: Handle<Physical>,
    flags: u64,
) -> Result {
    no_flags(flags)?;
    ensure!(offset == 0, InvalidValue, "the offset must be 0");
    hip.runtime
        .memory
        .virtual_memory
        .map(address, size, PHYSICAL.get(memory)?)
}

#[entry_point(node = "5.1")]
fn hipMemUnmap(hip: Call, address: Address, size: u64) -> Result {
    hip.runtime.memory.virtual_memory.unmap(address, size)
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
        hip.runtime.memory.virtual_memory.set_access(
            address,
            size,
            device,
            access(description.flags)?,
        )?;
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
    let found = match hip.runtime.memory.virtual_memory.access(address, device)? {
        None => access_flag::NONE,
        Some(Access::Read) => access_flag::READ,
        Some(Access::Write) => access_flag::READ_WRITE,
    };
    flags.set(found.into())
}

#[entry_point(node = "5.1")]
fn hipMemExportToShareableHandle(
    _: Call,
    descriptor: Out<c_int>,
    memory: Handle<Physical>,
    handle_type: u32,
    flags: u64,
) -> Result {
    no_flags(flags)?;
    let memory = PHYSICAL.get(memory)?;
    ensure!(
        is_shareable(handle_type)? && memory.shareable == Shareable::AsDescriptor,
        InvalidValue,
        "the memory was not created for this type of handle"
    );
    descriptor.fill(|| Ok(memory.export()?.into_raw_fd()))
}

#[entry_point(node = "5.1")]
unsafe fn hipMemImportFromShareableHandle(
    hip: Call,
    memory: Out<Handle<Physical>>,
    descriptor: Address,
    handle_type: u32,
) -> Result {
    memory.fill(|| {
        Physical::import(
            hip.runtime.devices,
            hip.current(),
            shareable_descriptor(descriptor, handle_type)?,
        )
    })
}
