//! Compute queues: the packets, the ring that holds them, and what the firmware needs beside it.

mod descriptor;
pub mod packet;
mod queue;
mod ring;
mod save_area;
mod scratch;

pub use queue::AqlQueue;
pub use ring::{Ring, Run, SEGMENT_BYTES};
pub use scratch::ScratchNeed;

#[cfg(test)]
mod layout_tests;
