//! Copies in every direction.
//!
//! The pointers decide how a copy runs, whatever direction the caller names:
//!
//! | Ends | Who copies |
//! |---|---|
//! | Device or pinned memory at both | The stream's GPU. If it cannot map both, a host step uses other GPUs |
//! | Device memory and pageable memory | See [`pageable`](super::pageable) |
//! | Host memory at both, and some of it pageable | The CPU, after waiting for the stream |
//! | A swizzled image at either | See [`swizzled`] |

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::memory::{Allocation, Kind};
use coxa_core::report;
use coxa_core::trace::Label;
use coxa_core::trace::tracer::{Activity, WorkKind};
use coxa_core::work::HostStep;
use device_rocm::{Access, Caching};
use hsa_backend::{Extent, Gpu, Region, Route};

use super::blocking::{self, Caller, Wait};
use super::copy_end::End;
use super::pageable::PageableCopy;
use super::swizzled;
use crate::error::{Result, ensure, error};
use crate::runtime::Runtime;
use crate::stream::Stream;

/// `hipMemcpyKind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    HostToHost = 0,
    HostToDevice = 1,
    DeviceToHost = 2,
    DeviceToDevice = 3,
    Default = 4,
    /// Between devices, by a copy engine if there is one.
    WithoutShaders = 1024,
}

impl Direction {
    pub fn from_code(code: u32) -> Result<Self> {
        Ok(match code {
            0 => Self::HostToHost,
            1 => Self::HostToDevice,
            2 => Self::DeviceToHost,
            3 => Self::DeviceToDevice,
            4 => Self::Default,
            1024 => Self::WithoutShaders,
            _ => {
                return Err(error!(
                    InvalidMemcpyDirection,
                    "{} is not a hipMemcpyKind", code as i32
                ));
            }
        })
    }
}

/// A copy as the application asked for it.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Region,
    pub from: Region,
    pub extent: Extent,
    pub direction: Direction,
}

fn is_on_device(runtime: &Runtime, end: Region) -> bool {
    let found = runtime.memory.allocations.find(end.address);
    found.is_some_and(|found| !found.kind.is_on_host())
}

impl Transfer {
    pub fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Self {
        Self {
            to: Region::linear(to),
            from: Region::linear(from),
            extent: Extent::linear(bytes),
            direction,
        }
    }

    /// Whether two copies go the same way. If one has `Default` for its direction, its pointers
    /// must not be device memory at an end where the other names the host.
    pub fn goes_like(&self, other: &Self, runtime: &Runtime) -> bool {
        let (unnamed, named) = match (self.direction, other.direction) {
            (Direction::Default, named) => (self, named),
            (named, Direction::Default) => (other, named),
            (own, others) => return own == others,
        };
        let is_on_device = |end| is_on_device(runtime, end);
        match named {
            Direction::HostToHost => !is_on_device(unnamed.from) && !is_on_device(unnamed.to),
            Direction::HostToDevice => !is_on_device(unnamed.from),
            Direction::DeviceToHost => !is_on_device(unnamed.to),
            _ => true,
        }
    }

    /// Checks a copy that is not empty, and returns its destination and its source.
    #[inline(always)]
    fn resolve(&self, runtime: &Runtime) -> Result<(End, End)> {
        let to = End::resolve(runtime, self.to, self.extent, Access::Write)?;
        let from = End::resolve(runtime, self.from, self.extent, Access::Read)?;
        if let (End::Pageable, End::Pageable) = (&to, &from) {
            ensure!(
                matches!(self.direction, Direction::HostToHost | Direction::Default),
                InvalidValue,
                "the copy is {:?}, but neither {:#x} nor {:#x} is device memory",
                self.direction,
                self.to.address,
                self.from.address
            );
        }
        Ok((to, from))
    }

    /// Checks a copy that is not empty, and that is about to be submitted.
    pub fn check_now(&self, runtime: &Runtime) -> Result {
        self.resolve(runtime).map(drop)
    }

    /// Checks a copy for a graph. An end may be in a graph's allocation that has no memory yet.
    pub fn check(&self, runtime: &Runtime) -> Result {
        let is_planned = |end: Region| {
            runtime
                .memory
                .graphs
                .holds(end.address, end.span(self.extent).unwrap_or(u64::MAX))
        };
        match (is_planned(self.to)?, is_planned(self.from)?) {
            (false, false) => self.check_now(runtime),
            (false, true) => End::resolve(runtime, self.to, self.extent, Access::Write).map(drop),
            (true, false) => End::resolve(runtime, self.from, self.extent, Access::Read).map(drop),
            (true, true) => Ok(()),
        }
    }

