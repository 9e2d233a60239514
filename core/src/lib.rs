//! What a process has once, whichever API it calls.
//!
//! The library starts in two steps. Counting and describing GPUs needs only the
//! [`Machine`](machine::Machine), which opens nothing that a fork would break. The first real use
//! starts the [`Core`], which opens KFD and owns the rest:
//!
//! | Layer, from the top | Modules |
//! |---|---|
//! | The owner of what follows | `process` |
//! | Sharing memory and events with other processes | [`ipc`] |
//! | The heaps, and the registry that says what a pointer points to | [`memory`] |
//! | Timelines, which keep GPU work and host steps in order, and their threads | [`work`] |
//! | The trace; the GPUs, as they are known before any is opened; a memory checker | [`trace`], [`machine`], [`tool`] |
//! | Settings, messages and errors | [`settings`], [`report`], [`call`], `error` |
//!
//! The crate above validates what the application passes. This one validates what other processes
//! send. Its errors keep their cause, and the crate above gives them its API's codes.

pub mod call;
mod error;
mod gpu_set;
pub mod ipc;
pub mod machine;
pub mod memory;
mod process;
pub mod report;
pub mod settings;
pub mod sweep;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod tool;
pub mod trace;
pub mod work;

pub use error::{Error, ErrorKind, Result, Severity};
pub use gpu_set::{AtomicGpuSet, GpuSet, MAX_GPUS};
pub use process::Core;
