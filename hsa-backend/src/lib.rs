//! What an AMD GPU reads: AQL and SDMA queues, signals, code objects, scratch, traps and hostcalls.
//!
//! The [`System`] holds what a process has once, and a [`Gpu`] what each GPU has once. Work goes
//! through a [`Channel`], which runs it in order and borrows hardware queues as it needs them. A
//! [`Signal`] marks a point in a channel, for the host or another channel to wait for.
//!
//! One invariant makes shared queues safe: **whatever is in a hardware queue can finish without the
//! host's help.** A channel waits only for signals that were submitted before. The caller holds
//! back a wait that the host or another process ends. It also holds back work that a queue has no
//! room for: a channel answers [`Busy`] rather than wait.
//!
//! Every blocking call ends in [`System::wait`], which watches for faults and resets. What differs
//! between GPUs is the table in [`generation`]. Callers validate addresses and launch sizes, so the
//! functions that take them are `unsafe`. This crate validates code objects.
//!
//! # Layers
//!
//! A module uses only those in the rows below it.
//!
//! | Modules | Hold |
//! |---|---|
//! | `module`, `testing` | Loading code onto a GPU; a system with no kernel |
//! | `system` | The owners of all the rest |
//! | `kfd`, `channel` | Queues and interrupts from the kernel; work in order, and staged copies |
//! | `queue`, `hostcall` | Rings and their pools; calls from a kernel to the host |
//! | `launch`, `wait` | A kernel's arguments and packet; the one wait |
//! | `code`, `thread`, `debug_list` | Parsers of bundles and code objects; background threads; code with line numbers |
//! | `image` | Images' layouts and descriptors |
//! | `error`, `busy` | Why a call did not finish |
//! | `signal`, `target` | Completion signals; what differs between GPUs |
//! | `abi` | The layouts that hardware and device code read |
//! | `memory`, `failure`, `options`, `sync` | Shared memory and boxes of bytes; plain data |
//!
//! # Locks
//!
//! A thread takes them in this order: an SDMA queue, a GPU's pool of compute queues, one ring, and
//! last the free signals or the reclaimer's state. Only an SDMA queue's may be held while a thread
//! waits for a GPU, and other threads never wait for that one.

mod abi;
mod busy;
mod channel;
pub mod code;
mod debug_list;
mod error;
mod failure;
mod hostcall;
pub mod image;
mod kfd;
mod launch;
mod memory;
mod module;
mod options;
mod queue;
mod signal;
mod sync;
mod system;
mod target;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod thread;
mod wait;

pub use abi::queue::{AmdQueue, QueueHeader};
pub use abi::signal::AmdSignal;
pub use busy::{Busy, BusyCause};
pub use channel::{AfterBatch, Channel, DoomedQueue, INLINE_LIMIT, Route, STAGING_SIZE, Staging};
pub use error::{Error, Result};
pub use failure::{Failure, TrapCause};
pub use hostcall::PrintBuffer;
pub use kfd::{ClientQueue, ClientQueueSpec, QueueAlarm, QueueError, QueueReport};
pub use launch::{
    Arguments, Batch, Dispatch, GridSync, Kernel, Occupancy, Shape, Sizes, TexelCopy,
};
pub use memory::{Extent, Region};
pub use module::Module;
pub use options::Options;
pub use queue::{Priority, QueueClass};
pub use signal::{Gate, SharedCount, Signal, Stall, Watchlist, acquire_everywhere};
pub use system::{Gpu, System};
pub use target::{GpuModel, generation};
pub use wait::{WaitManner, WaitMode, spin};
