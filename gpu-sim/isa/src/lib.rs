//! The simulated shader core: an interpreter for AMDGCN machine code.
//!
//! A command processor describes a launch as a [`Dispatch`], makes a [`Workgroup`] for each group
//! that is in flight, and calls [`Workgroup::run`] until each has finished. The core reaches
//! everything outside the compute unit through a [`Bus`], and fetches code through a [`CodeCache`].
//!
//! # Design
//!
//! - A generation is data: a row in `arch` and an opcode table in `tables/`, which maps opcodes to
//!   names. A name leads to one `Operation` (`alu`, `control`, `memory`), whatever the generation.
//! - `decode` turns every encoding into the same `Instruction`, once. Constants are expanded there,
//!   and SDWA, `op_sel` and packed selectors all become a bit field of a source.
//! - An instruction acts on a whole wave. Most vector operations are a closure over one lane, whose
//!   parameter types tell the decoder what its operands are, and which the compiler vectorises. It
//!   is compiled twice: into a short path for instructions with no modifier, and a general one.
//! - Loads complete at once. `waits` tracks what hardware would still have in flight.
//! - `check` finds a kernel's own [`Mistake`]s, if its dispatch asks for that. `shadow` is its state.

mod access;
mod alu;
mod arch;
mod bus;
mod check;
mod code;
mod control;
mod cu;
mod decode;
mod dispatch;
mod effort;
mod exit;
mod float;
mod gws;
mod halves;
mod host;
mod image_access;
mod instruction;
mod interpreter;
mod lanes;
mod launch;
mod memory;
mod mistake;
mod operand;
mod outcome;
mod region;
mod shadow;
mod spans;
mod trap;
mod value;
mod waits;
mod wave;
mod workgroup;

pub use access::{Access, AccessKind, Unit};
pub use arch::Arch;
pub use bus::{Bus, CacheOp, Clock, Fault, Span};
pub use code::CodeCache;
pub use decode::{Description, describe};
pub use dispatch::{AqlLaunch, Checks, Dispatch, KernelDescriptor, Scratch, TrapHandler};
pub use effort::Effort;
pub use gws::Gws;
pub use mistake::{CallChain, Mistake, Position, Touch};
pub use outcome::{Outcome, Stop};
pub use region::{Region, RegionState, Written};
pub use workgroup::Workgroup;
