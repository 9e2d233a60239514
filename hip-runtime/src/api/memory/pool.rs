//! Stream-ordered allocation and its pools.

use crate::api::convert::memory::{access, device_at, device_of_pool, is_shareable, ordinal_at};
use crate::api::prelude::*;
use crate::api::types::memory::{
    AccessDescription, Location, PoolProperties, access_flag, pool_attribute,
};
use crate::enqueue;
use crate::memory::{POOLS, Pool, Sharing};

#[entry_point(node = "5.1")]
fn hipMallocAsync(hip: Call, address: Out<Address>, size: u64, stream: Handle<Stream>) -> Result {
    address.offer(0);
    address.fill(|| {
        let stream = pool_stream(hip, stream)?;
        let pool = hip.runtime.memory.pools(hip.device_of(&stream)).current()?;
        enqueue::allocate(hip.runtime, &stream, &pool, size)
    })
}

#[entry_point(node = "5.1")]
fn hipMallocFromPoolAsync(
    hip: Call,
    address: Out<Address>,
    size: u64,
    pool: Handle<Pool>,
    stream: Handle<Stream>,
) -> Result {
    let pool = POOLS.get(pool)?;
    address.offer(0);
    address.fill(|| enqueue::allocate(hip.runtime, &pool_stream(hip, stream)?, &pool, size))
}

#[entry_point(node = "5.1")]
fn hipFreeAsync(hip: Call, address: Address, stream: Handle<Stream>) -> Result {
    enqueue::free(hip.runtime, &*pool_stream(hip, stream)?, address)
}

/// To these calls a stale stream is an invalid handle.
fn pool_stream(hip: Call<'_>, stream: Handle<Stream>) -> Result<Arc<Stream>> {
    hip.stream(stream)
        .map_err(|error| error.with_status(Status::InvalidHandle))
}

#[entry_point(node = "5.1")]
fn hipDeviceGetDefaultMemPool(hip: Call, pool: Out<Handle<Pool>>, device: c_int) -> Result {
    pool.fill(|| {
        Ok(hip
            .runtime
            .memory
            .pools(hip.device(device)?)
            .default_pool()?
            .handle)
    })
}

#[entry_point(node = "5.1")]
fn hipDeviceGetMemPool(hip: Call, pool: Out<Handle<Pool>>, device: c_int) -> Result {
    let device = hip
        .device(device)
        .map_err(|error| error.with_status(Status::InvalidValue))?;
    pool.fill(|| Ok(hip.runtime.memory.pools(device).current()?.handle))
}

#[entry_point(node = "5.1")]
fn hipDeviceSetMemPool(hip: Call, device: c_int, pool: Handle<Pool>) -> Result {
    let device = hip
        .device(device)
        .map_err(|error| error.with_status(Status::InvalidValue))?;
    let pool = POOLS.get(pool)?;
    ensure!(
        pool.device.index() == device.index(),
        InvalidDevice,
        "the pool is of device {}",
        pool.device.index()
    );
    hip.runtime.memory.pools(device).set_current(pool);
    Ok(())
}

#[entry_point(node = "5.1")]
fn hipMemPoolCreate(
    hip: Call,
    pool: Out<Handle<Pool>>,
    properties: Option<&PoolProperties>,
) -> Result {
    let properties = required(properties, "the properties")?;
    let sharing = if is_shareable(properties.handle_types)? {
        Sharing::Exportable
    } else {
        Sharing::Private
    };
    let pools = hip.runtime.memory.pools(device_of_pool(hip, properties)?);
    pool.fill(|| Ok(pools.create(sharing, properties.max_size)?.handle))
}

#[entry_point(node = "5.1")]
fn hipMemPoolDestroy(hip: Call, pool: Handle<Pool>) -> Result {
    let pool = POOLS.get(pool)?;
    hip.runtime.memory.pools(pool.device).destroy(&pool)
}

#[entry_point(node = "5.1")]
fn hipMemPoolTrimTo(_: Call, pool: Handle<Pool>, keep: u64) -> Result {
    POOLS.get(pool)?.trim_to(keep);
    Ok(())
}

