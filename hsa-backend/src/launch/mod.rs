//! A kernel launch as bytes: its arguments and its packet. Nothing here touches a queue.

mod batch;
mod dispatch;
mod kernel;
mod occupancy;
mod programs;
mod shape;

pub use batch::{Batch, NOT_RESIDENT, StoredArguments};
pub use dispatch::{Arguments, Dispatch, GridSync, LaunchAddresses};
pub use kernel::{ARGUMENT_ALIGNMENT, GpuAddresses, Kernel, KernelNames};
pub use occupancy::Occupancy;
pub use programs::{MAX_PROGRAM_ARGUMENTS, Programs, TexelCopy};
pub use shape::{ScratchNeed, Shape, Sizes};
