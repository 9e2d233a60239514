//! Queues and interrupts from the real kernel: what `queue` and `wait` ask for through their
//! traits.

mod aql_queue;
mod client_queue;
mod compute_queue;
mod constants;
mod copy_queue;
mod gpu_driver;
mod interrupts;
mod save_area;

pub use client_queue::{ClientQueue, ClientQueueSpec, QueueAlarm, QueueError, QueueReport};
pub use gpu_driver::GpuDriver;
pub use interrupts::{KfdEvents, KfdInterrupts, WatchedGpu};
