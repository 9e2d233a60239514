//! The trace's clock, and how the ticks of a GPU's clock are converted to it.

use std::collections::HashMap;

use hsa_backend::Gpu;
use nix::time::{ClockId, clock_gettime};

use crate::error::Result;
use crate::machine::DeviceInfo;

/// A time on the host's monotonic clock.
pub type Nanoseconds = i64;

/// The two clocks drift apart by some microseconds in this time.
const RECALIBRATE_AFTER: Nanoseconds = 1_000_000_000;

/// The time now.
pub fn now() -> Nanoseconds {
    read(ClockId::CLOCK_MONOTONIC)
}

/// How far `CLOCK_BOOTTIME` is ahead of the trace's clock.
pub fn time_suspended() -> Nanoseconds {
    let before = now();
    read(ClockId::CLOCK_BOOTTIME) - before.midpoint(now())
}

fn read(clock: ClockId) -> Nanoseconds {
    clock_gettime(clock).map_or(0, |time| time.tv_sec() * 1_000_000_000 + time.tv_nsec())
}

/// The clock that stamps one GPU's signals.
pub struct GpuClock {
    /// The GPU.
    pub gpu: &'static Gpu,
    /// What tells its clock's frequency.
    pub info: &'static DeviceInfo,
}

/// What a GPU's clock and the host's showed at the same moment.
#[derive(Clone, Copy)]
struct Calibration {
    gpu_ticks: u64,
    host_time: Nanoseconds,
}

/// The latest calibration of each GPU, by its index.
#[derive(Default)]
pub struct Calibrations(HashMap<usize, Calibration>);

impl Calibrations {
    /// The host's time when a GPU's clock showed `ticks`.
    pub fn host_time(&mut self, clock: &GpuClock, ticks: u64) -> Result<Nanoseconds> {
        let calibration = self.recent(clock.gpu)?;
        let kilohertz = i128::from(clock.info.chip()?.counter_khz.max(1));
        let ticks_since = ticks.wrapping_sub(calibration.gpu_ticks) as i64;
        let since = i128::from(ticks_since) * 1_000_000 / kilohertz;
        Ok(calibration.host_time + since as Nanoseconds)
    }

    fn recent(&mut self, gpu: &Gpu) -> Result<Calibration> {
        if let Some(&known) = self.0.get(&gpu.index())
            && now() - known.host_time < RECALIBRATE_AFTER
        {
            return Ok(known);
        }
        let before = now();
        let gpu_ticks = gpu.vm().clock()?;
        let calibration = Calibration {
            gpu_ticks,
            host_time: before.midpoint(now()),
        };
        self.0.insert(gpu.index(), calibration);
        Ok(calibration)
    }
}
