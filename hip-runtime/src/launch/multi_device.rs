//! Launching one kernel on each of several devices in one call.

use std::sync::Arc;

use coxa_core::GpuSet;
use device_rocm::Caching;
use hsa_backend::GridSync;

use super::geometry::Geometry;
use super::submit::OwnedLaunch;
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::stream::{Role, Stream};

/// The bytes of the two counters through which the grids synchronise.
const BARRIER_SIZE: u64 = 8;

struct Part {
    stream: Arc<Stream>,
    geometry: Geometry,
    launch: OwnedLaunch,
}

/// The launches of one call, which are all checked before any is submitted.
#[derive(Default)]
pub struct MultiDeviceLaunch {
    parts: Vec<Part>,
}

/// Whether each stream waits for all the others, before the kernels and after them.
#[derive(Clone, Copy)]
pub struct Joins {
    pub before: bool,
    pub after: bool,
}

impl MultiDeviceLaunch {
    /// Checks one device's part against those before it. Then `prepare` gives its launch.
    pub fn add(
        &mut self,
        stream: Arc<Stream>,
        geometry: Geometry,
        prepare: impl FnOnce() -> Result<OwnedLaunch>,
    ) -> Result {
        ensure!(
            stream.role != Role::Null,
            InvalidHandle,
            "a launch on several devices cannot use the null stream"
        );
        let device = stream.device_index();
        let is_taken = self
            .parts
            .iter()
            .any(|part| part.stream.device_index() == device);
        ensure!(
            !is_taken,
            InvalidDevice,
            "two launches are on device {device}"
        );
        self.parts.push(Part {
            stream,
            geometry,
            launch: prepare()?,
        });
        Ok(())
    }

    /// Launches grids that are independent of each other.
    ///
    /// # Safety
    ///
    /// As for [`Launch::submit`](super::Launch::submit), for each launch.
    pub unsafe fn submit(&self, runtime: &Runtime, joins: Joins) -> Result {
        self.between_joins(joins, || {
            for part in &self.parts {
                // SAFETY: the caller answers for the kernels.
                unsafe { part.launch.borrow().submit(runtime, &part.stream) }?;
            }
            Ok(())
        })
    }

    /// Launches grids that can synchronise with each other.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    pub unsafe fn submit_cooperative(&self, runtime: &Runtime, joins: Joins) -> Result {
        let mut devices = GpuSet::EMPTY;
        for part in &self.parts {
            part.launch.borrow().check_cooperative()?;
            devices.insert(part.launch.function.device.index());
        }
        // New memory is zeroed, which is how the counters must start.
        let barrier = runtime
            .system
            .host_memory(BARRIER_SIZE, Caching::Uncached)?;
        let mut sync = GridSync {
            shared: barrier.address(),
            index: 0,
            count: self.parts.len() as u32,
            items_before: 0,
            items_total: self
                .parts
                .iter()
                .map(|part| part.geometry.work_items())
                .sum(),
        };
        let outcome = self.between_joins(joins, || {
            for part in &self.parts {
                // SAFETY: the caller answers for the kernels.
                unsafe {
                    part.launch
                        .borrow()
                        .submit_cooperative(runtime, &part.stream, sync)
                }?;
                sync.index += 1;
                sync.items_before += part.geometry.work_items();
            }
            Ok(())
        });
        // Some grids may be running even if a later one has failed.
        runtime.devices.drop_after_work(devices, barrier);
        outcome
    }

    fn between_joins(&self, joins: Joins, submit: impl FnOnce() -> Result) -> Result {
        if joins.before {
            self.join()?;
        }
        submit()?;
        if joins.after {
            self.join()?;
        }
        Ok(())
    }

    /// Makes each stream wait for all the others.
    fn join(&self) -> Result {
        let mut markers = Vec::new();
        for part in &self.parts {
            markers.extend(part.stream.record()?);
        }
        for part in &self.parts {
            for marker in &markers {
                part.stream.wait_for(marker)?;
            }
        }
        Ok(())
    }
}
