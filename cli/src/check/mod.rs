//! `coxa run --check`: its options, and what becomes of the bugs that the simulator finds.
//!
//! Faults and traps come here in every simulated run. Without `--check` they are only printed.

mod options;
mod reports;
mod text;

pub use options::CheckArgs;
pub use reports::Reports;
