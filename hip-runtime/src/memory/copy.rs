//! Copies in every direction.
//!
//! The pointers decide the path, not the direction that the caller names. A GPU that maps both ends
//! copies directly. Pageable memory goes through a staging buffer, and two GPUs that are not peers
//! go through the host.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use device_rocm::{Access, Caching};
use hsa_backend::{Channel, Extent, Gpu, INLINE_LIMIT, Region, Route, STAGING_SIZE};

use super::{Allocation, Kind};
use crate::error::{Result, ensure, error};
use crate::report;
use crate::runtime::Runtime;
use crate::stream::{HostStep, Marker, Stream};
use crate::trace::{self, Label};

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
    #[inline]
    pub fn from_code(code: u32) -> Result<Self> {
        Ok(match code {
            0 => Self::HostToHost,
            1 => Self::HostToDevice,
            2 => Self::DeviceToHost,
            3 => Self::DeviceToDevice,
            4 => Self::Default,
            1024 => Self::WithoutShaders,
            _ => return Err(error!(InvalidMemcpyDirection, "{} is not a hipMemcpyKind", code as i32)),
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

/// The allocation at one end, or `None` for pageable memory that the CPU was found able to use.
type End = Option<Arc<Allocation>>;

impl Transfer {
    #[inline]
    pub fn linear(to: u64, from: u64, bytes: u64, direction: Direction) -> Self {
        Self { to: Region::linear(to), from: Region::linear(from), extent: Extent::linear(bytes), direction }
    }

    /// Whether two copies go the same way. Where one leaves that to its pointers, the other must not
    /// have the host at an end where those have device memory.
    pub fn goes_like(&self, other: &Self, runtime: &Runtime) -> bool {
        let (unnamed, named) = match (self.direction, other.direction) {
            (Direction::Default, named) => (self, named),
            (named, Direction::Default) => (other, named),
            (own, others) => return own == others,
        };
        let is_on_device = |end: Region| {
            runtime.memory.allocations.find(end.address).is_some_and(|found| !found.kind.is_on_host())
        };
        match named {
            Direction::HostToHost => !is_on_device(unnamed.from) && !is_on_device(unnamed.to),
            Direction::HostToDevice => !is_on_device(unnamed.from),
            Direction::DeviceToHost => !is_on_device(unnamed.to),
            _ => true,
        }
    }

    /// Checks both ends of a copy that is not empty.
    #[inline]
    pub fn resolve(&self, runtime: &Runtime) -> Result<(End, End)> {
        let to = resolve_end(runtime, self.to, self.extent, Access::Write)?;
        let from = resolve_end(runtime, self.from, self.extent, Access::Read)?;
        let direction = self.direction;
        ensure!(
            to.is_some() || from.is_some() || matches!(direction, Direction::HostToHost | Direction::Default),
            InvalidValue,
            "the copy is {direction:?}, but neither {:#x} nor {:#x} is device memory",
            self.to.address,
            self.from.address
        );
        Ok((to, from))
    }

    /// The same for a copy that runs later, when a graph's allocations have their memory.
    pub fn check(&self, runtime: &Runtime) -> Result {
        let is_planned =
            |end: Region| runtime.is_planned(end.address, end.span(self.extent).unwrap_or(u64::MAX));
        match (is_planned(self.to)?, is_planned(self.from)?) {
            (false, false) => self.resolve(runtime).map(drop),
            (false, true) => resolve_end(runtime, self.to, self.extent, Access::Write).map(drop),
            (true, false) => resolve_end(runtime, self.from, self.extent, Access::Read).map(drop),
            (true, true) => Ok(()),
        }
    }

    /// Puts the copy in a stream. Even pageable memory is touched only when its turn comes.
    pub fn submit_in_order(&self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        let Self { to, from, extent, .. } = *self;
        if extent.bytes() == 0 {
            return Ok(());
        }
        let ends = self.resolve(runtime)?;
        if ends.0.is_some() && ends.1.is_some() {
            return trace::work(stream, || self.start_between(stream, ends), || self.label()).map(drop);
        }
        let copier = |end: &End, access| {
            let on_device = end.as_ref().filter(|end| !end.kind.is_on_host());
            on_device.map(|end| end.copier(stream.gpu(), access)).transpose()
        };
        let copiers = (copier(&ends.0, Access::Write)?, copier(&ends.1, Access::Read)?);
        let step = HostStep::task("a copy of pageable memory", move || {
            let _kept = ends;
            // SAFETY: `resolve` checked the host's ends, which HIP's contract keeps until the copy is done.
            unsafe {
                match copiers {
                    (Some(gpu), _) => gpu.upload(to, from, extent)?,
                    (_, Some(gpu)) => gpu.download(to, from, extent)?,
                    _ => to.copy_on_cpu(from, extent),
                }
            }
            Ok(())
        });
        trace::work(stream, || stream.enqueue_host(step), || self.label())
    }

    /// Puts the copy in a stream. Pageable memory has been read, or written, when this returns.
    #[inline]
    pub fn submit(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        self.start(runtime, stream).map(drop)
    }

    /// The same, and waits, unless only this device can ever see the result.
    pub fn run(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        if self.start(runtime, stream).inspect_err(|_| stream.report_failure())? {
            stream.wait_on_host(stream.marker()?)?;
        }
        runtime.after_synchronize();
        Ok(())
    }

    /// Returns whether a synchronous caller has yet to wait.
    #[inline]
    fn start(&self, runtime: &Runtime, stream: &Arc<Stream>) -> Result<bool> {
        if self.extent.bytes() == 0 {
            return Ok(false);
        }
        let ends = self.resolve(runtime)?;
        trace::work(stream, || self.start_between(stream, ends), || self.label())
    }

    fn label(&self) -> Label {
        Label::plain(
            "copy",
            format_args!("{} copy, {:?}", report::bytes(self.extent.bytes()), self.direction),
        )
    }

    #[inline]
    fn start_between(&self, stream: &Arc<Stream>, ends: (End, End)) -> Result<bool> {
        let is_on_host = |end: &End| end.as_ref().is_none_or(|allocation| allocation.kind.is_on_host());
        match ends {
            (Some(to), Some(from)) => self.between_allocations(stream, to, from),
            (Some(to), None) if !to.kind.is_on_host() => self.upload(stream, to).map(|()| true),
            (None, from) if !is_on_host(&from) => {
                from.iter().try_for_each(|from| self.download(stream, from)).map(|()| false)
            }
            _ => {
                stream.drain()?;
                // SAFETY: both ends are host memory that `resolve` checked.
                unsafe { self.to.copy_on_cpu(self.from, self.extent) };
                // The destination may be pinned memory that a GPU has cached.
                hsa_backend::acquire_everywhere();
                Ok(false)
            }
        }
    }

    #[inline]
    fn between_allocations(
        &self,
        stream: &Arc<Stream>,
        to: Arc<Allocation>,
        from: Arc<Allocation>,
    ) -> Result<bool> {
        let (gpu, copy) = (stream.gpu(), *self);
        if !(to.reach_from(gpu, Access::Write)? & from.reach_from(gpu, Access::Read)?) {
            stream.enqueue_host(HostStep::task("a copy between GPUs", move || {
                copy.on_other_gpus(gpu, &to, &from)
            }))?;
            return Ok(true);
        }
        let (to_is_local, from_is_local) = (to.is_local_to(gpu), from.is_local_to(gpu));
        let is_local = to_is_local && from_is_local;
        let route = match from.kind.is_on_host() && from.caching != Caching::Cached {
            true => Route::FromUncached,
            false if is_local && self.direction != Direction::WithoutShaders => Route::Local,
            false => Route::Link,
        };
        // SAFETY: HIP's contract keeps the caller's memory until the copy is done.
        stream.enqueue(move |channel| unsafe { channel.copy(copy.to, copy.from, copy.extent, route) })?;
        Ok(!is_local || to.synchronous.load(Relaxed) || from.synchronous.load(Relaxed))
    }

    /// Copies now, between ends that the stream's GPU cannot both map.
    fn on_other_gpus(&self, own: &'static Gpu, to: &Allocation, from: &Allocation) -> Result {
        let (receiver, sender) = (to.copier(own, Access::Write)?, from.copier(own, Access::Read)?);
        for gpu in [receiver, sender] {
            if to.reach_from(gpu, Access::Write)? && from.reach_from(gpu, Access::Read)? {
                let mut channel = gpu.internal_channel();
                // SAFETY: HIP's contract keeps the caller's memory until the copy is done.
                unsafe { channel.copy(self.to, self.from, self.extent, Route::Link) }?;
                return Ok(channel.finish("a copy")?);
            }
        }
        // SAFETY: HIP's contract keeps the caller's memory until the copy is done.
        Ok(unsafe { sender.relay(receiver, self.to, self.from, self.extent) }?)
    }

    fn upload(&self, stream: &Arc<Stream>, allocation: Arc<Allocation>) -> Result {
        let Self { to, from, extent, .. } = *self;
        let (system, is_reachable) =
            (stream.gpu().system(), allocation.reach_from(stream.gpu(), Access::Write)?);
        if is_reachable && extent.bytes() <= INLINE_LIMIT {
            return stream.enqueue_borrowed(
                // SAFETY: `resolve` checked the source.
                |channel| unsafe { channel.copy_inline(to, from, extent) },
                || {
                    let bytes = self.snapshot(Vec::new());
                    let copy = move |channel: &mut Channel| {
                        // SAFETY: the source is the snapshot.
                        unsafe { channel.copy_inline(to, packed(&bytes, extent), extent) }
                    };
                    (copy, extent.bytes())
                },
            );
        }
        if is_reachable
            && extent.bytes() <= STAGING_SIZE
            && !stream.has_backlog()
            && !system.is_staging_scarce()
        {
            let mut staging = system.take_staging()?;
            let staged = staging.region(extent);
            // SAFETY: the staging buffer holds the box, and `resolve` checked the source.
            unsafe { staged.copy_on_cpu(from, extent) };
            return stream.enqueue(move |channel| {
                // A try that is repeated after the copy was queued only needs the signal.
                if !staging.is_in_use() {
                    // SAFETY: HIP's contract keeps the caller's memory until the copy is done.
                    unsafe { channel.copy(to, staged, extent, Route::FromUncached) }?;
                    staging.set_in_use();
                }
                staging.busy_until(channel.mark()?);
                Ok(())
            });
        }
        let copier = allocation.copier(stream.gpu(), Access::Write)?;
        let marker = stream.record(false)?;
        if stream.has_backlog() {
            // The hold may end only after this call returns.
            let (mut room, size) = (Vec::new(), extent.bytes());
            room.try_reserve_exact(size as usize).map_err(|_| {
                error!(
                    OutOfMemory,
                    "{stream} is held, and the host has no room to keep {size} bytes until its turn"
                )
            })?;
            let bytes = self.snapshot(room);
            // SAFETY: the source is the snapshot.
            let upload = move || Ok(unsafe { copier.upload(to, packed(&bytes, extent), extent) }?);
            return stream.enqueue_host(HostStep::task("a copy to the GPU", upload).keeping(size));
        }
        stream.wait_on_host(marker)?;
        // SAFETY: `resolve` checked the source.
        Ok(unsafe { copier.upload(to, from, extent) }?)
    }

    fn download(&self, stream: &Arc<Stream>, allocation: &Allocation) -> Result {
        let Self { to, from, extent, .. } = *self;
        let system = stream.gpu().system();
        if extent.bytes() > STAGING_SIZE || !allocation.reach_from(stream.gpu(), Access::Read)? {
            let copier = allocation.copier(stream.gpu(), Access::Read)?;
            stream.drain()?;
            // SAFETY: `resolve` checked the destination.
            return Ok(unsafe { copier.download(to, from, extent) }?);
        }
        let mut staging = system.take_staging()?;
        let staged = staging.region(extent);
        let route = if allocation.is_local_to(stream.gpu()) { Route::ToUncached } else { Route::Link };
        // SAFETY: HIP's contract keeps the caller's memory until the copy is done.
        stream.enqueue(move |channel| unsafe { channel.copy(staged, from, extent, route) })?;
        staging.set_in_use();
        let marker = stream.marker()?;
        let outcome = stream.wait_on_host(marker.clone());
        // After an error the copy may still run.
        staging.busy_until(marker.map(Marker::into_signal));
        outcome?;
        // SAFETY: the staging buffer holds the box, and `resolve` checked the destination.
        unsafe { to.copy_on_cpu(staged, extent) };
        Ok(())
    }

    /// Puts a pageable source in `bytes`, without gaps.
    fn snapshot(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        bytes.resize(self.extent.bytes() as usize, 0);
        // SAFETY: the vector holds the box, and `resolve` checked the source.
        unsafe { Region::packed(bytes.as_mut_ptr() as u64, self.extent).copy_on_cpu(self.from, self.extent) };
        bytes
    }
}

fn packed(bytes: &[u8], extent: Extent) -> Region {
    Region::packed(bytes.as_ptr() as u64, extent)
}

#[inline]
fn resolve_end(runtime: &Runtime, region: Region, extent: Extent, access: Access) -> Result<End> {
    let address = region.address;
    let size = region
        .span(extent)
        .ok_or_else(|| error!(InvalidValue, "the box at {address:#x} is larger than the address space"))?;
    match runtime.find_range(address, size) {
        Ok(Some(allocation)) => {
            if access == Access::Write {
                allocation.check_writable(address, size)?;
            }
            return Ok(Some(allocation));
        }
        // Host memory of which only the start is registered is still host memory.
        Err(error)
            if runtime
                .memory
                .allocations
                .find(address)
                .is_none_or(|found| found.kind != Kind::Registered) =>
        {
            return Err(error);
        }
        _ => {}
    }
    if runtime.memory.is_allocatable(address) || !device_rocm::is_accessible(address, 1, Access::Read) {
        return Err(runtime.memory.allocations.unknown(address));
    }
    let verb = if access == Access::Read { "read" } else { "written" };
    ensure!(
        is_host_box(region, extent, size, access),
        InvalidValue,
        "not all of the {size} bytes of host memory at {address:#x} can be {verb}"
    );
    Ok(None)
}

/// Checking pages them in, so the gaps of a sparse box are left alone.
fn is_host_box(region: Region, extent: Extent, span: u64, access: Access) -> bool {
    if span / 8 <= extent.bytes().max(1 << 20) && device_rocm::is_accessible(region.address, span, access) {
        return true;
    }
    let mut rows = extent.tiles(Extent::linear(extent.width));
    region.address.checked_add(span).is_some()
        && rows.all(|(corner, _)| device_rocm::is_accessible(region.at(corner).address, extent.width, access))
}
