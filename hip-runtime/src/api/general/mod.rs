//! Calls about the library itself: versions, errors, lookup by name, and what is not supported.

pub mod errors;
pub mod lookup;
pub mod unsupported;
pub mod version;
