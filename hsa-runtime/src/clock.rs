//! HSA's system clock: nanoseconds since boot, as in AMD's runtime.

use std::sync::LazyLock;

use coxa_core::Core;
use coxa_core::trace::{self, Calibrations, GpuClock};
use hsa_backend::Gpu;
use nix::time::{ClockId, clock_gettime};
use parking_lot::Mutex;

use crate::error::Result;

pub const FREQUENCY: u64 = 1_000_000_000;

pub fn now() -> u64 {
    let time = clock_gettime(ClockId::CLOCK_BOOTTIME);
    time.map_or(0, |time| {
        time.tv_sec() as u64 * FREQUENCY + time.tv_nsec() as u64
    })
}

/// What it showed when a GPU's clock showed each of `ticks`.
pub fn at_gpu_ticks<const N: usize>(
    core: &'static Core,
    gpu: &'static Gpu,
    ticks: [u64; N],
) -> Result<[u64; N]> {
    static CALIBRATIONS: LazyLock<Mutex<Calibrations>> = LazyLock::new(Mutex::default);
    let clock = GpuClock {
        gpu,
        info: core.machine.gpu(gpu.index()),
    };
    // The calibrations are against a clock that stops while the machine is suspended.
    let suspended = trace::time_suspended();
    let mut calibrations = CALIBRATIONS.lock();
    let mut times = [0; N];
    for (time, ticks) in times.iter_mut().zip(ticks) {
        *time = (calibrations.host_time(&clock, ticks)? + suspended) as u64;
    }
    Ok(times)
}