#[entry_point(node = "5.1")]
unsafe fn hipMemPoolGetAttribute(
    _: Call,
    pool: Handle<Pool>,
    attribute: u32,
    value: Array<u8>,
) -> Result {
    let pool = POOLS.get(pool)?;
    let usage = pool.with_usage(|usage| *usage);
    let number = match attribute {
        pool_attribute::FOLLOW_EVENTS => pool.reuse.follows_events.load(Relaxed).into(),
        pool_attribute::OPPORTUNISTIC => pool.reuse.is_opportunistic.load(Relaxed).into(),
        pool_attribute::INTERNAL_DEPENDENCIES => pool.reuse.adds_dependencies.load(Relaxed).into(),
        pool_attribute::RELEASE_THRESHOLD => pool.release_threshold(),
        pool_attribute::RESERVED => usage.reserved,
        pool_attribute::RESERVED_HIGH => usage.reserved_high,
        pool_attribute::USED => usage.used,
        pool_attribute::USED_HIGH => usage.used_high,
        _ => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipMemPoolAttr", attribute as i32
            ));
        }
    };
    if is_int(attribute) {
        value
            .cast()
            .write_one("the pointer for the result", number as c_int)
    } else {
        value.cast().write_one("the pointer for the result", number)
    }
}

#[entry_point(node = "5.1")]
unsafe fn hipMemPoolSetAttribute(
    _: Call,
    pool: Handle<Pool>,
    attribute: u32,
    value: Array<u8>,
) -> Result {
    let pool = POOLS.get(pool)?;
    let number = if is_int(attribute) {
        value.cast::<u32>().read_one("the value")?.into()
    } else {
        value.cast::<u64>().read_one("the value")?
    };
    match attribute {
        pool_attribute::FOLLOW_EVENTS => pool.reuse.follows_events.store(number != 0, Relaxed),
        pool_attribute::OPPORTUNISTIC => pool.reuse.is_opportunistic.store(number != 0, Relaxed),
        pool_attribute::INTERNAL_DEPENDENCIES => {
            pool.reuse.adds_dependencies.store(number != 0, Relaxed)
        }
        pool_attribute::RELEASE_THRESHOLD => pool.set_release_threshold(number),
        pool_attribute::RESERVED_HIGH if number == 0 => {
            pool.with_usage(|usage| usage.reserved_high = usage.reserved)
        }
        pool_attribute::USED_HIGH if number == 0 => {
            pool.with_usage(|usage| usage.used_high = usage.used)
        }
        _ => {
            return Err(error!(
                InvalidValue,
                "pool attribute {} cannot be set, or only to 0", attribute as i32
            ));
        }
    }
    Ok(())
}

/// Whether an attribute's value is an `int`. The others have 64 bits.
fn is_int(attribute: u32) -> bool {
    attribute <= pool_attribute::INTERNAL_DEPENDENCIES
}

#[entry_point(node = "5.1")]
unsafe fn hipMemPoolSetAccess(
    hip: Call,
    pool: Handle<Pool>,
    descriptions: Array<AccessDescription>,
    count: usize,
) -> Result {
    let pool = POOLS.get(pool)?;
    ensure!(
        count <= hip.runtime.devices.count(),
        InvalidDevice,
        "there are more descriptions than devices"
    );
    for description in descriptions.get(count, "the descriptions")? {
        let access = access(description.flags)?;
        let peer = hip.device(ordinal_at(description.location)?)?;
        match access {
            Some(_) => pool.grant_access(peer)?,
            None => pool.revoke_access(peer)?,
        }
    }
    Ok(())
}

#[entry_point(node = "5.1")]
fn hipMemPoolGetAccess(
    hip: Call,
    flags: Out<u32>,
    pool: Handle<Pool>,
    location: Option<&Location>,
) -> Result {
    let device = device_at(hip, *required(location, "the location")?)?;
    let is_open = POOLS.get(pool)?.is_open_to(device.index());
    flags.set(if is_open {
        access_flag::READ_WRITE
    } else {
        access_flag::NONE
    })
}
