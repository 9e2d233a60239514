//! Kernel launches: finding the kernel (`thread_cache`), checking the sizes (`geometry`), and putting the
//! launch in a stream (`submit`).

mod geometry;
mod submit;
mod thread_cache;

pub use geometry::{Geometry, MAX_BLOCK_SIZE, MAX_GRID_SIZE};
pub use submit::{Launch, OwnedLaunch};
pub use thread_cache::{CachedFunction, with_function};
