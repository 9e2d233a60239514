//! Exporting device memory, and opening and closing another process's.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use device_rocm::Buffer;
use parking_lot::Mutex;

use super::wire::{BrokerId, HandleBytes, Object, Reply, Secret};
use super::{Export, Exported, client, upgrade_or_insert};
use crate::Status;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::memory::{Allocation, Backing, Kind, dmabuf};
use crate::runtime::Runtime;

#[derive(Default)]
pub struct Imports(Mutex<Opened>);

#[derive(Default)]
struct Opened {
    addresses: HashMap<Secret, u64>,
    /// For each address, the device of each open that is not closed yet.
    openers: HashMap<u64, (Secret, Vec<usize>)>,
    /// Small allocations share a buffer, which is imported once for all of them.
    buffers: HashMap<(BrokerId, u64), Weak<Buffer>>,
}

/// The exporter's half of an open.
pub fn grant(allocation: &Allocation) -> device_rocm::Result<(Reply, OwnedFd)> {
    let buffer = allocation.buffer();
    let dmabuf = buffer.export()?;
    let mut flags = allocation.flags;
    match &allocation.backing {
        Backing::Piece(piece) => piece.expose(),
        Backing::Lease(lease) => {
            lease.expose();
            flags |= Allocation::FROM_POOL;
        }
        _ => {}
    }
    let offset = allocation.address - buffer.address();
    Ok((Reply::Granted { block: buffer.serial(), offset, size: allocation.size, flags }, dmabuf))
}

impl Runtime {
    /// The handle of the allocation that holds `address`. It opens at the allocation's start.
    pub fn export_memory(&'static self, address: u64) -> Result<HandleBytes> {
        let allocation = self.memory.allocations.get(address)?;
        ensure!(
            allocation.kind == Kind::Device,
            InvalidValue,
            "only hipMalloc's memory has IPC handles, and this is a {allocation}"
        );
        self.export_allocation(&allocation)
    }

    pub fn export_allocation(&'static self, allocation: &Arc<Allocation>) -> Result<HandleBytes> {
        if let Some(export) = allocation.export.get() {
            return Ok(export.handle.encode());
        }
        allocation.buffer().check_exportable()?;
        let export = Export::new(self, Exported::Memory(Arc::downgrade(allocation)))?;
        allocation.synchronous.store(true, Relaxed);
        Ok(allocation.export.get_or_init(|| Box::new(export)).handle.encode())
    }

    pub fn open_memory(&self, device: &Device, bytes: &HandleBytes) -> Result<u64> {
        let handle = self.ipc.check(bytes, Object::Memory)?;
        if let Some(address) = self.open_again(&mut self.ipc.imports.0.lock(), device, &handle.secret)? {
            return Ok(address);
        }
        // Unlocked: one slow exporter must not hold up the opens of others.
        let grant = client::request(&self.machine.settings.ipc_directory, &handle, true)?;
        let dmabuf = grant.descriptor.ok_or_else(|| error!(InvalidHandle, "the exporter sent no dma-buf"))?;
        let mut opened = self.ipc.imports.0.lock();
        if let Some(address) = self.open_again(&mut opened, device, &handle.secret)? {
            return Ok(address);
        }
        let buffer = upgrade_or_insert(&mut opened.buffers, (handle.broker, grant.block), || {
            let (owner, size) =
                self.dmabuf_owner(device, dmabuf.as_fd()).map_err(|error| match error.status() {
                    Status::InvalidValue => error.with_status(Status::InvalidHandle),
                    _ => error,
                })?;
            Ok(Buffer::import(owner, dmabuf.as_fd(), size)?)
        })?;
        let fits =
            grant.size != 0 && grant.offset.checked_add(grant.size).is_some_and(|end| end <= buffer.size());
        ensure!(fits, InvalidHandle, "the exporter described memory outside its dma-buf");
        let mut allocation = self.adopt(device, buffer, grant.offset, grant.size, Kind::Imported)?;
        allocation.flags = grant.flags;
        let address = self.publish(allocation)?;
        log::info!("opened {} bytes of process {} at {address:#x}", grant.size, handle.pid);
        opened.addresses.insert(handle.secret, address);
        opened.openers.insert(address, (handle.secret, vec![device.index()]));
        Ok(address)
    }

    fn open_again(&self, opened: &mut Opened, device: &Device, secret: &Secret) -> Result<Option<u64>> {
        let Some(&address) = opened.addresses.get(secret) else { return Ok(None) };
        let allocation = self.memory.allocations.get(address)?;
        dmabuf::check_path(device, allocation.buffer().owner())?;
        allocation.map_on(device.gpu)?;
        opened.openers.entry(address).and_modify(|(_, devices)| devices.push(device.index()));
        Ok(Some(address))
    }

    /// Undoes one open, on `device` if it has one. After the last, the mapping goes once the work that
    /// is queued now is done.
    pub fn close_memory(&'static self, device: usize, address: u64) -> Result {
        let mut opened = self.ipc.imports.0.lock();
        let not_open = || {
            error!(
                InvalidValue,
                "{address:#x} is not a pointer that hipIpcOpenMemHandle returned and that is still open"
            )
        };
        let (secret, devices) = opened.openers.get_mut(&address).ok_or_else(not_open)?;
        devices.swap_remove(devices.iter().position(|&opener| opener == device).unwrap_or(0));
        if devices.is_empty() {
            let secret = *secret;
            opened.openers.remove(&address);
            opened.addresses.remove(&secret);
            let allocation = self.memory.allocations.remove(address, |kind| kind == Kind::Imported)?;
            drop(opened);
            self.retire(self.users_of(&allocation).collect::<Vec<_>>(), allocation);
        }
        Ok(())
    }

    /// Closes what was opened on a device, wherever that memory lies.
    pub fn close_imports(&'static self, device: usize) {
        let mut addresses = Vec::new();
        for (&address, (_, devices)) in &self.ipc.imports.0.lock().openers {
            addresses.extend(devices.iter().filter(|&&opener| opener == device).map(|_| address));
        }
        // It fails only if another thread has closed the same meanwhile.
        addresses.into_iter().for_each(|address| drop(self.close_memory(device, address)));
    }
}
