//! The one wait: spin briefly, then sleep in the kernel, always watching for faults and resets.

mod polling;
mod requests;
mod sleepers;
mod stall_timer;
mod waiter;

pub use polling::spin;
pub use waiter::{Interrupts, WaitManner, WaitMode, Waiter};
