//! One copy: what its ends are, who moves the bytes, and making it on the calling thread.

use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::{Allocation, Kind};
use device_rocm::{Access, is_accessible};
use hsa_backend::{Extent, Gpu, INLINE_LIMIT, Region, Route};

use crate::error::{Result, ensure, error};

/// Where a copy reads or writes.
#[derive(Clone)]
pub(super) struct End {
    pub region: Region,
    /// `None` for host memory that no GPU maps.
    pub allocation: Option<Arc<Allocation>>,
}

impl End {
    fn resolve(core: &Core, region: Region, extent: Extent, access: Access) -> Result<Self> {
        let address = region.address;
        let span = region
            .span(extent)
            .filter(|&span| address.checked_add(span).is_some());
        let span =
            span.ok_or_else(|| error!(INVALID_ARGUMENT, "the copy at {address:#x} is too large"))?;
        let allocation = match core.virtual_memory.find_range(address, span) {
            // A range may start in registered memory and go on in plain memory.
            Err(_) if core.memory.allocations.is_registered(address) => None,
            found => found?,
        };
        match &allocation {
            Some(allocation) if access == Access::Write => {
                allocation.check_writable(address, span)?
            }
            Some(_) => {}
            // The CPU may still map freed device memory, as a part of a heap's buffer.
            None if core.memory.reserved.contains(address) => {
                return Err(core.memory.allocations.unknown(address).into());
            }
            None => ensure!(
                is_accessible(address, span, access),
                INVALID_ARGUMENT,
                "{span} bytes at {address:#x} are neither an allocation nor usable host memory"
            ),
        }
        Ok(Self { region, allocation })
    }

    /// Its allocation, unless the CPU can simply use its address.
    fn off_host(&self) -> Option<&Allocation> {
        self.allocation
            .as_deref()
            .filter(|allocation| !allocation.kind.is_on_host())
    }

    pub fn is_local_to(&self, gpu: &Gpu) -> bool {
        self.off_host()
            .is_some_and(|allocation| allocation.is_local_to(gpu))
    }
}

