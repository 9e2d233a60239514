//! Kernel launches: finding the kernel (`thread_cache`), checking the sizes (`geometry`), and
//! putting the launch in a stream (`submit`).

pub mod configuration;
mod geometry;
mod multi_device;
pub mod occupancy;
mod submit;
mod thread_cache;

pub use geometry::{Geometry, MAX_BLOCK_SIZE, MAX_GRID_SIZE};
pub use multi_device::{Joins, MultiDeviceLaunch};
pub use submit::{Launch, OwnedLaunch};
pub use thread_cache::with_function;
