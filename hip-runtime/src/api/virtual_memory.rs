//! Reserving addresses and backing them with memory, as separate steps.

use std::os::fd::{BorrowedFd, IntoRawFd};

use device_rocm::{Access, Caching, PAGE};

use super::c_types::{Location, lend};
use super::pool::{
    ACCESS_NONE, ACCESS_READ, ACCESS_READ_WRITE, ALLOCATION_PINNED, AccessDescription, BY_DESCRIPTOR,
    is_shareable,
};
use super::prelude::*;
use crate::device::Device;
use crate::memory::{BEST_GRANULARITY, PHYSICAL, Physical};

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
    fn read(given: Option<&Self>) -> Result<Self> {
        Ok(match required(given, "the properties")?.words() {
            [first, kind, id, handle_types, allocation_type] if abi() == 5 && first as u8 == 0 => {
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
pub(super) fn with_descriptor<T>(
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

pub extern "C" fn hipMemGetAllocationGranularity(
    size: Out<u64>,
    properties: Option<&AllocationProperties>,
    option: u32,
) -> Status {
    call(|hip| {
        AllocationProperties::read(properties)?.place(hip)?;
        ensure!(option <= 1, InvalidValue, "{option} is not a hipMemAllocationGranularity_flags");
        size.set([PAGE, BEST_GRANULARITY][option as usize])
    })
}

pub extern "C" fn hipMemAddressReserve(
    address: Out<Address>,
    size: u64,
    alignment: u64,
    hint: Address,
    flags: u64,
) -> Status {
    call(|hip| {
        no_flags(flags)
            .and_then(|()| address.fill(|| hip.memory.virtual_memory.reserve(size, alignment, hint)))
    })
}

pub extern "C" fn hipMemAddressFree(address: Address, size: u64) -> Status {
    call(|hip| hip.memory.virtual_memory.unreserve(address, size))
}

pub extern "C" fn hipMemCreate(
    memory: Out<Handle<Physical>>,
    size: u64,
    properties: Option<&AllocationProperties>,
    flags: u64,
) -> Status {
    call(|hip| {
        no_flags(flags)?;
        let properties = AllocationProperties::read(properties)?;
        let (device, caching) = properties.place(hip)?;
        // AMD's runtime once ignored the field, and programs leave it uninitialised.
        let is_exportable =
            properties.handle_types <= LAST_HANDLE_TYPE && is_shareable(properties.handle_types)?;
        memory.fill(|| Physical::create(&hip, device, size, caching, is_exportable))
    })
}

pub extern "C" fn hipMemRelease(memory: Handle<Physical>) -> Status {
    call(|_| PHYSICAL.get(memory)?.release())
}

pub extern "C" fn hipMemRetainAllocationHandle(memory: Out<Handle<Physical>>, address: Address) -> Status {
    call(|hip| memory.fill(|| hip.memory.virtual_memory.retain(address)))
}

pub extern "C" fn hipMemGetAllocationPropertiesFromHandle(
    properties: Out<AllocationProperties>,
    memory: Handle<Physical>,
) -> Status {
    call(|_| {
        let memory = PHYSICAL.get(memory)?;
        let (handle_types, device) = (memory.is_exportable.into(), memory.device.index() as u32);
        properties.set(AllocationProperties::of_words(match abi() {
            5 => [0, Location::DEVICE, device, handle_types, ALLOCATION_PINNED],
            _ => [ALLOCATION_PINNED, handle_types, Location::DEVICE, device, 0],
        }))
    })
}

pub extern "C" fn hipMemMap(
    address: Address,
    size: u64,
    offset: u64,
    memory: Handle<Physical>,
    flags: u64,
) -> Status {
    call(|hip| {
        no_flags(flags)?;
        ensure!(offset == 0, InvalidValue, "the offset must be 0");
        hip.memory.virtual_memory.map(&hip, address, size, PHYSICAL.get(memory)?)
    })
}

pub extern "C" fn hipMemUnmap(address: Address, size: u64) -> Status {
    call(|hip| hip.memory.virtual_memory.unmap(&hip, address, size))
}

pub extern "C" fn hipMemSetAccess(
    address: Address,
    size: u64,
    descriptions: Array<AccessDescription>,
    count: usize,
) -> Status {
    call(|hip| {
        ensure!(count != 0, InvalidValue, "there are no descriptions");
        descriptions.get(count, "the descriptions")?.iter().try_for_each(|description| {
            let device = hip.device_at(description.location)?;
            let access = match description.flags()? {
                ACCESS_NONE => None,
                ACCESS_READ => Some(Access::Read),
                _ => Some(Access::Write),
            };
            hip.memory.virtual_memory.set_access(&hip, address, size, device, access)
        })
    })
}

pub extern "C" fn hipMemGetAccess(flags: Out<u64>, location: Option<&Location>, address: Address) -> Status {
    call(|hip| {
        let device = hip.device_at(*required(location, "the location")?)?;
        flags.set(u64::from(match hip.memory.virtual_memory.access(address, device)? {
            None => ACCESS_NONE,
            Some(Access::Read) => ACCESS_READ,
            Some(Access::Write) => ACCESS_READ_WRITE,
        }))
    })
}

pub extern "C" fn hipMemExportToShareableHandle(
    descriptor: Out<c_int>,
    memory: Handle<Physical>,
    handle_type: u32,
    flags: u64,
) -> Status {
    call(|_| {
        no_flags(flags)?;
        let memory = PHYSICAL.get(memory)?;
        ensure!(
            is_shareable(handle_type)? && memory.is_exportable,
            InvalidValue,
            "the memory was not created for this type of handle"
        );
        descriptor.fill(|| Ok(memory.export()?.into_raw_fd()))
    })
}

pub extern "C" fn hipMemImportFromShareableHandle(
    memory: Out<Handle<Physical>>,
    descriptor: Address,
    handle_type: u32,
) -> Status {
    call(|hip| {
        memory
            .fill(|| with_descriptor(descriptor, handle_type, |fd| Physical::import(&hip, hip.current(), fd)))
    })
}
