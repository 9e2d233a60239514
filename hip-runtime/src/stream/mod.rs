//! Streams.
//!
//! A stream is a [`Timeline`](coxa_core::work::Timeline) of the core with HIP's rules on top: the
//! null stream's implicit waits (`ordering`), who may add work after a failure, and what a pool may
//! reuse (`history`).
//!
//! Streams make no error that is particular to HIP, so they return the core's.

mod factory;
mod history;
mod ordering;
mod single;

pub use factory::StreamFactory;
pub use history::LogicalTime;
pub use ordering::{DeviceStreams, Role};
pub use single::{STREAMS, Stream, wait_policy};
