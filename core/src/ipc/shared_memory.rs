//! Exporting device memory, and opening and closing another process's.

use std::collections::HashMap;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use device_rocm::Buffer;
use hsa_backend::Gpu;
use parking_lot::Mutex;

use super::broker::{self, Broker};
use super::client::{Client, Grant};
use super::connection::Borrow;
use super::server::Answer;
use super::wire::{
    BrokerId, HandleBytes, IpcHandle, Object, Open, PoolName, Reply, Secret, ShortHandle,
};
use crate::error::{ErrorKind, Result, ensure, error};
use crate::gpu_set::GpuSet;
use crate::machine::Machine;
use crate::memory::heap::{Loan, Piece};
use crate::memory::{Allocation, Backing, Kind, Memory, dmabuf};
use crate::sweep::sweep_if_full;

/// The memory that this process exports and imports. GPUs are named by their index.
pub struct SharedMemory {
    machine: &'static Machine,
    memory: &'static Memory,
    broker: &'static Broker,
    client: &'static Client,
    /// It is taken before the registry's lock, and is not held while the exporter is asked.
    opened: Mutex<Opened>,
}

#[derive(Default)]
struct Opened {
    /// Where each open handle is mapped.
    addresses: HashMap<Secret, u64>,
    /// By address.
    imports: HashMap<u64, Import>,
    /// The latest import of each of an exporter's buffers, by the exporter's serial number for it.
    /// Allocations that share a buffer there share its import here.
    buffers: HashMap<(BrokerId, u64), Weak<Buffer>>,
}

/// One handle that is open, perhaps several times.
struct Import {
    secret: Secret,
    /// The GPU of each open that is not closed yet.
    openers: Vec<usize>,
    /// The GPUs that closes were made on.
    closers: GpuSet,
    borrow: Option<Borrow>,
}

/// Memory whose last open is closed. Dropping this unmaps it, and then tells the exporter.
pub struct ClosedImport {
    /// The caller keeps this until the work that is now queued on these GPUs is done.
    pub users: GpuSet,
    _allocation: Arc<Allocation>,
    _borrow: Option<Borrow>,
}

impl SharedMemory {
    pub(super) fn new(
        machine: &'static Machine,
        memory: &'static Memory,
        broker: &'static Broker,
        client: &'static Client,
    ) -> Self {
        Self {
            machine,
            memory,
            broker,
            client,
            opened: Mutex::default(),
        }
    }

    /// The handle of the allocation that holds `address`. It opens at the allocation's start.
    pub fn export(&self, address: u64) -> Result<HandleBytes> {
        let allocation = self.memory.allocations.get(address)?;
        ensure!(
            allocation.kind == Kind::Device,
            InvalidArgument,
            "only hipMalloc's memory has IPC handles, and this is a {allocation}"
        );
        self.export_as(&allocation, Object::Memory, PoolName::default())
    }

    /// The same as a short handle. HSA has no pools of HIP's kind, so it exports their memory too,
    /// if the pool is exportable.
    pub fn export_short(&self, address: u64) -> Result<ShortHandle> {
        let allocation = self.memory.allocations.get(address)?;
        ensure!(
            matches!(allocation.kind, Kind::Device | Kind::Pooled),
            InvalidArgument,
            "only device memory that this process allocated has IPC handles, and this is a {allocation}"
        );
        ensure!(
            allocation.buffer().is_some(),
            InvalidArgument,
            "a {allocation} has no IPC handle, since its pool is private; use hipMalloc, or a pool \
             with hipMemHandleTypePosixFileDescriptor"
        );
        let handle = self.export_as(&allocation, Object::Memory, PoolName::default())?;
        let handle = IpcHandle::decode(&handle);
        Ok(handle.expect("it has just been encoded").shorten())
    }

    /// The handle of an allocation from the exportable pool that has this name.
    pub fn export_from_pool(
        &self,
        allocation: &Arc<Allocation>,
        pool: PoolName,
    ) -> Result<HandleBytes> {
        self.export_as(allocation, Object::PoolMemory, pool)
    }

