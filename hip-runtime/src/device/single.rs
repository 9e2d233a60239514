//! One device in use, with its streams.

use std::sync::Arc;

use coxa_core::Core;
use coxa_core::machine::DeviceInfo;
use hsa_backend::Gpu;
use hsa_backend::generation::ImageFormat;

use super::options::DeviceOptions;
use crate::error::{Result, error};
use crate::stream::{DeviceStreams, Stream, StreamFactory};

pub struct Device {
    index: usize,
    pub core: &'static Core,
    pub gpu: &'static Gpu,
    pub info: &'static DeviceInfo,
    pub options: &'static DeviceOptions,
    /// Its streams that may have unfinished work.
    pub streams: &'static DeviceStreams,
    pub new_streams: StreamFactory,
    pub null_stream: Arc<Stream>,
}

impl Device {
    pub(super) fn new(core: &'static Core, gpu: &'static Gpu) -> Self {
        let index = gpu.index();
        let streams = &*Box::leak(Box::default());
        let new_streams = StreamFactory::new(core, gpu, streams);
        Self {
            index,
            core,
            gpu,
            info: core.machine.gpu(index),
            options: DeviceOptions::of(index),
            streams,
            null_stream: new_streams.null(),
            new_streams,
        }
    }

    /// Its texture unit, or the error for a call that needs one.
    pub fn images(&self) -> Result<&'static ImageFormat> {
        let model = &self.info.model;
        let images = model.generation.images.as_ref();
        images.ok_or_else(|| error!(NotSupported, "{} has no texture unit", model.target))
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// The calling thread's own default stream.
    pub fn per_thread_stream(&self) -> Arc<Stream> {
        // A thread that is ending has none any more. The null stream orders at least as much.
        self.new_streams
            .per_thread()
            .unwrap_or_else(|| self.null_stream.clone())
    }

    /// Waits until the GPU is past everything that was submitted to it, so that what that work used
    /// can be freed. It does not fail for a stream's dropped work, which is for that stream's
    /// waiters to learn.
    pub fn drain(&self) -> Result {
        self.streams.drain()?;
        self.core.after_synchronize();
        Ok(())
    }

    /// `hipDeviceSynchronize`, which does fail if a stream has dropped work.
    pub fn synchronize(&self) -> Result {
        self.streams.synchronize()?;
        self.core.after_synchronize();
        Ok(())
    }
}
