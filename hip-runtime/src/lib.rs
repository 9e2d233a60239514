//! What HIP means, above `hsa-backend`.
//!
//! [`api`] holds the C entry points. Each checks and converts its arguments and makes one call into
//! the core, which has a module for each of HIP's nouns. The core is safe Rust, except where it
//! touches memory that the application or another process owns.
//!
//! The library starts in two steps. Counting and describing devices needs only the `Machine`, which
//! opens nothing that a fork would break. The first real use starts the `Runtime`.
//!
//! Work goes into a `Stream`, which submits it on the caller's thread, or holds it back behind a step
//! that needs the host. Handles and pointers are looked up, in `handles` and in `memory`'s registry,
//! and never followed. An error keeps its cause until the boundary reports it.
//!
//! A process has one copy of this crate, in `libcoxa.so.1`. Each call says which HIP version's ABI it has.

pub mod api;
mod code;
mod completion;
mod device;
mod epilogue;
mod error;
mod event;
mod graph;
mod handles;
mod interop;
mod ipc;
mod launch;
pub mod machine;
mod memory;
mod report;
mod runtime;
mod settings;
mod status;
mod stream;
mod sweep;
mod thread_state;
mod trace;

pub use ipc::wire;
pub use status::Status;