    fn export_as(
        &self,
        allocation: &Arc<Allocation>,
        object: Object,
        pool: PoolName,
    ) -> Result<HandleBytes> {
        if let Some(export) = allocation.export().get() {
            let handle = export.handle();
            ensure!(
                IpcHandle::decode(&handle).is_ok_and(|handle| handle.object == object),
                InvalidArgument,
                "a {allocation} cannot be exported both through its pool and through HSA"
            );
            return Ok(handle);
        }
        let Some(buffer) = allocation.buffer() else {
            return Err(error!(InvalidArgument, "a {allocation} cannot be exported"));
        };
        buffer.check_exportable()?;
        let broker = self.broker;
        let weak = Arc::downgrade(allocation);
        let export = broker.export(object, pool, move |_: &Open| {
            answer_open(broker, &*weak.upgrade()?)
        })?;
        allocation.synchronous.store(true, Relaxed);
        allocation.note_shared();
        Ok(allocation
            .export()
            .get_or_init(|| Box::new(export))
            .handle())
    }

    /// Opens another process's allocation for `gpu`, and returns its address here.
    pub fn open(&self, gpu: &'static Gpu, bytes: &HandleBytes) -> Result<u64> {
        let handle = self.broker.check_foreign(bytes, Object::Memory)?;
        self.open_checked(gpu, &handle)
    }

