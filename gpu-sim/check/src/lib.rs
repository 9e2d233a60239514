//! Turns a kernel's mistakes into reports that name its source lines and the program's allocations.
//!
//! The shader core finds the mistakes. For that it asks [`Allocations`] what each address is, which
//! knows because the runtime tells it, as it would tell any memory tool (`tool`). [`LaunchReports`]
//! describes each place in a launch once, with the help of `symbols`, and the `coxa` command groups
//! and prints what all processes have found.
//!
//! Without `--check` there are no `Allocations`, and only faults and traps are described.

mod allocations;
mod leaks;
mod reports;
mod symbols;
mod tool;

pub use allocations::Allocations;
pub use leaks::leaks;
pub use reports::LaunchReports;
pub use symbols::KernelCode;
pub use tool::{Event, TOOL_VERSION};
