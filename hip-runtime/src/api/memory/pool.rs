//! Stream-ordered allocation and its pools.

use crate::api::graph::{allocation_task, free_task};
use crate::api::prelude::*;
use crate::api::types::Location;
use crate::device::Device;
use crate::memory::{POOLS, PlannedAllocation, Pool, Sharing};

pub(in crate::api) const ALLOCATION_PINNED: u32 = 1;
pub(in crate::api) const BY_DESCRIPTOR: u32 = 1;
pub(in crate::api) const ACCESS_NONE: u32 = 0;
pub(in crate::api) const ACCESS_READ: u32 = 1;
pub(in crate::api) const ACCESS_READ_WRITE: u32 = 3;

// `hipMemPoolAttr`. The switches for reuse are `int`, and the rest 64 bits wide.
const FOLLOW_EVENTS: u32 = 1;
const OPPORTUNISTIC: u32 = 2;
const INTERNAL_DEPENDENCIES: u32 = 3;
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    windows_attributes: Address,
    /// Reserved, and so 0, before HIP 6.
    max_size: u64,
    reserved: [u64; 7],
}

impl PoolProperties {
    fn of(device: usize) -> Self {
        Self { allocation_type: ALLOCATION_PINNED, location: Location::of(device), ..Self::default() }
    }

    pub(in crate::api) fn device(&self, hip: Call<'_>) -> Result<&'static Device> {
        ensure!(
            self.allocation_type == ALLOCATION_PINNED,
            InvalidValue,
            "the allocation type must be hipMemAllocationTypePinned"
        );
        hip.device_at(self.location)
    }
}

/// Whether a set of `hipMemAllocationHandleType`s asks for sharing.
pub(in crate::api) fn is_shareable(handle_types: u32) -> Result<bool> {
    ensure!(
        handle_types <= BY_DESCRIPTOR,
        InvalidValue,
        "on Linux memory is shared only as a file descriptor"
    );
    Ok(handle_types == BY_DESCRIPTOR)
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct AccessDescription {
    pub location: Location,
    flags: u32,
}

impl AccessDescription {
    pub(in crate::api) fn flags(&self) -> Result<u32> {
        ensure!(
            matches!(self.flags, ACCESS_NONE | ACCESS_READ | ACCESS_READ_WRITE),
            InvalidValue,
            "{} is not a hipMemAccessFlags",
            self.flags
        );
        Ok(self.flags)
    }
}

impl Call<'_> {
    pub(in crate::api) fn device_at(&self, location: Location) -> Result<&'static Device> {
        self.device(location.device()?).map_err(|error| error.with_status(Status::InvalidValue))
    }
}

#[entry_point(node = "5.1")]
fn hipDeviceGetDefaultMemPool(hip: Call, pool: Out<Handle<Pool>>, device: c_int) -> Result {
    pool.fill(|| {
        hip.device(device).and_then(|device| hip.memory.pools(device).default_pool()).map(|pool| pool.handle)
    })
}

#[entry_point(node = "5.1")]
fn hipDeviceGetMemPool(hip: Call, pool: Out<Handle<Pool>>, device: c_int) -> Result {
    let device = hip.device(device).map_err(|error| error.with_status(Status::InvalidValue))?;
    pool.fill(|| Ok(hip.memory.pools(device).current()?.handle))
}

#[entry_point(node = "5.1")]
fn hipDeviceSetMemPool(hip: Call, device: c_int, pool: Handle<Pool>) -> Result {
    let (device, pool) =
        (hip.device(device).map_err(|error| error.with_status(Status::InvalidValue))?, POOLS.get(pool)?);
    ensure!(
        pool.device.index() == device.index(),
        InvalidDevice,
        "the pool is of device {}",
        pool.device.index()
    );
    hip.memory.pools(device).set_current(pool);
    Ok(())
}

#[entry_point(node = "5.1")]
fn hipMemPoolCreate(hip: Call, pool: Out<Handle<Pool>>, properties: Option<&PoolProperties>) -> Result {
    let properties = required(properties, "the properties")?;
    let sharing = if is_shareable(properties.handle_types)? { Sharing::Exportable } else { Sharing::Private };
    pool.fill(|| Ok(hip.memory.pools(properties.device(hip)?).create(sharing, properties.max_size)?.handle))
}

#[entry_point(node = "5.1")]
fn hipMemPoolDestroy(hip: Call, pool: Handle<Pool>) -> Result {
    let pool = POOLS.get(pool)?;
    hip.memory.pools(pool.device).destroy(&pool)
}

fn allocate(
    hip: Call<'_>,
    address: Out<Address>,
    size: u64,
    pool: Option<Arc<Pool>>,
    stream: Handle<Stream>,
) -> Result {
    address.preset(0).fill(|| {
        let stream = hip.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))?;
        let device = hip.device_of(&stream);
        let pool = pool.map_or_else(|| hip.memory.pools(device).current(), Ok)?;
        let mut planned = None;
        let plan = || {
            let memory =
                PlannedAllocation::new(hip.memory.graphs.on(pool.device), size, pool.peers().collect())?;
            planned = Some(memory.clone());
            Ok(allocation_task(memory, PoolProperties::of(pool.device.index()), &[]))
        };
        if size == 0 || capture::takes(&stream, plan)? {
            Ok(planned.map_or(0, |memory| memory.address()))
        } else {
            pool.allocate(&stream, size)
        }
    })
}

