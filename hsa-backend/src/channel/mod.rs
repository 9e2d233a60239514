//! Work in order on one GPU, and copies through staging buffers that are built on it.

mod ordered;
mod staging;

pub use ordered::{AfterBatch, Channel, DoomedQueue, INLINE_LIMIT, Route};
pub use staging::{STAGING_SIZE, Staging, StagingPool};
