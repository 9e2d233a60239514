//! Signals: 64-bit values that the CPU, firmware and kernels all change and wait for.

mod table;
mod wait;
mod watcher;

pub use table::{Signal, Wakes, destroy_all};
pub use wait::{Condition, Patience, Wanted, wait_until};
pub use watcher::{DEPENDENCIES, HANDLERS};
