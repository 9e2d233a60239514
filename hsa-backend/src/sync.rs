//! The primitives of the modules whose orderings are model-checked.
//!
//! `tests/loom.rs` compiles those modules a second time, with loom's types under these names. So
//! they must use nothing else of this crate.

pub use std::sync::atomic::{AtomicBool, AtomicU64};
pub use std::sync::{Condvar, Mutex};
