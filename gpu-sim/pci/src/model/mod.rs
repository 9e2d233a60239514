//! What is particular to a chip, beyond the figures of `gpu_sim_machine::Chip`.
//!
//! Registers are counted in words from the start of BAR 5, and have the names of the kernel's
//! `amd/include/asic_reg/`. One that ends in `_lo` or `_lo32` is followed by its upper half.

mod mi100;
mod rx6800xt;
mod types;

pub use mi100::MI100;
pub use rx6800xt::RX6800XT;
pub use types::*;

/// Every card that the device can be.
pub static MODELS: [&Model; 2] = [&MI100, &RX6800XT];