#[entry_point(node = "5.1")]
fn hipMallocAsync(hip: Call, address: Out<Address>, size: u64, stream: Handle<Stream>) -> Result {
    allocate(hip, address, size, None, stream)
}

#[entry_point(node = "5.1")]
fn hipMallocFromPoolAsync(
    hip: Call,
    address: Out<Address>,
    size: u64,
    pool: Handle<Pool>,
    stream: Handle<Stream>,
) -> Result {
    allocate(hip, address, size, Some(POOLS.get(pool)?), stream)
}

#[entry_point(node = "5.1")]
fn hipFreeAsync(hip: Call, address: Address, stream: Handle<Stream>) -> Result {
    let stream = hip.stream(stream).map_err(|error| error.with_status(Status::InvalidHandle))?;
    if capture::takes(&stream, || free_task(hip, address))? {
        Ok(())
    } else {
        hip.memory.free_after(&stream, address)
    }
}

#[entry_point(node = "5.1")]
fn hipMemPoolTrimTo(_: Call, pool: Handle<Pool>, keep: u64) -> Result {
    POOLS.get(pool).map(|pool| pool.trim_to(keep))
}

#[entry_point(node = "5.1")]
fn hipMemPoolGetAttribute(_: Call, pool: Handle<Pool>, attribute: u32, value: Array<u8>) -> Result {
    let pool = POOLS.get(pool)?;
    let usage = pool.with_usage(|usage| *usage);
    let (number, width) = match attribute {
        FOLLOW_EVENTS => (pool.reuse.follows_events.load(Relaxed).into(), 4),
        OPPORTUNISTIC => (pool.reuse.is_opportunistic.load(Relaxed).into(), 4),
        INTERNAL_DEPENDENCIES => (pool.reuse.adds_dependencies.load(Relaxed).into(), 4),
        RELEASE_THRESHOLD => (pool.release_threshold(), 8),
        RESERVED => (usage.reserved, 8),
        RESERVED_HIGH => (usage.reserved_high, 8),
        USED => (usage.used, 8),
        USED_HIGH => (usage.used_high, 8),
        _ => return Err(error!(InvalidValue, "{} is not a hipMemPoolAttr", attribute as i32)),
    };
    value.write(width, "the pointer for the result", number.to_le_bytes()).map(drop)
}

#[entry_point(node = "5.1")]
fn hipMemPoolSetAttribute(_: Call, pool: Handle<Pool>, attribute: u32, value: Array<u8>) -> Result {
    let pool = POOLS.get(pool)?;
    let bytes = value.get(if attribute <= INTERNAL_DEPENDENCIES { 4 } else { 8 }, "the value")?;
    match (attribute, bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))) {
        (FOLLOW_EVENTS, on) => pool.reuse.follows_events.store(on != 0, Relaxed),
        (OPPORTUNISTIC, on) => pool.reuse.is_opportunistic.store(on != 0, Relaxed),
        (INTERNAL_DEPENDENCIES, on) => pool.reuse.adds_dependencies.store(on != 0, Relaxed),
        (RELEASE_THRESHOLD, threshold) => pool.set_release_threshold(threshold),
        (RESERVED_HIGH, 0) => pool.with_usage(|usage| usage.reserved_high = usage.reserved),
        (USED_HIGH, 0) => pool.with_usage(|usage| usage.used_high = usage.used),
        _ => {
            return Err(error!(
                InvalidValue,
                "pool attribute {} cannot be set, or only to 0", attribute as i32
            ));
        }
    }
    Ok(())
}

#[entry_point(node = "5.1")]
fn hipMemPoolSetAccess(
    hip: Call,
    pool: Handle<Pool>,
    descriptions: Array<AccessDescription>,
    count: usize,
) -> Result {
    let pool = POOLS.get(pool)?;
    ensure!(count <= hip.devices.count(), InvalidDevice, "there are more descriptions than devices");
    descriptions.get(count, "the descriptions")?.iter().try_for_each(|description| {
        let allowed = description.flags()? != ACCESS_NONE;
        let peer = hip.device(description.location.device()?)?;
        if allowed { pool.grant_access(peer) } else { pool.revoke_access(peer) }
    })
}

#[entry_point(node = "5.1")]
fn hipMemPoolGetAccess(
    hip: Call,
    flags: Out<u32>,
    pool: Handle<Pool>,
    location: Option<&Location>,
) -> Result {
    let device = hip.device_at(*required(location, "the location")?)?;
    flags.set(if POOLS.get(pool)?.is_open_to(device.index()) { ACCESS_READ_WRITE } else { ACCESS_NONE })
}
