//! The devices in use, and waiting for the work of several.

mod options;
mod single;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use coxa_core::work::Marker;
use coxa_core::{Core, GpuSet};
use hsa_backend::{Stall, WaitMode};

pub use options::DeviceOptions;
pub use single::Device;

use crate::error::Result;

// These are `hipDeviceScheduleSpin`, `hipDeviceScheduleYield` and `hipDeviceScheduleBlockingSync`.
const SCHEDULE_SPIN: u32 = 1;
const SCHEDULE_YIELD: u32 = 2;
const SCHEDULE_BLOCKING: u32 = 4;

/// All the devices, by index. They last until the process ends.
///
/// After those that the application sees come the GPUs that only HSA sees, since a copy may be
/// given their memory.
#[derive(Clone, Copy)]
pub struct Devices {
    pub core: &'static Core,
    all: &'static [Device],
}

impl Devices {
    pub fn new(core: &'static Core) -> Self {
        let all = core
            .system
            .gpus()
            .iter()
            .map(|gpu| Device::new(core, gpu))
            .collect();
        Self {
            core,
            all: Vec::leak(all),
        }
    }

    /// How many the application sees.
    pub fn count(&self) -> usize {
        self.core.machine.devices.len()
    }

    pub fn get(&self, index: usize) -> &'static Device {
        &self.all[index]
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static Device> + use<> {
        self.all.iter()
    }

    pub fn among(&self, set: GpuSet) -> impl Iterator<Item = &'static Device> + use<> {
        self.all
            .iter()
            .filter(move |device| set.contains(device.index()))
    }

    /// Sets how threads wait. They all share one way, so it is the most eager that any device's
    /// flags ask for.
    pub fn apply_schedule_flags(&self) {
        let flags = self
            .iter()
            .fold(0, |all, device| all | device.options.flags.load(Relaxed));
        let mode = if flags & (SCHEDULE_SPIN | SCHEDULE_YIELD) != 0 {
            WaitMode::Spin
        } else if flags & SCHEDULE_BLOCKING != 0 {
            WaitMode::Sleep
        } else {
            WaitMode::SpinThenSleep
        };
        self.core.system.set_wait_mode(mode);
    }

    /// Whether any stream of any device may have unfinished work.
    pub fn may_be_busy(&self) -> bool {
        self.iter().any(|device| device.streams.may_be_busy())
    }

    /// [Drains](Device::drain) some of the devices.
    pub fn drain(&self, set: GpuSet) -> Result {
        self.among(set).try_for_each(Device::drain)
    }

    /// Drops `resource` once the work that is now on some devices is done. This does not wait for
    /// that.
    pub fn drop_after_work<T: Send + Sync + 'static>(&self, set: GpuSet, resource: T) {
        let resource = Arc::new(resource);
        let keep_for = |device: &Device| -> coxa_core::Result {
            for (timeline, marker) in device.streams.markers()? {
                self.core
                    .completions
                    .keep_until(&timeline, marker, resource.clone())?;
            }
            Ok(())
        };
        if let Err(error) = self.among(set).try_for_each(keep_for) {
            log::info!("keeping memory that a GPU may still use: {error}");
            std::mem::forget(resource);
        }
    }

    /// Waits for all work, but for no longer than `limit`.
    pub fn wait_briefly(&self, limit: Duration, what: &str) -> Result {
        let system = self.core.system;
        system.check()?;
        let deadline = Instant::now() + limit;
        let mut markers = Vec::new();
        for device in self.iter() {
            markers.extend(
                device
                    .streams
                    .markers()?
                    .into_iter()
                    .map(|(_, marker)| marker),
            );
        }
        let is_over = || markers.iter().all(Marker::is_complete) || Instant::now() > deadline;
        let signals = || Marker::signals_of(&markers);
        let stall = || Stall {
            what: what.into(),
            progress: 0,
        };
        Ok(system.wait(system.wait_mode(), is_over, &signals, &stall)?)
    }
}
