//! Copies and fills. The pointers decide who moves the bytes, so the agents are only checked.

use coxa_core::call;
use hsa_backend::{Extent, Region};

use super::prelude::*;
use super::signal::{dependencies_in, plain_signal};
use crate::copy::{self, Transfer};

const HOST_TO_DEVICE: u32 = 1;
const DEVICE_TO_DEVICE: u32 = 3;

pub unsafe fn hsa_memory_copy(hsa: Hsa, to: u64, from: u64, size: u64) -> Result {
    ensure!(to != 0 && from != 0, INVALID_ARGUMENT, "a pointer is null");
    if size == 0 {
        return Ok(());
    }
    // SAFETY: both ranges are the application's.
    unsafe {
        Transfer::new(
            hsa.core()?,
            Region::linear(to),
            Region::linear(from),
            Extent::linear(size),
        )
    }?
    .run()
}

pub unsafe fn hsa_amd_memory_fill(hsa: Hsa, address: u64, value: u32, count: u64) -> Result {
    ensure!(
        address != 0 && address.is_multiple_of(4),
        INVALID_ARGUMENT,
        "{address:#x} is null or not aligned to 4 bytes"
    );
    if count == 0 {
        return Ok(());
    }
    // SAFETY: the words are the application's.
    unsafe { copy::fill(hsa.core()?, address, value, count) }
}

pub unsafe fn hsa_amd_memory_async_copy(
    hsa: Hsa,
    to: u64,
    to_agent: u64,
    from: u64,
    from_agent: u64,
    size: u64,
    count: u32,
    dependencies: Array<u64>,
    done: u64,
) -> Result {
    ensure!(to != 0 && from != 0, INVALID_ARGUMENT, "a pointer is null");
    hsa.agents.get(to_agent)?;
    hsa.agents.get(from_agent)?;
    let ends = [to, from].map(Region::linear);
    // SAFETY: the contract is the same.
    unsafe { start(hsa, ends, Extent::linear(size), count, &dependencies, done) }
}

/// The engine is a wish. The runtime takes whichever is free, or a kernel.
pub unsafe fn hsa_amd_memory_async_copy_on_engine(
    hsa: Hsa,
    to: u64,
    to_agent: u64,
    from: u64,
    from_agent: u64,
    size: u64,
    count: u32,
    dependencies: Array<u64>,
    done: u64,
    engine: u32,
    _insists_on_sdma: bool,
) -> Result {
    ensure!(
        engine.is_power_of_two(),
        INVALID_ARGUMENT,
        "{engine:#x} is not one engine"
    );
    // SAFETY: the contract is the same.
    unsafe {
        hsa_amd_memory_async_copy(
            hsa,
            to,
            to_agent,
            from,
            from_agent,
            size,
            count,
            dependencies,
            done,
        )
    }
}

/// No engine is ever too busy to be asked for, and none is better than another.
#[doc(alias = "hsa_amd_memory_get_preferred_copy_engine")]
pub fn hsa_amd_memory_copy_engine_status(
    hsa: Hsa,
    to_agent: u64,
    from_agent: u64,
    engines: Out<u32>,
) -> Result {
    let (to, from) = (hsa.agents.get(to_agent)?, hsa.agents.get(from_agent)?);
    let gpu = to.gpu_index().or(from.gpu_index());
    let gpu = gpu.ok_or_else(|| error!(INVALID_AGENT, "neither agent is a GPU"))?;
    engines.set((1 << hsa.agents.node(gpu).sdma_engines.clamp(1, 16)) - 1)
}

pub unsafe fn hsa_amd_memory_async_copy_rect(
    hsa: Hsa,
    to: Option<&PitchedPointer>,
    to_offset: Option<&Dim3>,
    from: Option<&PitchedPointer>,
    from_offset: Option<&Dim3>,
    range: Option<&Dim3>,
    agent: u64,
    direction: u32,
    count: u32,
    dependencies: Array<u64>,
    done: u64,
) -> Result {
    ensure!(
        (HOST_TO_DEVICE..=DEVICE_TO_DEVICE).contains(&direction),
        INVALID_ARGUMENT,
        "{direction} is no direction that a GPU copies in"
    );
    hsa.agents.gpu_index(agent)?;
    let [width, height, depth] = required(range, "the range")?.map(u64::from);
    let extent = Extent {
        width,
        height,
        depth,
    };
    let ends = [
        box_in(
            required(to, "the destination")?,
            required(to_offset, "its offset")?,
            extent,
        )?,
        box_in(
            required(from, "the source")?,
            required(from_offset, "its offset")?,
            extent,
        )?,
    ];
    // SAFETY: the contract is the same.
    unsafe { start(hsa, ends, extent, count, &dependencies, done) }
}

fn box_in(whole: &PitchedPointer, offset: &Dim3, extent: Extent) -> Result<Region> {
    let PitchedPointer { base, pitch, slice } = *whole;
    let [x, y, z] = offset.map(u64::from);
    ensure!(
        x + extent.width <= pitch,
        INVALID_ARGUMENT,
        "the rows are longer than the pitch, {pitch}"
    );
    ensure!(
        z + extent.depth <= 1 || (y + extent.height).saturating_mul(pitch) <= slice,
        INVALID_ARGUMENT,
        "the rows take more than a slice, {slice}"
    );
    let start = || {
        base.checked_add(x)?
            .checked_add(y.checked_mul(pitch)?)?
            .checked_add(z.checked_mul(slice)?)
    };
    let address = start().ok_or_else(|| error!(INVALID_ARGUMENT, "the offset is too large"))?;
    Ok(Region {
        address,
        pitch,
        slice,
    })
}

/// An empty copy completes its signal too.
///
/// # Safety
///
/// Until `done` is completed, the boxes must be the caller's. There must be `count` dependencies.
unsafe fn start(
    hsa: Hsa,
    [to, from]: [Region; 2],
    extent: Extent,
    count: u32,
    dependencies: &Array<u64>,
    done: u64,
) -> Result {
    let core = hsa.core()?;
    // SAFETY: the caller's promise.
    let dependencies = unsafe { dependencies_in(dependencies, count) }?;
    let done = plain_signal(done)?;
    if extent.bytes() == 0 {
        let done = Some(done);
        return copy::after_dependencies(core, dependencies, done.clone(), || {
            copy::complete_from_worker(done, || Ok(()))
        });
    }
    // SAFETY: the caller's promise.
    let transfer = unsafe { Transfer::new(core, to, from, extent) }?;
    let started = copy::after_dependencies(core, dependencies, Some(done.clone()), move || {
        copy::start_copy(core, transfer, done)
    });
    started.and(call::run_epilogue().map_err(Into::into))
}
