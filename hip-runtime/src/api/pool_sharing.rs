//! Sharing a pool's allocations with other processes.
//!
//! Each pointer travels as an IPC handle, which is all the proof that an importer needs. The pool's
//! own descriptor is a memory file that only says what it is.

use std::fs::File;
use std::io::Write;
use std::os::fd::IntoRawFd;

use nix::sys::memfd::{MFdFlags, memfd_create};

use super::pool::is_shareable;
use super::prelude::*;
use super::virtual_memory::with_descriptor;
use crate::error::os_error;
use crate::ipc::wire::HandleBytes;
use crate::memory::{Backing, POOLS, Pool, Sharing};

/// A magic number and a version.
const POOL_FILE: [u8; 9] = *b"COXAPOOL\x01";

fn pool_file() -> std::io::Result<File> {
    let mut file = File::from(memfd_create(c"coxa-pool", MFdFlags::MFD_CLOEXEC)?);
    file.write_all(&POOL_FILE).map(|()| file)
}

pub extern "C" fn hipMemPoolExportToShareableHandle(
    descriptor: Out<c_int>,
    pool: Handle<Pool>,
    handle_type: u32,
    flags: c_uint,
) -> Status {
    call(|_| {
        let is_allowed = POOLS.get(pool)?.sharing == Sharing::Exportable && is_shareable(handle_type)?;
        ensure!(is_allowed, InvalidValue, "the pool was not created for this type of handle");
        no_flags(flags)?;
        descriptor.fill(|| Ok(pool_file().map_err(|cause| os_error("memfd_create", cause))?.into_raw_fd()))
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
        let mut bytes = [0; POOL_FILE.len()];
        with_descriptor(descriptor, handle_type, |fd| Ok(nix::sys::uio::pread(fd, &mut bytes, 0).ok()))?;
        ensure!(
            bytes == POOL_FILE,
            InvalidValue,
            "the descriptor is not a pool that this version of Coxa exported"
        );
        pool.fill(|| Ok(Pool::create(hip.current(), Sharing::Imported, 0)?.handle))
    })
}

pub extern "C" fn hipMemPoolExportPointer(data: Out<HandleBytes>, address: Address) -> Status {
    call(|hip| {
        let allocation = hip.memory.allocations.get(address)?;
        let is_allowed =
            matches!(&allocation.backing, Backing::Lease(lease) if lease.pool.sharing == Sharing::Exportable);
        ensure!(is_allowed, InvalidValue, "a {allocation} is not from a pool that was created for sharing");
        data.fill(|| hip.runtime.export_allocation(&allocation))
    })
}

pub extern "C" fn hipMemPoolImportPointer(
    address: Out<Address>,
    pool: Handle<Pool>,
    data: Option<&HandleBytes>,
) -> Status {
    call(|hip| {
        let (pool, data) = (POOLS.get(pool)?, required(data, "the export data")?);
        ensure!(pool.sharing == Sharing::Imported, InvalidValue, "the pool is not an imported one");
        address.fill(|| {
            let address = hip.open_memory(pool.device, data)?;
            let allocation = hip.memory.allocations.get(address)?;
            let mapped = pool.peers(&hip).iter().try_for_each(|peer| allocation.map_on(peer.gpu));
            mapped
                .inspect_err(|_| drop(hip.runtime.close_memory(pool.device.index(), address)))
                .map(|()| address)
        })
    })
}
