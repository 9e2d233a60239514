//! Exporting device memory, and opening and closing another process's.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use device_rocm::Buffer;
use parking_lot::Mutex;

use super::client::{self, Grant};
use super::connection::Hold;
use super::server::Answer;
use super::wire::{BrokerId, HandleBytes, IpcHandle, Object, Reply, Secret};
use super::{Export, Exported};
use crate::Status;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::memory::{Allocation, Kind, dmabuf};
use crate::runtime::Runtime;
use crate::sweep::sweep_if_full;

#[derive(Default)]
pub struct Imports(Mutex<Opened>);

#[derive(Default)]
struct Opened {
    addresses: HashMap<Secret, u64>,
    /// By address.
    imports: HashMap<u64, Import>,
    /// Allocations that share one of the exporter's buffers share its latest import.
    buffers: HashMap<(BrokerId, u64), Weak<Buffer>>,
}

struct Import {
    secret: Secret,
    /// The device of each open that is not closed yet.
    openers: Vec<usize>,
    /// The devices that closes were ordered on, as bits.
    closers: u64,
    hold: Option<Hold>,
}

/// The exporter's half of an open.
pub fn grant(runtime: &'static Runtime, allocation: &Allocation) -> Answer {
    let buffer = allocation.buffer();
    let dmabuf = match buffer.export() {
        Ok(dmabuf) => dmabuf,
        Err(error) => return Answer::bare(Reply::Failed(error.errno().unwrap_or(libc::EIO))),
    };
    let reply = Reply::Granted {
        block: buffer.serial(),
        offset: allocation.address - buffer.address(),
        size: allocation.size,
        flags: allocation.flags,
    };
    let loan = runtime.memory.lend(allocation, &runtime.ipc.importers);
    Answer { reply, descriptor: Some(Arc::new(dmabuf)), loan: Some(loan) }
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
        self.export_allocation(&allocation, Exported::Memory(Arc::downgrade(&allocation)))
    }

    pub(super) fn export_allocation(
        &'static self,
        allocation: &Allocation,
        exported: Exported,
    ) -> Result<HandleBytes> {
        if let Some(export) = allocation.export.get() {
            return Ok(export.handle.encode());
        }
        allocation.buffer().check_exportable()?;
        let export = Export::new(self, exported)?;
        allocation.synchronous.store(true, Relaxed);
        Ok(allocation.export.get_or_init(|| Box::new(export)).handle.encode())
    }

    pub fn open_memory(&self, device: &Device, bytes: &HandleBytes) -> Result<u64> {
        self.open_handle(device, &self.ipc.check(bytes, Object::Memory)?)
    }

    pub(super) fn open_handle(&self, device: &Device, handle: &IpcHandle) -> Result<u64> {
        if let Some(address) = self.open_again(&mut self.ipc.imports.0.lock(), device, &handle.secret)? {
            return Ok(address);
        }
        // Unlocked: one slow exporter must not hold up the opens of others.
        let grant = client::request(self, handle, true)?;
        let mut opened = self.ipc.imports.0.lock();
        if let Some(address) = self.open_again(&mut opened, device, &handle.secret)? {
            return Ok(address);
        }
        let buffer = self.buffer_for(&mut opened, device, handle, &grant)?;
        let mut allocation = self.adopt(device, buffer, grant.offset, grant.size, Kind::Imported)?;
        allocation.flags = grant.flags & !Allocation::FROM_POOL;
        if handle.object == Object::PoolMemory {
            allocation.flags |= Allocation::FROM_POOL;
        }
        let address = self.publish(allocation)?;
        log::info!("opened {} bytes of process {} at {address:#x}", grant.size, handle.pid);
        let import =
            Import { secret: handle.secret, openers: vec![device.index()], closers: 0, hold: grant.hold };
        opened.addresses.insert(handle.secret, address);
        opened.imports.insert(address, import);
        Ok(address)
    }

    fn open_again(&self, opened: &mut Opened, device: &Device, secret: &Secret) -> Result<Option<u64>> {
        let Some(&address) = opened.addresses.get(secret) else { return Ok(None) };
        let allocation = self.memory.allocations.get(address)?;
        dmabuf::check_path(device, allocation.buffer().owner())?;
        allocation.map_on(device.gpu)?;
        opened.imports.entry(address).and_modify(|import| import.openers.push(device.index()));
        Ok(Some(address))
    }

    /// An import of the granted buffer in which the granted bytes belong to no open allocation.
    fn buffer_for(
        &self,
        opened: &mut Opened,
        device: &Device,
        handle: &IpcHandle,
        grant: &Grant,
    ) -> Result<Arc<Buffer>> {
        let check_fit = |buffer_size| {
            let fits =
                grant.size != 0 && grant.offset.checked_add(grant.size).is_some_and(|end| end <= buffer_size);
            ensure!(fits, InvalidHandle, "the exporter described memory outside its dma-buf");
            Ok(())
        };
        let key = (handle.broker, grant.block);
        if let Some(buffer) = opened.buffers.get(&key).and_then(Weak::upgrade) {
            check_fit(buffer.size())?;
            // A pool may reuse bytes that are still open here. Their new allocation needs other addresses.
            if self.memory.allocations.overlapping(buffer.address() + grant.offset, grant.size).is_none() {
                return Ok(buffer);
            }
        }
        let dmabuf =
            grant.descriptor.as_ref().ok_or_else(|| error!(InvalidHandle, "the exporter sent no dma-buf"))?;
        let (owner, size) =
            self.dmabuf_owner(device, dmabuf.as_fd()).map_err(|error| match error.status() {
                Status::InvalidValue => error.with_status(Status::InvalidHandle),
                _ => error,
            })?;
        check_fit(size)?;
        let buffer = Arc::new(Buffer::import(owner, dmabuf.as_fd(), size)?);
        sweep_if_full(&mut opened.buffers, |other| other.strong_count() > 0);
        opened.buffers.insert(key, Arc::downgrade(&buffer));
        Ok(buffer)
    }

    /// Undoes one open, on `device` if it has one. After the last, the mapping goes once the work that
    /// is queued now is done, and then the exporter is told.
    pub fn close_memory(&'static self, device: usize, address: u64) -> Result {
        let mut opened = self.ipc.imports.0.lock();
        let import = opened.imports.get_mut(&address).ok_or_else(|| {
            error!(
                InvalidValue,
                "{address:#x} is not a pointer that hipIpcOpenMemHandle returned and that is still open"
            )
        })?;
        import.openers.swap_remove(import.openers.iter().position(|&opener| opener == device).unwrap_or(0));
        import.closers |= 1 << device;
        if !import.openers.is_empty() {
            return Ok(());
        }
        let allocation = self.memory.allocations.remove(address, |kind| kind == Kind::Imported)?;
        let Import { secret, closers, hold, .. } =
            opened.imports.remove(&address).expect("it was just found");
        opened.addresses.remove(&secret);
        drop(opened);
        // The stream of a hipFreeAsync may wait for work that is yet to come, on any device.
        let users = allocation.users() | closers;
        self.retire(
            self.devices.iter().filter(|device| users >> device.index() & 1 != 0),
            (allocation, hold),
        );
        Ok(())
    }

    /// Closes what was opened on a device, wherever that memory lies.
    pub fn close_imports(&'static self, device: usize) {
        let mut addresses = Vec::new();
        for (&address, import) in &self.ipc.imports.0.lock().imports {
            addresses.extend(import.openers.iter().filter(|&&opener| opener == device).map(|_| address));
        }
        // It fails only if another thread has closed the same meanwhile.
        addresses.into_iter().for_each(|address| drop(self.close_memory(device, address)));
    }
}
