//! What queues need of the kernel. `kfd` implements it for real GPUs, and `testing` in plain
//! memory.
//!
//! A launch calls none of these: a ring keeps the addresses that it writes to.

use std::sync::atomic::{AtomicU32, AtomicU64};

use super::class::QueueClass;
use super::slot::Slot;
use crate::abi::queue::AmdQueue;
use crate::error::Result;
use crate::launch::{Programs, StoredArguments};

/// The slots of a compute queue.
pub const RING_PACKETS: usize = 4096;
/// The size of a compute queue's memory for kernel arguments.
pub const ARGUMENT_BYTES: u64 = 1 << 20;
/// The size of a copy queue's ring.
pub const COPY_RING_BYTES: u64 = 512 << 10;

/// One GPU's source of queues.
pub trait Driver: Send + Sync {
    /// The runtime's own programs. The first call loads them, which needs no queue.
    fn programs(&self) -> Result<&Programs>;
    /// A new compute queue whose slots are all invalid. This takes milliseconds.
    fn create_compute_queue(&self, class: &QueueClass) -> Result<Box<dyn ComputeQueue>>;
    /// A new SDMA queue.
    fn create_copy_queue(&self) -> Result<Box<dyn CopyQueue>>;
    /// A page of VRAM for the `mg_info` of the cooperative grid that is running. Every workgroup
    /// counts itself there and polls it, which in host memory would cross PCIe and need its
    /// atomics.
    fn grid_sync_address(&self) -> Result<u64>;
    /// Keeps kernel arguments, in VRAM if the CPU can write there. The GPU may cache them.
    fn store_arguments(&self, bytes: &[u8], alignment: u64) -> Result<StoredArguments>;
}

/// Where a queue's kernel arguments lie.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ArgumentMemory {
    /// Uncached host memory, which the GPU reads over its link.
    Host,
    /// Uncached VRAM, which the CPU writes through the BAR.
    Vram,
}

/// The memory through which the CPU drives a compute queue.
#[derive(Clone, Copy)]
pub struct ComputeMemory {
    pub slots: *const [Slot; RING_PACKETS],
    pub descriptor: *const AmdQueue,
    pub doorbell: *const AtomicU64,
    /// The address of [`ARGUMENT_BYTES`] bytes, aligned to a page.
    pub arguments: u64,
    pub argument_memory: ArgumentMemory,
}

// SAFETY: the pointers lead to atomics, in memory that belongs to no thread.
unsafe impl Send for ComputeMemory {}

/// An AQL queue that the GPU's scheduler knows. Dropping it destroys the queue.
///
/// # Safety
///
/// What [`memory`](Self::memory) names must stay valid for the CPU until the queue is dropped, and
/// nobody but its caller may write the arguments.
pub unsafe trait ComputeQueue: Send {
    fn memory(&self) -> ComputeMemory;
    /// Takes a value of [`QueueClass::kfd_priority`].
    fn set_priority(&mut self, priority: u32) -> Result<()>;
    /// Restricts the queue to the compute units whose bits are set.
    fn set_cu_mask(&self, mask: &[u32]) -> Result<()>;
    /// Makes the firmware read the queue's descriptor anew.
    fn remap(&self) -> Result<()>;
    /// VRAM on the queue's GPU.
    fn allocate_scratch(&self, bytes: u64) -> device_rocm::Result<ScratchMemory>;
    /// How much more of that there is.
    fn free_vram(&self) -> u64;
}

/// VRAM that is freed on drop.
pub struct ScratchMemory {
    pub address: u64,
    pub size: u64,
    pub _owner: Box<dyn Send>,
}

/// An SDMA queue. Both of its pointers count bytes, and never wrap.
pub trait CopyQueue: Send {
    /// [`COPY_RING_BYTES`] bytes.
    fn ring(&self) -> &[AtomicU32];
    fn read_pointer(&self) -> &AtomicU64;
    fn write_pointer(&self) -> &AtomicU64;
    fn doorbell(&self) -> &AtomicU64;
}
