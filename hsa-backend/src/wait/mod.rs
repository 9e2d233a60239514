//! The one wait: spin briefly, then sleep in the kernel, always watching for faults and resets.

mod requests;
mod sleepers;
mod stall_timer;
mod waiter;

pub use waiter::{Interrupts, WaitManner, WaitMode, Waiter};
