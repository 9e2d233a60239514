//! Sharing a pool's allocations with other processes.
//!
//! Each pointer travels as an IPC handle that also names its pool. The pool's own descriptor is a sealed
//! memory file with that name and the pool's GPU.

use std::collections::HashMap;
use std::fs::File;
use std::io::Write;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::{Arc, Weak};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::wire::{self, HandleBytes, Object, POOL_FILE_SIZE, PoolFile, PoolName};
use super::{Exported, random};
use crate::device::Device;
use crate::error::{Result, ensure, error, os_error};
use crate::handles::Handle;
use crate::memory::{Backing, Pool, Sharing};
use crate::runtime::Runtime;
use crate::sweep::sweep_if_full;

#[derive(Default)]
pub struct PoolNames {
    /// Tells this process's pools from those of others, which may have the same handles.
    salt: OnceCell<[u8; 16]>,
    imported: Mutex<HashMap<Handle<Pool>, ImportedPool>>,
}

struct ImportedPool {
    pool: Weak<Pool>,
    /// The exporter's name for it.
    name: PoolName,
}

impl PoolNames {
    /// A handle never comes again in a process, so neither does a name.
    fn of_own(&self, pool: &Pool) -> Result<PoolName> {
        let salt = self.salt.get_or_try_init(random)?;
        Ok(wire::digest(&[&salt[..], &pool.handle.0.to_le_bytes()].concat()))
    }
}

impl Runtime {
    pub fn export_pool(&self, pool: &Pool) -> Result<OwnedFd> {
        // A write past this limit would kill the process with SIGXFSZ.
        let is_allowed =
            !getrlimit(Resource::RLIMIT_FSIZE).is_ok_and(|(limit, _)| limit < POOL_FILE_SIZE as u64);
        ensure!(
            is_allowed,
            OutOfMemory,
            "a pool's descriptor is a small file; raise the limit with `ulimit -f`"
        );
        let contents = PoolFile { name: self.ipc.pools.of_own(pool)?, gpu_id: pool.device.gpu.node().gpu_id };
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let mut file =
            File::from(memfd_create(c"coxa-pool", flags).map_err(|errno| os_error("memfd_create", errno))?);
        file.write_all(&contents.encode()).map_err(|cause| os_error("writing the pool's file", cause))?;
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_SHRINK | SealFlag::F_SEAL_GROW;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals))
            .map_err(|errno| os_error("sealing the pool's file", errno))?;
        Ok(file.into())
    }

    /// The new pool is of the exporter's GPU, or of `current` if that GPU is hidden from this process.
    pub fn import_pool(&self, current: &'static Device, descriptor: BorrowedFd<'_>) -> Result<Handle<Pool>> {
        // One byte more shows that a file is too long.
        let mut bytes = [0; POOL_FILE_SIZE + 1];
        let length = nix::sys::uio::pread(descriptor, &mut bytes, 0).unwrap_or(0);
        let file = PoolFile::decode(&bytes[..length]).map_err(|why| error!(InvalidValue, "{why}"))?;
        let owner = self.devices.iter().find(|device| device.gpu.node().gpu_id == file.gpu_id);
        let pool = Pool::create(owner.unwrap_or(current), Sharing::Imported, 0)?;
        let mut imported = self.ipc.pools.imported.lock();
        sweep_if_full(&mut imported, |other| other.pool.strong_count() > 0);
        imported.insert(pool.handle, ImportedPool { pool: Arc::downgrade(&pool), name: file.name });
        Ok(pool.handle)
    }

    pub fn export_pool_pointer(&'static self, address: u64) -> Result<HandleBytes> {
        let allocation = self.memory.allocations.get(address)?;
        let name = match &allocation.backing {
            Backing::Lease(lease) if lease.pool.sharing == Sharing::Exportable => {
                self.ipc.pools.of_own(&lease.pool)?
            }
            _ => {
                return Err(error!(
                    InvalidValue,
                    "a {allocation} is not from a pool that was created for sharing"
                ));
            }
        };
        self.export_allocation(&allocation, Exported::PoolMemory(Arc::downgrade(&allocation), name))
    }

    pub fn import_pool_pointer(&'static self, pool: &Pool, bytes: &HandleBytes) -> Result<u64> {
        let name = self.ipc.pools.imported.lock().get(&pool.handle).map(|imported| imported.name);
        let name = name.ok_or_else(|| error!(InvalidValue, "the pool is not an imported one"))?;
        let handle = self.ipc.check(bytes, Object::PoolMemory)?;
        ensure!(
            handle.pool == name,
            InvalidValue,
            "the pointer is from another pool of process {}; import it through that pool's descriptor",
            handle.pid
        );
        let address = self.open_handle(pool.device, &handle)?;
        let allocation = self.memory.allocations.get(address)?;
        if let Err(error) = pool.peers(self).iter().try_for_each(|peer| allocation.map_on(peer.gpu)) {
            self.close_memory(pool.device.index(), address)?;
            return Err(error);
        }
        Ok(address)
    }
}
