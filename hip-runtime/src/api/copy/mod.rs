//! Copies and fills.

pub mod array;
pub mod batch;
pub mod driver;
pub mod fill;
pub mod linear;
pub mod pitched;
pub mod symbol;
