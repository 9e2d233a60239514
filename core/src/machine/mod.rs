//! The GPUs that this process sees, and what can be known about them before any is opened.

mod device_info;
mod discovery;
mod visibility;

pub use device_info::DeviceInfo;
pub use discovery::Machine;
pub(crate) use discovery::note_gpu_use;
