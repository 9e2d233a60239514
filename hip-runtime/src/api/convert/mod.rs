//! Checks and conversions from C's structures to the runtime's, which calls of several subjects
//! share.
//!
//! A copy's description, for example, serves both `hipMemcpy3D` and a graph's copy node.

pub mod copy;
pub mod driver_copy;
pub mod fill;
pub mod hint;
pub mod kernel;
pub mod memory;
pub mod semaphore;
pub mod texture;
pub mod value;
