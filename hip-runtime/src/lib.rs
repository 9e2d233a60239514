//! What HIP means, on top of `coxa-core`.
//!
//! [`api`] holds the C entry points. Each checks and converts its arguments, and makes one call
//! into the module of one of HIP's nouns. Those modules form layers, and each uses only the ones
//! below it:
//!
//! | Layer | Modules |
//! |---|---|
//! | To the GPU, or into a capture | `enqueue`, `managed` |
//! | Whole programs of work | `graph`, `reset` |
//! | Variables that stand for textures | `texture_reference` |
//! | Work in a stream | `launch`, `transfer`, `event`, `interop` |
//! | The owner of what follows | `runtime` |
//! | What work uses | `image`, `memory`, `code` |
//! | Where work runs | `device`, `stream` |
//! | Codes and handles | `status`, `error`, `handles`, `thread_state`, `context_stack` |
//!
//! Handles and pointers are looked up, and never followed. An error keeps its cause until the C
//! boundary reports it. A process has one copy of this crate, in `libcoxa.so.1`, and each call says
//! which HIP version's ABI it has.

pub mod api;
mod boxed_array;
mod code;
mod context_stack;
mod device;
mod enqueue;
mod error;
mod event;
mod graph;
mod handles;
mod image;
mod interop;
mod launch;
mod managed;
mod memory;
mod reset;
mod runtime;
mod status;
mod stream;
mod texture_reference;
mod thread_state;
mod transfer;

pub use status::Status;