    /// Puts the copy in a stream. Pageable memory has been read, or written, when this returns.
    ///
    /// # Safety
    ///
    /// Both ends must be the caller's to read or write, and stay allocated until the copy is done.
    #[inline]
    pub unsafe fn submit(&self, runtime: &Runtime, stream: &Stream) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.start(runtime, stream, Caller::GoesOn) }.map(drop)
    }

    /// Like [`submit`](Self::submit), and it waits for the copy, unless only the stream's GPU can
    /// see the result.
    ///
    /// # Safety
    ///
    /// As for `submit`.
    pub unsafe fn run(&self, runtime: &Runtime, stream: &Stream) -> Result {
        // SAFETY: the caller's promise.
        blocking::finish(stream, unsafe {
            self.start(runtime, stream, Caller::Waits)
        })?;
        runtime.core.after_synchronize();
        Ok(())
    }

    /// Puts the copy in a stream for a graph. Even pageable memory is touched only when the copy's
    /// turn comes.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    pub unsafe fn submit_in_order(&self, runtime: &Runtime, stream: &Stream) -> Result {
        let Self {
            to, from, extent, ..
        } = *self;
        if extent.bytes() == 0 {
            return Ok(());
        }
        let ends = self.resolve(runtime)?;
        if has_swizzled(&ends) {
            // SAFETY: the caller's promise.
            return unsafe { self.submit_swizzled(runtime, stream, ends, Self::submit_in_order) };
        }
        if !matches!(ends, (End::Pageable, _) | (_, End::Pageable)) {
            // SAFETY: the caller's promise.
            let start = || unsafe { self.start_between(stream, ends, Caller::GoesOn) };
            stream.traced(start, || self.label(runtime))?;
            return Ok(());
        }
        let gpu_for = |end: &End, access| match end {
            End::Device(allocation) => allocation.copying_gpu(stream.gpu(), access).map(Some),
            End::Pinned(_) | End::Pageable => Ok(None),
        };
        let uploader = gpu_for(&ends.0, Access::Write)?;
        let downloader = gpu_for(&ends.1, Access::Read)?;
        let step = HostStep::task("a copy of pageable memory", move || {
            let _kept = ends;
            // SAFETY: the caller keeps both ends until the copy is done.
            unsafe {
                match (uploader, downloader) {
                    (Some(gpu), _) => gpu.upload(to, from, extent)?,
                    (_, Some(gpu)) => gpu.download(to, from, extent)?,
                    (None, None) => to.copy_on_cpu(from, extent),
                }
            }
            Ok(())
        });
        Ok(stream.traced(|| stream.enqueue_host(step), || self.label(runtime))?)
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    #[inline]
    unsafe fn start(&self, runtime: &Runtime, stream: &Stream, caller: Caller) -> Result<Wait> {
        if self.extent.bytes() == 0 {
            return Ok(Wait::NotNeeded);
        }
        let ends = self.resolve(runtime)?;
        if has_swizzled(&ends) {
            // SAFETY: the caller's promise.
            unsafe { self.submit_swizzled(runtime, stream, ends, Self::submit) }?;
            return Ok(Wait::Needed);
        }
        // SAFETY: the caller's promise.
        let start = || unsafe { self.start_between(stream, ends, caller) };
        Ok(stream.traced(start, || self.label(runtime))?)
    }

    /// If no one kernel can do the copy, `submit` gets two: to device memory, and on from there.
    ///
    /// # Safety
    ///
    /// As for [`start_between`](Self::start_between).
    #[cold]
    unsafe fn submit_swizzled(
        &self,
        runtime: &Runtime,
        stream: &Stream,
        (to, from): (End, End),
        submit: unsafe fn(&Self, &Runtime, &Stream) -> Result,
    ) -> Result {
        let ends = [(&to, self.to), (&from, self.from)];
        if let Some(copy) = swizzled::plan(stream, ends, self.extent)? {
            // SAFETY: the GPU maps both ends, and the caller keeps them until the copy is done.
            let start = || stream.enqueue(move |channel| unsafe { channel.copy_texels(&copy) });
            return Ok(stream.traced(start, || self.label(runtime))?);
        }
        let (device, bytes) = (stream.device_index(), self.extent.bytes());
        let address =
            runtime
                .core
                .memory
                .allocate(device, bytes, Kind::Device, Caching::Cached, 0)?;
        let between = Region::packed(address, self.extent);
        let halves = [
            Self {
                to: between,
                ..*self
            },
            Self {
                from: between,
                ..*self
            },
        ];
        // SAFETY: the caller's promise, and the memory between is ours until both are done.
        let outcome = halves
            .iter()
            .try_for_each(|half| unsafe { submit(half, runtime, stream) });
        outcome.and(runtime.memory.free_after(stream, address))
    }

    fn label(&self, runtime: &Runtime) -> Label {
        let bytes = self.extent.bytes();
        let is_linear = self.extent == Extent::linear(bytes);
        let [linear, pitched] = match [self.from, self.to].map(|end| is_on_device(runtime, end)) {
            [true, false] => [WorkKind::Download, WorkKind::PitchedDownload],
            [false, true] => [WorkKind::Upload, WorkKind::PitchedUpload],
            _ => [WorkKind::Copy, WorkKind::PitchedCopy],
        };
        let kind = if is_linear { linear } else { pitched };
        let name = format_args!("{} copy, {:?}", report::bytes(bytes), self.direction);
        Label::plain("copy", name).with(Activity::Transfer(kind, bytes))
    }

    /// Chooses who copies.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit), and `ends` must be this copy's destination and source.
    #[inline]
    unsafe fn start_between(
        &self,
        stream: &Stream,
        ends: (End, End),
        caller: Caller,
    ) -> coxa_core::Result<Wait> {
        // SAFETY: the caller's promise.
        let pageable = || unsafe { PageableCopy::new(self.to, self.from, self.extent) };
        match ends {
            (End::Device(to) | End::Pinned(to), End::Device(from) | End::Pinned(from)) => {
                // SAFETY: the caller's promise.
                unsafe { self.start_on_gpu(stream, to, from) }
            }
            (End::Device(to), End::Pageable) => pageable()
                .upload(stream, &to, caller)
                .map(|()| Wait::Needed),
            (End::Pageable, End::Device(from)) => {
                pageable().download(stream, &from).map(|()| Wait::NotNeeded)
            }
            (End::Pageable | End::Pinned(_), End::Pageable) | (End::Pageable, End::Pinned(_)) => {
                stream.drain()?;
                // SAFETY: both ends are host memory, and the caller's.
                unsafe { self.to.copy_on_cpu(self.from, self.extent) };
                // The destination may be pinned memory that a GPU has cached.
                hsa_backend::acquire_everywhere();
                Ok(Wait::NotNeeded)
            }
        }
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit), and the allocations must be those at this copy's ends.
    #[inline]
    unsafe fn start_on_gpu(
        &self,
        stream: &Stream,
        to: Arc<Allocation>,
        from: Arc<Allocation>,
    ) -> coxa_core::Result<Wait> {
        let copy = *self;
        let gpu = stream.gpu();
        let reaches_destination = to.map_if_reachable(gpu, Access::Write)?;
        let reaches_source = from.map_if_reachable(gpu, Access::Read)?;
        if !(reaches_destination && reaches_source) {
            // SAFETY: the caller keeps both ends until the copy is done.
            let run = move || unsafe { copy.run_on_other_gpus(gpu, &to, &from) };
            stream.enqueue_host(HostStep::task("a copy between GPUs", run))?;
            return Ok(Wait::Needed);
        }
        let is_local = to.is_local_to(gpu) && from.is_local_to(gpu);
        let is_uncached =
            |end: &Allocation| end.kind.is_on_host() && end.caching != Caching::Cached;
        let route = if is_uncached(&from) {
            Route::FromUncached
        } else if is_uncached(&to) && from.is_local_to(gpu) {
            Route::ToUncached
        } else if is_local && self.direction != Direction::WithoutShaders {
            Route::Local
        } else {
            Route::Link
        };
        // SAFETY: the GPU maps both ends, and the caller keeps them until the copy is done.
        stream.enqueue(move |channel| unsafe {
            channel.copy(copy.to, copy.from, copy.extent, route)
        })?;
        let is_seen_elsewhere =
            !is_local || to.synchronous.load(Relaxed) || from.synchronous.load(Relaxed);
        Ok(if is_seen_elsewhere {
            Wait::Needed
        } else {
            Wait::NotNeeded
        })
    }

    /// Copies now, between ends that the stream's GPU, `own`, cannot both map. If no GPU can, the
    /// bytes go through the host.
    ///
    /// # Safety
    ///
    /// As for [`start_on_gpu`](Self::start_on_gpu).
    unsafe fn run_on_other_gpus(
        &self,
        own: &'static Gpu,
        to: &Allocation,
        from: &Allocation,
    ) -> coxa_core::Result {
        let receiver = to.copying_gpu(own, Access::Write)?;
        let sender = from.copying_gpu(own, Access::Read)?;
        for gpu in [receiver, sender] {
            if to.map_if_reachable(gpu, Access::Write)?
                && from.map_if_reachable(gpu, Access::Read)?
            {
                let mut channel = gpu.internal_channel();
                // SAFETY: this GPU maps both ends, and the caller keeps them during the wait below.
                unsafe { channel.copy(self.to, self.from, self.extent, Route::Link) }?;
                return Ok(channel.finish("a copy")?);
            }
        }
        // SAFETY: each GPU maps its own end, and the caller keeps both.
        Ok(unsafe { sender.relay(receiver, self.to, self.from, self.extent) }?)
    }
}

#[inline]
fn has_swizzled((to, from): &(End, End)) -> bool {
    swizzled::image_in(to).is_some() || swizzled::image_in(from).is_some()
}
