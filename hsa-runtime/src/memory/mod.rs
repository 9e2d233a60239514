//! What HSA adds to the core's memory: locks, what it says of a pointer, and who hears of a free.

mod hooks;
pub mod locks;
pub mod notes;
mod observer;
mod pointer;

pub use hooks::{announced, note_unpatched_slots};
pub use observer::start_observing;
pub use pointer::{Origin, Pointer};
