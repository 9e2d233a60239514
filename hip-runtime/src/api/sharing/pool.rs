//! Sharing a pool's allocations with other processes.

use std::os::fd::IntoRawFd;

use coxa_core::ipc::wire::HandleBytes;

use crate::api::convert::memory::{is_shareable, shareable_descriptor};
use crate::api::prelude::*;
use crate::memory::{POOLS, Pool, Sharing};

#[entry_point(node = "5.1")]
fn hipMemPoolExportToShareableHandle(
    _: Call,
    descriptor: Out<c_int>,
    pool: Handle<Pool>,
    handle_type: u32,
    flags: c_uint,
) -> Result {
    let pool = POOLS.get(pool)?;
    let is_allowed = pool.sharing == Sharing::Exportable && is_shareable(handle_type)?;
    ensure!(
        is_allowed,
        InvalidValue,
        "the pool was not created for this type of handle"
    );
    no_flags(flags)?;
    descriptor.fill(|| Ok(pool.export()?.into_raw_fd()))
}

#[entry_point(node = "5.1")]
unsafe fn hipMemPoolImportFromShareableHandle(
    hip: Call,
    pool: Out<Handle<Pool>>,
    descriptor: Address,
    handle_type: u32,
    flags: c_uint,
) -> Result {
    ensure!(
        is_shareable(handle_type)? && flags == 0,
        InvalidValue,
        "the handle must be a descriptor, and the flags 0"
    );
    pool.fill(|| {
        hip.runtime.memory.import_pool(
            hip.current(),
            shareable_descriptor(descriptor, handle_type)?,
        )
    })
}

#[entry_point(node = "5.1")]
fn hipMemPoolExportPointer(hip: Call, data: Out<HandleBytes>, address: Address) -> Result {
    data.fill(|| hip.runtime.memory.export_pool_pointer(address))
}

#[entry_point(node = "5.1")]
fn hipMemPoolImportPointer(
    hip: Call,
    address: Out<Address>,
    pool: Handle<Pool>,
    data: Option<&HandleBytes>,
) -> Result {
    let pool = POOLS.get(pool)?;
    let data = required(data, "the export data")?;
    address.fill(|| hip.runtime.memory.import_pool_pointer(&pool, data))
}
