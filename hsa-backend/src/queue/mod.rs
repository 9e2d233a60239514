//! Hardware queues: the rings that hold packets, and the pools that share them out.
//!
//! The kernel is behind the traits in `driver`, so all of this also runs in plain memory.

mod class;
pub mod client_ring;
pub mod driver;
mod engines;
mod pool;
mod reclaim;
pub mod ring;
pub mod scratch;
mod sdma;
mod shared_ring;
mod slot;

pub use class::{Priority, QueueClass};
pub use engines::Engines;
pub use pool::{Requester, Taken};
pub use ring::{PacketSpan, Replay, Ring};
pub use sdma::Dependencies;
pub use shared_ring::{LockedRing, SharedRing};
