//! Memory that the CPU shares with a GPU, and boxes of bytes in any memory.

mod region;
pub mod shared;

pub use region::{Extent, Region};
pub use shared::{AllocateShared, GpuVisibleMemory, Shared, address_of};