/// Who moves the bytes.
#[derive(Clone, Copy)]
pub(super) enum Mover {
    Cpu,
    /// A GPU that maps both ends.
    Gpu(&'static Gpu, Route),
    /// A GPU, from staging buffers.
    Upload(&'static Gpu),
    /// A GPU, to staging buffers.
    Download(&'static Gpu),
    /// Two GPUs that are not peers, through staging buffers.
    Relay {
        sender: &'static Gpu,
        receiver: &'static Gpu,
    },
}

/// A copy that has been checked. It keeps the allocations at both ends.
#[derive(Clone)]
pub struct Transfer {
    pub(super) to: End,
    pub(super) from: End,
    pub(super) extent: Extent,
    pub(super) mover: Mover,
}

impl Transfer {
    /// `extent` must not be empty.
    ///
    /// # Safety
    ///
    /// Until the copy is done, the box at `from` must be the caller's to read, and the one at `to`
    /// the caller's to write.
    pub unsafe fn new(
        core: &'static Core,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<Self> {
        let to = End::resolve(core, to, extent, Access::Write)?;
        let from = End::resolve(core, from, extent, Access::Read)?;
        let mover = choose_mover(core, &to, &from)?;
        Ok(Self {
            to,
            from,
            extent,
            mover,
        })
    }

    /// Makes the copy, and waits.
    pub fn run(self) -> Result {
        let (to, from, extent) = (self.to.region, self.from.region, self.extent);
        // SAFETY: the promise of `new`, which has also found that the mover can use both ends.
        let outcome = unsafe {
            match self.mover {
                Mover::Cpu => {
                    copy_on_cpu(to, from, extent);
                    Ok(())
                }
                Mover::Gpu(gpu, route) => {
                    run_on(gpu, |channel| channel.copy(to, from, extent, route))
                }
                Mover::Upload(gpu) if extent.bytes() <= INLINE_LIMIT => {
                    run_on(gpu, |channel| channel.copy_inline(to, from, extent))
                }
                Mover::Upload(gpu) => gpu.upload(to, from, extent),
                Mover::Download(gpu) => gpu.download(to, from, extent),
                Mover::Relay { sender, receiver } => sender.relay(receiver, to, from, extent),
            }
        };
        if outcome.is_err() {
            // A GPU may still be at it.
            std::mem::forget(self);
        }
        Ok(outcome?)
    }
}

/// The destination's GPU is preferred. The fence after the copy then also clears the cache of the
/// GPU whose kernels will read the bytes, whichever process they belong to.
fn choose_mover(core: &'static Core, to: &End, from: &End) -> Result<Mover> {
    let copying_gpu =
        |allocation: &Allocation, access| allocation.copying_gpu(core.home_of(allocation), access);
    let (destination, source) = match (&to.allocation, &from.allocation) {
        _ if to.off_host().is_none() && from.off_host().is_none() => return Ok(Mover::Cpu),
        (Some(to), None) => return Ok(Mover::Upload(copying_gpu(to, Access::Write)?)),
        (None, Some(from)) => return Ok(Mover::Download(copying_gpu(from, Access::Read)?)),
        (Some(to), Some(from)) => (to, from),
        (None, None) => return Ok(Mover::Cpu),
    };
    let is_device_memory =
        |end: &&Arc<Allocation>| !end.kind.is_on_host() && end.kind != Kind::Locked;
    let homes = [destination, source].into_iter().filter(is_device_memory);
    for gpu in homes.chain([destination]).map(|end| core.home_of(end)) {
        if destination.map_if_reachable(gpu, Access::Write)?
            && source.map_if_reachable(gpu, Access::Read)?
        {
            let is_local = to.is_local_to(gpu) && from.is_local_to(gpu);
            return Ok(Mover::Gpu(
                gpu,
                if is_local { Route::Local } else { Route::Link },
            ));
        }
    }
    Ok(Mover::Relay {
        sender: copying_gpu(source, Access::Read)?,
        receiver: copying_gpu(destination, Access::Write)?,
    })
}

/// Submits work on a channel of the runtime's own, and waits even if a part was refused.
fn run_on(
    gpu: &Gpu,
    submit: impl FnOnce(&mut hsa_backend::Channel) -> hsa_backend::Result<()>,
) -> hsa_backend::Result<()> {
    let mut channel = gpu.internal_channel();
    let submitted = submit(&mut channel);
    channel.finish("a copy or a fill").and(submitted)
}

/// # Safety
///
/// The CPU must be able to read the box at `from`, and to write the one at `to`.
unsafe fn copy_on_cpu(to: Region, from: Region, extent: Extent) {
    for z in 0..extent.depth {
        for y in 0..extent.height {
            let row_of = |region: Region| region.at([0, y, z]).address as *mut u8;
            // SAFETY: the caller's promise.
            unsafe { row_of(to).copy_from(row_of(from), extent.width as usize) };
        }
    }
    // HIP's next kernels must not find the old bytes in a GPU's cache.
    hsa_backend::acquire_everywhere();
}

/// Sets `count` words of an allocation to `value`, and waits.
///
/// # Safety
///
/// They must be the caller's to write.
pub unsafe fn fill(core: &'static Core, address: u64, value: u32, count: u64) -> Result {
    let size = count.saturating_mul(size_of::<u32>() as u64);
    let Some(allocation) = core.virtual_memory.find_range(address, size)? else {
        return Err(core.memory.allocations.unknown(address).into());
    };
    allocation.check_writable(address, size)?;
    if allocation.kind.is_on_host() {
        // SAFETY: the words are in an allocation that the CPU maps, and the caller has aligned them.
        unsafe { std::slice::from_raw_parts_mut(address as *mut u32, count as usize) }.fill(value);
        hsa_backend::acquire_everywhere();
        return Ok(());
    }
    let gpu = allocation.copying_gpu(core.home_of(&allocation), Access::Write)?;
    let pattern = u64::from(value) << 32 | u64::from(value);
    // SAFETY: the caller's promise. The allocation is kept for as long as the fill may run.
    let outcome = run_on(gpu, |channel| unsafe {
        channel.fill(Region::linear(address), Extent::linear(size), pattern)
    });
    if outcome.is_err() {
        std::mem::forget(allocation);
    }
    Ok(outcome?)
}
