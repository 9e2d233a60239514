//! Copies between any two places, now or with signals.

mod lanes;
mod signalled;
mod transfer;

pub use lanes::wait_for_copies_of;
pub use signalled::{IS_PROFILING, after_dependencies, complete_from_worker, start_copy};
pub use transfer::{Transfer, fill};
