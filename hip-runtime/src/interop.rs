//! Memory and semaphores that Vulkan exports: dma-bufs and DRM syncobjs.
//!
//! A KFD queue can neither wait for a kernel fence nor produce one, so the host bridges both ways. A
//! wait holds its stream until the syncobj is signalled, and a signal follows a marker.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use device_rocm::{Buffer, Syncobj, Vm};
use hsa_backend::{Stall, System};

use crate::Status;
use crate::device::Device;
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::memory::Kind;
use crate::memory::dmabuf::duplicate;
use crate::report;
use crate::runtime::Runtime;
use crate::stream::{HostStep, Stream};

pub static MEMORIES: Table<ExternalMemory> =
    Table::new(Tag::ExternalMemory, "external memory object", Status::InvalidValue);
pub static SEMAPHORES: Table<Semaphore> =
    Table::new(Tag::ExternalSemaphore, "external semaphore", Status::InvalidValue);

pub struct ExternalMemory {
    dmabuf: OwnedFd,
    owner: &'static Vm,
    device: &'static Device,
    /// As the application declared it, and as the kernel has it.
    size: u64,
    buffer_size: u64,
}

impl ExternalMemory {
    /// Keeps a descriptor of its own.
    pub fn import(
        runtime: &Runtime,
        device: &'static Device,
        dmabuf: BorrowedFd<'_>,
        size: u64,
    ) -> Result<Handle<Self>> {
        let (owner, buffer_size) = runtime.dmabuf_owner(device, dmabuf)?;
        ensure!(
            size != 0 && size <= buffer_size,
            InvalidValue,
            "the size given is {size} bytes, and the dma-buf has {buffer_size}"
        );
        MEMORIES.add(Self { dmabuf: duplicate(dmabuf)?, owner, device, size, buffer_size })
    }

    /// Each mapping is an import of its own, so mappings may overlap and outlive this object.
    pub fn map(&self, runtime: &Runtime, offset: u64, size: u64) -> Result<u64> {
        ensure!(size != 0, InvalidValue, "the range to map is empty");
        let fits = offset.checked_add(size).is_some_and(|end| end <= self.size);
        ensure!(
            fits,
            InvalidValue,
            "{size} bytes at offset {offset} run past the end of the {} bytes that were imported",
            self.size
        );
        let buffer = Buffer::import(self.owner, self.dmabuf.as_fd(), self.buffer_size)?;
        runtime.publish(runtime.adopt(self.device, buffer.into(), offset, size, Kind::External)?)
    }
}

pub struct Semaphore {
    handle: Handle<Self>,
    syncobj: Syncobj,
    is_timeline: bool,
    /// Binary waits that were queued before their signal. They have first claim on the next ones.
    early_waits: Arc<AtomicUsize>,
}

/// Counts one early wait for as long as it exists.
struct EarlyWait(Arc<AtomicUsize>);

impl Drop for EarlyWait {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl Semaphore {
    pub fn import(device: &Device, fd: BorrowedFd<'_>, is_timeline: bool) -> Result<Handle<Self>> {
        let syncobj =
            Syncobj::import(device.gpu.vm().gem_file()?, fd).map_err(|cause| match cause.errno() {
                Some(libc::EINVAL | libc::EBADF) => error!(
                    InvalidValue,
                    "the descriptor is not a DRM syncobj; export the semaphore as OPAQUE_FD"
                ),
                _ => Error::from(cause),
            })?;
        SEMAPHORES
            .insert(|handle| Arc::new(Self { handle, syncobj, is_timeline, early_waits: Arc::default() }))
    }

    /// Holds a stream until the semaphore is signalled, or reaches `value`.
    pub fn wait(self: Arc<Self>, stream: &Arc<Stream>, value: u64) -> Result {
        let system = stream.gpu().system();
        if self.is_timeline {
            let what = format!("timeline semaphore {} to reach {value}", self.handle);
            // The kernel would take point 0 for the binary payload.
            let is_over = || Ok(value == 0 || self.syncobj.wait(value, Duration::ZERO)?);
            let semaphore = self.clone();
            return stream.enqueue_wait(is_over, || {
                HostStep::wait(what.clone(), move || sleep(system, &semaphore.syncobj, value, &what))
            });
        }
        let what = format!("binary semaphore {}", self.handle);
        // Vulkan may signal again as soon as this call returns, and a later reset would erase that.
        if self.early_waits.load(SeqCst) == 0
            && let Some(fence) = self.syncobj.take_fence()?.map(Arc::new)
        {
            let (is_over, taken) = (|| Ok(fence.wait(0, Duration::ZERO)?), fence.clone());
            return stream.enqueue_wait(is_over, || {
                HostStep::wait(what.clone(), move || sleep(system, &taken, 0, &what))
            });
        }
        self.early_waits.fetch_add(1, SeqCst);
        let counted = EarlyWait(self.early_waits.clone());
        stream.enqueue_host(HostStep::wait(what.clone(), move || {
            let _counted = counted;
            sleep(system, &self.syncobj, 0, &what)?;
            Ok(self.syncobj.reset()?)
        }))
    }

    /// Signals the semaphore, or sets it to `value`, after the work that is now in a stream.
    pub fn signal(self: Arc<Self>, runtime: &'static Runtime, stream: &Arc<Stream>, value: u64) -> Result {
        runtime.after(stream, stream.record(false)?, move |earlier| {
            // Also after a failure: Vulkan would wait for ever, and HIP's caller gets the error anyway.
            let signalled =
                if self.is_timeline { self.syncobj.signal_point(value) } else { self.syncobj.signal() };
            if let Err(error) = earlier.and(signalled.map_err(Error::from)) {
                report::failure("hipSignalExternalSemaphoresAsync", &error);
            }
        })
    }
}

fn sleep(system: &System, syncobj: &Syncobj, point: u64, what: &str) -> Result {
    system.wait_outside(&|| Stall { what: what.into(), progress: 0 }, |slice| Ok(syncobj.wait(point, slice)?))
}
