//! Sharing a pool's allocations with other processes.

use std::os::fd::IntoRawFd;

use super::pool::is_shareable;
use super::prelude::*;
use super::virtual_memory::with_descriptor;
use crate::ipc::wire::HandleBytes;
use crate::memory::{POOLS, Pool, Sharing};

pub extern "C" fn hipMemPoolExportToShareableHandle(
    descriptor: Out<c_int>,
    pool: Handle<Pool>,
    handle_type: u32,
    flags: c_uint,
) -> Status {
    call(|hip| {
        let pool = POOLS.get(pool)?;
        let is_allowed = pool.sharing == Sharing::Exportable && is_shareable(handle_type)?;
        ensure!(is_allowed, InvalidValue, "the pool was not created for this type of handle");
        no_flags(flags)?;
        descriptor.fill(|| Ok(hip.export_pool(&pool)?.into_raw_fd()))
    })
}

pub extern "C" fn hipMemPoolImportFromShareableHandle(
    pool: Out<Handle<Pool>>,
    descriptor: Address,
    handle_type: u32,
    flags: c_uint,
) -> Status {
    call(|hip| {
        ensure!(
            is_shareable(handle_type)? && flags == 0,
            InvalidValue,
            "the handle must be a descriptor, and the flags 0"
        );
        pool.fill(|| with_descriptor(descriptor, handle_type, |fd| hip.import_pool(hip.current(), fd)))
    })
}

pub extern "C" fn hipMemPoolExportPointer(data: Out<HandleBytes>, address: Address) -> Status {
    call(|hip| data.fill(|| hip.runtime.export_pool_pointer(address)))
}

pub extern "C" fn hipMemPoolImportPointer(
    address: Out<Address>,
    pool: Handle<Pool>,
    data: Option<&HandleBytes>,
) -> Status {
    call(|hip| {
        let pool = POOLS.get(pool)?;
        let data = required(data, "the export data")?;
        address.fill(|| hip.runtime.import_pool_pointer(&pool, data))
    })
}
