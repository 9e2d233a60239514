//! C's structures and named constants.

mod basic;
pub mod properties;

pub use basic::*;
