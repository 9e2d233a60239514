//! What an AMD GPU reads: AQL and SDMA queues, signals, code objects, scratch, traps and hostcalls.
//!
//! The [`System`] holds what a process has once, and a [`Gpu`] what each GPU has once. Work goes
//! through a [`Channel`], which runs it in order and borrows hardware queues as it needs them. A
//! [`Signal`] marks a point in a channel, for the host or another channel to wait for.
//!
//! One invariant makes shared queues safe: **whatever is in a hardware queue can finish without the
//! host's help.** A channel waits only for signals that were submitted before. A wait that the host
//! or another process ends is the caller's to hold back. So is work that a queue has no room for:
//! a channel answers [`Busy`] rather than wait.
//!
//! Every blocking call ends in [`System::wait`], which watches for faults and resets. What differs
//! between GPUs is the table in [`generation`]. Callers validate addresses and launch sizes; this
//! crate validates code objects.

mod aql;
mod batch;
mod busy;
mod channel;
pub mod code;
mod dispatch;
mod epoch;
mod error;
pub mod generation;
mod gpu;
mod health;
mod hostcall;
mod occupancy;
mod programs;
mod queue_pool;
mod reclaim;
mod region;
mod sdma;
mod shape;
mod shared;
mod signal;
mod staging;
mod system;
pub mod thread;
mod wait;
mod watchlist;

pub use batch::Batch;
pub use busy::{Busy, BusyCause};
pub use channel::{AfterBatch, Channel, INLINE_LIMIT, Route};
pub use code::module::{Kernel, Module};
pub use dispatch::{Arguments, Dispatch, GridSync};
pub use epoch::acquire_everywhere;
pub use error::{Error, Result};
pub use gpu::{Gpu, GpuModel};
pub use health::{Failure, TrapCause};
pub use hostcall::PrintBuffer;
pub use occupancy::Occupancy;
pub use queue_pool::{Priority, QueueClass};
pub use region::{Extent, Region};
pub use shape::{Shape, Sizes};
pub use signal::Signal;
pub use staging::{STAGING_SIZE, Staging};
pub use system::{Options, System};
pub use wait::{Stall, WaitMode};
pub use watchlist::Watchlist;
