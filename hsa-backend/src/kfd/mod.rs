//! Queues and interrupts from the real kernel: what `queue` and `wait` ask for through their
//! traits.

mod compute_queue;
mod copy_queue;
mod gpu_driver;
mod interrupts;
mod save_area;

pub use gpu_driver::GpuDriver;
pub use interrupts::{KfdEvents, KfdInterrupts, WatchedGpu};
