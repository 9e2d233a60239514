//! Another API's semaphore, which comes as a DRM syncobj.
//!
//! A KFD queue can neither wait for a kernel fence nor produce one, so the host bridges both ways.
//! A wait holds its stream until the syncobj is signalled. A signal is a completion that follows a
//! marker.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use coxa_core::Core;
use coxa_core::trace::{Arrow, Label};
use device_rocm::Syncobj;

use super::syncobj_wait::{Awaited, EarlyWait, SyncobjWaits};
use crate::device::Device;
use crate::error::{Error, Result, error};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;
use crate::stream::Stream;

pub static SEMAPHORES: Table<Semaphore> = Table::new(
    Tag::ExternalSemaphore,
    "external semaphore",
    Status::InvalidValue,
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SemaphoreKind {
    Binary,
    Timeline,
}

pub struct Semaphore {
    handle: Handle<Self>,
    core: &'static Core,
    kind: SemaphoreKind,
    syncobj: Arc<Syncobj>,
    waits: &'static SyncobjWaits,
    /// How many binary waits were queued before their signal. They have first claim on the next
    /// signals.
    early_waits: Arc<AtomicUsize>,
}

impl Semaphore {
    pub fn import(
        device: &Device,
        descriptor: BorrowedFd<'_>,
        kind: SemaphoreKind,
    ) -> Result<Handle<Self>> {
        let syncobj = match Syncobj::import(device.gpu.vm().gem_file()?, descriptor) {
            Err(cause) if matches!(cause.errno(), Some(libc::EINVAL | libc::EBADF)) => {
                return Err(error!(
                    InvalidValue,
                    "the descriptor is not a DRM syncobj; export the semaphore as OPAQUE_FD"
                ));
            }
            syncobj => Arc::new(syncobj?),
        };
        let waits = SyncobjWaits::of(device.gpu)?;
        let core = device.core;
        SEMAPHORES.insert(|handle| {
            Arc::new(Self {
                handle,
                core,
                kind,
                syncobj,
                waits,
                early_waits: Arc::default(),
            })
        })
    }

    /// Holds a stream until the semaphore is signalled, or reaches `value`.
    pub fn wait(&self, stream: &Stream, value: u64) -> Result {
        let submit = || match self.kind {
            SemaphoreKind::Timeline => self.wait_for_point(stream, value),
            SemaphoreKind::Binary => self.wait_for_signal(stream),
        };
        Ok(stream.traced(submit, || label("wait for", value, Arrow::FromVulkan))?)
    }

    fn wait_for_point(&self, stream: &Stream, point: u64) -> coxa_core::Result {
        // Every timeline has reached 0, but the kernel would take that point to mean the binary
        // payload.
        if point == 0 {
            return Ok(());
        }
        let is_over = || Ok(self.syncobj.wait(point, Duration::ZERO)?);
        stream.enqueue_wait(is_over, || {
            self.waits
                .step(self.handle.0, self.syncobj.clone(), Awaited::Point(point))
        })
    }

    fn wait_for_signal(&self, stream: &Stream) -> coxa_core::Result {
        // The fence is taken out now. Vulkan may signal again as soon as this call returns, and a
        // reset at the end of the wait would erase that signal.
        if self.early_waits.load(SeqCst) == 0
            && let Some(fence) = self.syncobj.take_fence()?
        {
            let fence = Arc::new(fence);
            let is_over = || Ok(fence.wait(0, Duration::ZERO)?);
            return stream.enqueue_wait(is_over, || {
                self.waits
                    .step(self.handle.0, fence.clone(), Awaited::Fence)
            });
        }
        let awaited = Awaited::NextSignal(EarlyWait::new(self.early_waits.clone()));
        stream.enqueue_host(
            self.waits
                .step(self.handle.0, self.syncobj.clone(), awaited),
        )
    }

    /// Signals the semaphore, or sets it to `value`, after the work that is now in a stream.
    pub fn signal(&self, stream: &Stream, value: u64) -> Result {
        let syncobj = self.syncobj.clone();
        let kind = self.kind;
        // It signals even after a failure. Vulkan would otherwise wait for ever, and HIP's caller
        // gets the error.
        let action = move |earlier: coxa_core::Result| {
            let signalled = match kind {
                SemaphoreKind::Timeline => syncobj.signal_point(value),
                SemaphoreKind::Binary => syncobj.signal(),
            };
            if let Err(error) = earlier.and(signalled.map_err(Into::into)) {
                Error::from(error).report("hipSignalExternalSemaphoresAsync");
            }
        };
        let submit = || {
            self.core
                .completions
                .after(stream.timeline(), stream.record_for_sleeper()?, action)
        };
        Ok(stream.traced(submit, || label("signal", value, Arrow::ToVulkan))?)
    }
}

fn label(verb: &str, value: u64, arrow: Arrow) -> Label {
    Label {
        category: "semaphore",
        name: format!("{verb} semaphore, value {value}"),
        arrow: Some(arrow),
        activity: None,
    }
}
