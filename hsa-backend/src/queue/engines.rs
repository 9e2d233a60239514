//! Everything that runs work on one GPU.

use once_cell::sync::OnceCell;

use super::driver::Driver;
use super::pool::QueuePool;
use super::sdma::SdmaPool;
use crate::error::Result;
use crate::launch::{KernelNames, Programs};
use crate::options::Options;
use crate::signal::SignalPool;
use crate::target::GpuModel;

/// One GPU's compute and copy queues, with what their packets need. All its channels share this.
pub struct Engines {
    pub model: &'static GpuModel,
    pub driver: &'static dyn Driver,
    pub signals: &'static SignalPool,
    pub names: &'static KernelNames,
    pub compute: QueuePool,
    pub sdma: SdmaPool,
    /// The driver's answer, so that a copy makes no indirect call for it.
    programs: OnceCell<&'static Programs>,
}

impl Engines {
    /// This makes no queue yet.
    pub fn new(
        gpu_index: usize,
        model: &'static GpuModel,
        driver: &'static dyn Driver,
        signals: &'static SignalPool,
        names: &'static KernelNames,
        options: &Options,
    ) -> &'static Self {
        let max_copy_queues = if options.use_sdma { usize::MAX } else { 0 };
        Box::leak(Box::new(Self {
            model,
            driver,
            signals,
            names,
            compute: QueuePool::new(gpu_index, model, driver, signals, names, options.max_queues),
            sdma: SdmaPool::new(model, driver, signals.mailbox(), max_copy_queues),
            programs: OnceCell::new(),
        }))
    }

    pub fn programs(&self) -> Result<&'static Programs> {
        self.programs
            .get_or_try_init(|| self.driver.programs())
            .copied()
    }
}
