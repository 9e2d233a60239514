//! Reserving addresses and backing them with memory, as separate steps.

use std::os::fd::{BorrowedFd, IntoRawFd};

use device_rocm::{Access, Caching, PAGE};

use crate::api::boundary::lend;
use crate::api::memory::pool::{
    ACCESS_NONE, ACCESS_READ, ACCESS_READ_WRITE, ALLOCATION_PINNED, AccessDescription, BY_DESCRIPTOR,
    is_shareable,
};
use crate::api::prelude::*;
use crate::api::types::Location;
use crate::device::Device;
use crate::memory::{BEST_GRANULARITY, PHYSICAL, Physical, Shareable};

const LAST_HANDLE_TYPE: u32 = 4;
const ALLOCATION_UNCACHED: u32 = 0x4000_0000;

/// `hipMemAllocationProp`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct AllocationProperties {
    allocation_type: u32,
    handle_types: u32,
    location: Location,
    unused: [u32; 4],
}

impl AllocationProperties {
    fn words(self) -> [u32; 5] {
        [self.allocation_type, self.handle_types, self.location.kind, self.location.id as u32, self.unused[0]]
    }

    fn of_words([allocation_type, handle_types, kind, id, last]: [u32; 5]) -> Self {
        Self {
            allocation_type,
            handle_types,
            location: Location { kind, id: id as i32 },
            unused: [last, 0, 0, 0],
        }
    }

    /// HIP 5.2 has the fields in another order than 5.7, starting with a compression type that is 0.
    fn read(given: Option<&Self>, abi: Abi) -> Result<Self> {
        Ok(match required(given, "the properties")?.words() {
            [first, kind, id, handle_types, allocation_type] if abi == Abi::Hip5 && first as u8 == 0 => {
                Self::of_words([allocation_type, handle_types, kind, id, 0])
            }
            words => Self::of_words(words),
        })
    }

    fn place(&self, hip: Call<'_>) -> Result<(&'static Device, Caching)> {
        let caching = match self.allocation_type {
            ALLOCATION_PINNED => Caching::Cached,
            ALLOCATION_UNCACHED => Caching::Uncached,
            other => {
                return Err(error!(InvalidValue, "{other} is not a hipMemAllocationType that has memory"));
            }
        };
        Ok((hip.device_at(self.location)?, caching))
    }
}

/// Lends the descriptor that HIP passes in a pointer's place.
pub(in crate::api) fn with_descriptor<T>(
    given: Address,
    handle_type: u32,
    body: impl FnOnce(BorrowedFd<'_>) -> Result<T>,
) -> Result<T> {
    ensure!(given != 0, InvalidValue, "the shareable handle is null");
    ensure!(
        handle_type == BY_DESCRIPTOR,
        NotSupported,
        "on Linux memory is shared only as a file descriptor"
    );
    lend(descriptor_in(given), body)
}

/// The descriptor that a shareable handle stands for. The caller checks that it is open.
fn descriptor_in(handle: Address) -> c_int {
    // A program that stores an `int` into a `void *` leaves the upper half as it happened to be.
    let lower_half = handle as c_int;
    let is_open = lend(lower_half, |_| Ok(())).is_ok();
    if is_open && lower_half != 0 {
        return lower_half;
    }
    // AMD's runtime before HIP 7 takes the address of the descriptor instead.
    if device_rocm::is_accessible(handle, size_of::<c_int>() as u64, Access::Read) {
        // SAFETY: the bytes were just found readable.
        return unsafe { (handle as *const c_int).read_unaligned() };
    }
    lower_half
}

#[entry_point(node = "5.1")]
fn hipMemGetAllocationGranularity(
    hip: Call,
    size: Out<u64>,
    properties: Option<&AllocationProperties>,
    option: u32,
) -> Result {
    AllocationProperties::read(properties, hip.abi())?.place(hip)?;
    ensure!(option <= 1, InvalidValue, "{option} is not a hipMemAllocationGranularity_flags");
    size.set([PAGE, BEST_GRANULARITY][option as usize])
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
    no_flags(flags).and_then(|()| address.fill(|| hip.memory.virtual_memory.reserve(size, alignment, hint)))
}

#[entry_point(node = "5.1")]
fn hipMemAddressFree(hip: Call, address: Address, size: u64) -> Result {
    hip.memory.virtual_memory.unreserve(address, size)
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
    let properties = AllocationProperties::read(properties, hip.abi())?;
    let (device, caching) = properties.place(hip)?;
    // AMD's runtime once ignored the field, and programs leave it uninitialised.
    let is_exportable = properties.handle_types <= LAST_HANDLE_TYPE && is_shareable(properties.handle_types)?;
    let shareable = if is_exportable { Shareable::AsDescriptor } else { Shareable::No };
    memory.fill(|| Physical::create(device, size, caching, shareable))
}

#[entry_point(node = "5.1")]
fn hipMemRelease(_: Call, memory: Handle<Physical>) -> Result {
    PHYSICAL.get(memory)?.release()
}

#[entry_point(node = "5.1")]
fn hipMemRetainAllocationHandle(hip: Call, memory: Out<Handle<Physical>>, address: Address) -> Result {
    memory.fill(|| hip.memory.virtual_memory.retain(address))
}

#[entry_point(node = "5.1")]
fn hipMemGetAllocationPropertiesFromHandle(
    hip: Call,
    properties: Out<AllocationProperties>,
    memory: Handle<Physical>,
) -> Result {
    let memory = PHYSICAL.get(memory)?;
    let (handle_types, device) =
        ((memory.shareable == Shareable::AsDescriptor).into(), memory.device.index() as u32);
    properties.set(AllocationProperties::of_words(match hip.abi() {
        Abi::Hip5 => [0, Location::DEVICE, device, handle_types, ALLOCATION_PINNED],
        _ => [ALLOCATION_PINNED, handle_types, Location::DEVICE, device, 0],
    }))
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
    hip.memory.virtual_memory.map(address, size, PHYSICAL.get(memory)?)
}

#[entry_point(node = "5.1")]
fn hipMemUnmap(hip: Call, address: Address, size: u64) -> Result {
    hip.memory.virtual_memory.unmap(address, size)
}

#[entry_point(node = "5.1")]
fn hipMemSetAccess(
    hip: Call,
    address: Address,
    size: u64,
    descriptions: Array<AccessDescription>,
    count: usize,
) -> Result {
    ensure!(count != 0, InvalidValue, "there are no descriptions");
    descriptions.get(count, "the descriptions")?.iter().try_for_each(|description| {
        let device = hip.device_at(description.location)?;
        let access = match description.flags()? {
            ACCESS_NONE => None,
            ACCESS_READ => Some(Access::Read),
            _ => Some(Access::Write),
        };
        hip.memory.virtual_memory.set_access(address, size, device, access)
    })
}

#[entry_point(node = "5.1")]
fn hipMemGetAccess(hip: Call, flags: Out<u64>, location: Option<&Location>, address: Address) -> Result {
    let device = hip.device_at(*required(location, "the location")?)?;
    flags.set(u64::from(match hip.memory.virtual_memory.access(address, device)? {
        None => ACCESS_NONE,
        Some(Access::Read) => ACCESS_READ,
        Some(Access::Write) => ACCESS_READ_WRITE,
    }))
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
fn hipMemImportFromShareableHandle(
    hip: Call,
    memory: Out<Handle<Physical>>,
    descriptor: Address,
    handle_type: u32,
) -> Result {
    memory.fill(|| {
        with_descriptor(descriptor, handle_type, |fd| Physical::import(hip.devices, hip.current(), fd))
    })
}
