//! The times of dispatches and copies, on the system clock.

use std::sync::atomic::Ordering::Relaxed;

use super::prelude::*;
use super::queue::hardware_queue;
use super::signal::plain_signal;
use crate::clock;
use crate::copy::IS_PROFILING;

/// The start and the end that were last left in a signal.
fn stamps(signal: u64) -> Result<[u64; 2]> {
    let signal = plain_signal(signal)?;
    let memory = signal.memory();
    Ok([memory.start_ts.load(Relaxed), memory.end_ts.load(Relaxed)])
}

pub fn hsa_amd_profiling_set_profiler_enabled(hsa: Hsa, queue: u64, is_on: i32) -> Result {
    hardware_queue(hsa, queue)?.set_profiling(is_on != 0)
}

pub fn hsa_amd_profiling_get_dispatch_time(
    hsa: Hsa,
    agent: u64,
    signal: u64,
    times: Out<[u64; 2]>,
) -> Result {
    let core = hsa.core()?;
    times.set(clock::at_gpu_ticks(
        core,
        hsa.agents.gpu(core, agent)?,
        stamps(signal)?,
    )?)
}

pub fn hsa_amd_profiling_convert_tick_to_system_domain(
    hsa: Hsa,
    agent: u64,
    ticks: u64,
    time: Out<u64>,
) -> Result {
    let core = hsa.core()?;
    time.set(clock::at_gpu_ticks(core, hsa.agents.gpu(core, agent)?, [ticks])?[0])
}

pub fn hsa_amd_profiling_async_copy_enable(_: Hsa, is_on: bool) -> Result {
    IS_PROFILING.store(is_on, Relaxed);
    Ok(())
}

pub fn hsa_amd_profiling_get_async_copy_time(_: Hsa, signal: u64, times: Out<[u64; 2]>) -> Result {
    times.set(stamps(signal)?)
}
