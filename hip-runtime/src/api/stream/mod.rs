//! Streams, events, and the values in memory that a stream waits for.

pub mod event;
pub mod host_function;
pub mod management;
pub mod values;