    /// The same for a short handle, which may be this process's own. It opens for the first of
    /// `gpus` that has a path to the memory.
    pub fn open_short(&self, gpus: &[&'static Gpu], bytes: &ShortHandle) -> Result<u64> {
        let handle = broker::check_usable(IpcHandle::decode_short(bytes), Object::Memory)?;
        let mut outcome = Err(error!(InvalidDevice, "no GPU is to use the memory"));
        for gpu in gpus {
            outcome = self.open_checked(gpu, &handle);
            if !matches!(&outcome, Err(error) if error.kind() == ErrorKind::NoPeerLink) {
                break;
            }
        }
        outcome
    }

    /// The same for an allocation from the pool that has this name.
    pub fn open_from_pool(
        &self,
        gpu: &'static Gpu,
        bytes: &HandleBytes,
        pool: PoolName,
    ) -> Result<u64> {
        let handle = self.broker.check_foreign(bytes, Object::PoolMemory)?;
        ensure!(
            handle.pool == pool,
            InvalidArgument,
            "the pointer is from another pool of process {}; import it through that pool's descriptor",
            handle.pid
        );
        self.open_checked(gpu, &handle)
    }

    fn open_checked(&self, gpu: &'static Gpu, handle: &IpcHandle) -> Result<u64> {
        if let Some(address) = self.open_again(&mut self.opened.lock(), gpu, &handle.secret)? {
            return Ok(address);
        }
        let grant = self.client.request_with_descriptor(handle)?;
        let mut opened = self.opened.lock();
        // Another thread may have opened the same handle meanwhile.
        if let Some(address) = self.open_again(&mut opened, gpu, &handle.secret)? {
            return Ok(address);
        }
        let buffer = self.import_buffer(&mut opened, gpu, handle, &grant)?;
        let offsets = grant.offset..grant.offset + grant.size;
        let mut allocation =
            dmabuf::allocation_in(self.machine, buffer, offsets, gpu, Kind::Imported)?;
        allocation.flags = grant.flags;
        allocation.is_from_foreign_pool = handle.object == Object::PoolMemory;
        let address = self.memory.publish(allocation)?;
        log::info!(
            "opened {} bytes of process {} at {address:#x}",
            grant.size,
            handle.pid
        );
        let import = Import {
            secret: handle.secret,
            openers: vec![gpu.index()],
            closers: GpuSet::EMPTY,
            borrow: grant.borrow,
        };
        opened.addresses.insert(handle.secret, address);
        opened.imports.insert(address, import);
        Ok(address)
    }

    /// Counts one more open of a handle and returns its address, if the handle is open already.
    fn open_again(
        &self,
        opened: &mut Opened,
        gpu: &'static Gpu,
        secret: &Secret,
    ) -> Result<Option<u64>> {
        let Some(&address) = opened.addresses.get(secret) else {
            return Ok(None);
        };
        let allocation = self.memory.allocations.get(address)?;
        if let Some(buffer) = allocation.buffer() {
            dmabuf::check_path(gpu, buffer.owner())?;
        }
        allocation.map_on(gpu)?;
        opened
            .imports
            .entry(address)
            .and_modify(|import| import.openers.push(gpu.index()));
        Ok(Some(address))
    }

    /// Finds or makes an import of the granted buffer in which the granted bytes belong to no open
    /// allocation.
    fn import_buffer(
        &self,
        opened: &mut Opened,
        gpu: &Gpu,
        handle: &IpcHandle,
        grant: &Grant,
    ) -> Result<Arc<Buffer>> {
        let key = (handle.broker, grant.buffer_serial);
        if let Some(buffer) = opened.buffers.get(&key).and_then(Weak::upgrade) {
            check_fit(grant, buffer.size())?;
            dmabuf::check_path(gpu, buffer.owner())?;
            // A pool may reuse bytes that are still open here. Their new allocation then needs
            // other addresses.
            if self
                .memory
                .allocations
                .overlapping(buffer.address() + grant.offset, grant.size)
                .is_none()
            {
                return Ok(buffer);
            }
        }
        let Some(descriptor) = &grant.descriptor else {
            return Err(error!(UnusableIpcHandle, "the exporter sent no dma-buf"));
        };
        let info = match dmabuf::inspect(self.machine, gpu, descriptor.as_fd()) {
            // The descriptor is the exporter's mistake, and not an argument of the application's.
            Err(error) if error.kind() == ErrorKind::InvalidArgument => {
                return Err(error!(UnusableIpcHandle, "{error}"));
            }
            info => info?,
        };
        check_fit(grant, info.size)?;
        let buffer = Arc::new(Buffer::import(info.owner, descriptor.as_fd(), info.size)?);
        sweep_if_full(&mut opened.buffers, |other| other.strong_count() > 0);
        opened.buffers.insert(key, Arc::downgrade(&buffer));
        Ok(buffer)
    }

    /// Undoes one open of the memory at `address`, preferably one that was made on `gpu`. The last
    /// close returns the memory, which queued work may still use.
    pub fn close(&self, gpu: usize, address: u64) -> Result<Option<ClosedImport>> {
        let mut opened = self.opened.lock();
        let Some(import) = opened.imports.get_mut(&address) else {
            return Err(error!(
                InvalidArgument,
                "{address:#x} is not a pointer that hipIpcOpenMemHandle returned and that is still open"
            ));
        };
        let position = import
            .openers
            .iter()
            .position(|&opener| opener == gpu)
            .unwrap_or(0);
        import.openers.swap_remove(position);
        import.closers.insert(gpu);
        if !import.openers.is_empty() {
            return Ok(None);
        }
        let allocation = self
            .memory
            .allocations
            .remove(address, |kind| kind == Kind::Imported)?;
        let import = opened.imports.remove(&address).expect("it was just found");
        opened.addresses.remove(&import.secret);
        // A close may be ordered in a stream of a GPU that never used the memory, behind a wait for
        // one that will.
        let users = allocation.users().union(import.closers);
        Ok(Some(ClosedImport {
            users,
            _allocation: allocation,
            _borrow: import.borrow,
        }))
    }

    /// The address of each open that was made on a GPU, and is not closed yet.
    pub fn opens_on(&self, gpu: usize) -> Vec<u64> {
        let mut addresses = Vec::new();
        for (&address, import) in &self.opened.lock().imports {
            addresses.extend(
                import
                    .openers
                    .iter()
                    .filter(|&&opener| opener == gpu)
                    .map(|_| address),
            );
        }
        addresses
    }
}

fn check_fit(grant: &Grant, buffer_size: u64) -> Result {
    let fits = grant.size != 0
        && grant
            .offset
            .checked_add(grant.size)
            .is_some_and(|end| end <= buffer_size);
    ensure!(
        fits,
        UnusableIpcHandle,
        "the exporter described memory outside its dma-buf"
    );
    Ok(())
}

/// The exporter's half of an open: a dma-buf of the allocation's buffer, and a loan of its bytes.
fn answer_open(broker: &'static Broker, allocation: &Allocation) -> Option<Answer> {
    let pieces: Vec<&Piece> = match &allocation.backing {
        Backing::Piece(piece) => vec![piece],
        Backing::Suballocation(part) => part.pieces().iter().map(|piece| &**piece).collect(),
        _ => Vec::new(),
    };
    let buffer = pieces.first()?.buffer();
    let dmabuf = match buffer.export() {
        Ok(dmabuf) => dmabuf,
        Err(error) => {
            return Some(Answer::bare(Reply::Failed(
                error.errno().unwrap_or(libc::EIO),
            )));
        }
    };
    let reply = Reply::Granted {
        buffer_serial: buffer.serial(),
        offset: allocation.address - buffer.address(),
        size: allocation.size,
        flags: allocation.flags,
    };
    let bytes = allocation.address..allocation.address + allocation.size;
    let loan = Loan::new(&pieces, bytes, &broker.importers);
    Some(Answer {
        reply,
        descriptor: Some(Arc::new(dmabuf)),
        loan: Some(loan),
    })
}
