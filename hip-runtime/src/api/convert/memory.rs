//! Locations, access flags and shareable handles, as pools, graphs and virtual memory all take
//! them.

use std::os::fd::BorrowedFd;

use device_rocm::Access;

use crate::api::boundary::{borrow_descriptor, is_open};
use crate::api::prelude::*;
use crate::api::types::memory::{
    Location, PoolProperties, access_flag, allocation_type, handle_type, location_type,
};
use crate::device::Device;

/// The ordinal of the device that a location names. It is not checked.
pub fn ordinal_at(location: Location) -> Result<c_int> {
    ensure!(
        location.kind == location_type::DEVICE,
        InvalidValue,
        "the location's type is {}, not hipMemLocationTypeDevice",
        location.kind
    );
    Ok(location.id)
}

pub fn device_at(hip: Call<'_>, location: Location) -> Result<&'static Device> {
    hip.device(ordinal_at(location)?)
        .map_err(|error| error.with_status(Status::InvalidValue))
}

pub fn device_of_pool(hip: Call<'_>, properties: &PoolProperties) -> Result<&'static Device> {
    ensure!(
        properties.allocation_type == allocation_type::PINNED,
        InvalidValue,
        "the allocation type must be hipMemAllocationTypePinned"
    );
    device_at(hip, properties.location)
}

/// `None` for no access.
pub fn access(flags: u32) -> Result<Option<Access>> {
    match flags {
        access_flag::NONE => Ok(None),
        access_flag::READ => Ok(Some(Access::Read)),
        access_flag::READ_WRITE => Ok(Some(Access::Write)),
        _ => Err(error!(InvalidValue, "{flags} is not a hipMemAccessFlags")),
    }
}

/// Whether a set of handle types asks for sharing.
pub fn is_shareable(handle_types: u32) -> Result<bool> {
    match handle_types {
        handle_type::NONE => Ok(false),
        handle_type::POSIX_FILE_DESCRIPTOR => Ok(true),
        _ => Err(error!(
            InvalidValue,
            "on Linux memory is shared only as a file descriptor"
        )),
    }
}

/// The descriptor that HIP passes in the place of a pointer.
///
/// # Safety
///
/// If `handle` is readable memory, it must stay so during this call. The descriptor must stay open
/// for `'a`.
pub unsafe fn shareable_descriptor<'a>(handle: Address, kind: u32) -> Result<BorrowedFd<'a>> {
    ensure!(handle != 0, InvalidValue, "the shareable handle is null");
    ensure!(
        kind == handle_type::POSIX_FILE_DESCRIPTOR,
        NotSupported,
        "on Linux memory is shared only as a file descriptor"
    );
    // A program that stores an `int` into a `void *` leaves the upper half as it happened to be.
    let mut fd = handle as c_int;
    let is_descriptor = fd != 0 && is_open(fd);
    // AMD's runtime before HIP 7 takes the address of the descriptor instead.
    if !is_descriptor && device_rocm::is_accessible(handle, size_of::<c_int>() as u64, Access::Read)
    {
        // SAFETY: the bytes were just found readable, and the caller keeps them so.
        fd = unsafe { (handle as *const c_int).read_unaligned() };
    }
    // SAFETY: the caller's promise.
    unsafe { borrow_descriptor(fd) }
}
