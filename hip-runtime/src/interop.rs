//! Memory and semaphores that Vulkan exports: dma-bufs and DRM syncobjs.
//!
//! A KFD queue can neither wait for a kernel fence nor produce one, so the host bridges both ways. A
//! wait holds its stream until the syncobj is signalled, and a signal follows a marker.

use std::fmt;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Thread;
use std::time::Duration;

use device_rocm::{Buffer, Syncobj, Vm};

use crate::Status;
use crate::device::Device;
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::memory::Kind;
use crate::memory::dmabuf::duplicate;
use crate::report;
use crate::runtime::Runtime;
use crate::stream::{Condition, HostStep, Poller, Stream};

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
    syncobj: Arc<Syncobj>,
    waits: &'static SemaphoreWaits,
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
    pub fn import(device: &'static Device, fd: BorrowedFd<'_>, is_timeline: bool) -> Result<Handle<Self>> {
        let syncobj =
            Syncobj::import(device.gpu.vm().gem_file()?, fd).map_err(|cause| match cause.errno() {
                Some(libc::EINVAL | libc::EBADF) => error!(
                    InvalidValue,
                    "the descriptor is not a DRM syncobj; export the semaphore as OPAQUE_FD"
                ),
                _ => Error::from(cause),
            })?;
        let waits = device.semaphore_waits.get_or_try_init(|| SemaphoreWaits::new(device))?;
        let syncobj = Arc::new(syncobj);
        SEMAPHORES.insert(|handle| {
            Arc::new(Self { handle, syncobj, waits, is_timeline, early_waits: Arc::default() })
        })
    }

    /// Holds a stream until the semaphore is signalled, or reaches `value`.
    pub fn wait(self: Arc<Self>, stream: &Arc<Stream>, value: u64) -> Result {
        let step = |syncobj: &Arc<Syncobj>, point, early| {
            let wait = SemaphoreWait {
                handle: self.handle,
                syncobj: syncobj.clone(),
                point,
                early,
                source: self.waits,
            };
            HostStep::wait(self.waits.poller.clone(), wait)
        };
        if self.is_timeline {
            // The kernel would take point 0 for the binary payload.
            if value == 0 {
                return Ok(());
            }
            let is_over = || Ok(self.syncobj.wait(value, Duration::ZERO)?);
            return stream.enqueue_wait(is_over, || step(&self.syncobj, value, None));
        }
        // Vulkan may signal again as soon as this call returns, and a later reset would erase that.
        if self.early_waits.load(SeqCst) == 0
            && let Some(fence) = self.syncobj.take_fence()?.map(Arc::new)
        {
            return stream.enqueue_wait(|| Ok(fence.wait(0, Duration::ZERO)?), || step(&fence, 0, None));
        }
        self.early_waits.fetch_add(1, SeqCst);
        stream.enqueue_host(step(&self.syncobj, 0, Some(EarlyWait(self.early_waits.clone()))))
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

/// The waits of all streams for one device's semaphores. One ioctl waits for any of them.
pub struct SemaphoreWaits {
    poller: Arc<Poller<SemaphoreWait>>,
    /// That ioctl waits for this too, so that signalling it makes room for another wait.
    interrupter: Syncobj,
}

impl SemaphoreWaits {
    fn new(device: &Device) -> Result<Self> {
        Ok(Self { poller: Arc::default(), interrupter: Syncobj::create(device.gpu.vm().gem_file()?)? })
    }
}

struct SemaphoreWait {
    handle: Handle<Semaphore>,
    syncobj: Arc<Syncobj>,
    /// 0 for a binary semaphore.
    point: u64,
    /// Such a wait takes the payload from the semaphore when it ends.
    early: Option<EarlyWait>,
    source: &'static SemaphoreWaits,
}

impl SemaphoreWait {
    fn end(&self) -> Result {
        if self.early.is_some() {
            self.syncobj.reset()?;
        }
        Ok(())
    }
}

impl Condition for SemaphoreWait {
    fn wait_any(all: &[Self], limit: Duration, _: &dyn Fn() -> bool) -> Result<Vec<(usize, Result)>> {
        let interrupter = &all[0].source.interrupter;
        let points: Vec<_> =
            all.iter().map(|wait| (&*wait.syncobj, wait.point)).chain([(interrupter, 0)]).collect();
        let Some(first) = Syncobj::wait_any(&points, limit)? else { return Ok(Vec::new()) };
        let Some(signalled) = all.get(first) else {
            interrupter.reset()?;
            return Ok(Vec::new());
        };
        let mut ended = vec![(first, signalled.end())];
        // A timeline has passed the earlier points too.
        if signalled.point != 0 {
            let is_passed = |wait: &Self| wait.handle == signalled.handle && wait.point <= signalled.point;
            ended.extend(
                (first + 1..all.len()).filter(|&other| is_passed(&all[other])).map(|other| (other, Ok(()))),
            );
        }
        Ok(ended)
    }

    fn interrupt(&self, _: &Thread) {
        if let Err(error) = self.source.interrupter.signal() {
            log::warn!("a wait for {self} starts late: {error}");
        }
    }
}

impl fmt::Display for SemaphoreWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.point {
            0 => write!(f, "binary semaphore {}", self.handle),
            value => write!(f, "timeline semaphore {} to reach {value}", self.handle),
        }
    }
}
