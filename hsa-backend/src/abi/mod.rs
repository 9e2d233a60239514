//! The layouts and numbers that hardware, firmware and device code read. Each file names its
//! source.

pub mod hostcall;
pub mod image;
pub mod packet;
pub mod pm4;
pub mod queue;
pub mod sdma;
pub mod signal;
pub mod trap;

#[cfg(test)]
mod tests;
