//! Calls about the library itself: versions, errors, lookup by name, profilers, and
//! what is not supported.

pub mod errors;
pub mod lookup;
pub mod profiler;
pub mod unsupported;
pub mod version;
