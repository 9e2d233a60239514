//! `hipDeviceReset`, which touches every noun.

use crate::device::Device;
use crate::error::Result;
use crate::event::EVENTS;
use crate::graph::capture;
use crate::interop::opengl;
use crate::runtime::Runtime;
use crate::stream::STREAMS;
use crate::{code, image, texture_reference};

/// Destroys a device's streams, events, images, graphics resources, memory and loaded fat binaries. Pinned and registered host
/// memory serves every device, so it stays.
pub fn reset_device(runtime: &Runtime, device: &'static Device) -> Result {
    device.drain()?;
    let index = device.index();
    capture::abandon(|stream| stream.device_index() == index);
    STREAMS.remove_where(|stream| stream.device_index() == index);
    EVENTS.remove_where(|event| event.device == index);
    code::unload_fat_binaries(index);
    texture_reference::forget_device(device);
    opengl::reset(&runtime.memory, device)?;
    image::reset(&runtime.memory, device)?;
    runtime.memory.reset(device)?;
    device.options.reset_limits();
    device.streams.forget_failures();
    runtime.core.memory.reclaimer.trim(index);
    device.gpu.destroy_idle_queues();
    Ok(())
}
