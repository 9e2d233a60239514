//! Queues that the application fills, and the thread that serves them.

mod hardware;
pub mod monitor;
mod software;
mod table;

pub use hardware::{ErrorCallback, HardwareQueue, MAX_PACKETS, MIN_PACKETS, Request, kind};
pub use software::SoftwareQueue;
pub use table::{QUEUES, Queue};
