//! C's structures and named constants, by subject. Nothing here touches the runtime.
//!
//! Each item's comment gives its name in HIP's headers, and each C enum or set of flags is a module
//! of constants. `scripts/check-entry-points` compares the layouts with the headers.

pub mod copy;
pub mod device;
pub mod device_attribute;
pub mod general;
pub mod graph;
pub mod image;
pub mod kernel;
pub mod memory;
pub mod properties;
pub mod sharing;
pub mod stream;
