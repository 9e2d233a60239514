//! The simulated shader core: an interpreter for AMDGCN machine code.
//!
//! A command processor describes a launch as a [`Dispatch`], makes one [`Workgroup`] per group of
//! the grid, and calls [`Workgroup::run`] until each has finished. The core reaches everything
//! outside the compute unit through a [`Bus`], and fetches code through a [`CodeCache`].

mod arch;
mod bus;
mod code;
mod dispatch;
mod gws;
mod workgroup;

pub use arch::Arch;
pub use bus::{Access, AccessKind, Bus, CacheOp, Clock, Fault, Span, Unit};
pub use code::CodeCache;
pub use dispatch::{AqlLaunch, Dispatch, KernelDescriptor, Scratch, TrapHandler};
pub use gws::Gws;
pub use workgroup::{Outcome, Stop, Workgroup};
