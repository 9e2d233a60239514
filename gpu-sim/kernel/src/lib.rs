//! The amdgpu and KFD drivers of Linux 6.1 and 6.12, as one process sees them.
//!
//! What belongs to an address space (page tables, allocations, events, queues) lives here, in the
//! client. What processes share is asked of the hub. Each ioctl follows the kernel's source in its
//! checks and their errnos, and where the kernel would accept something that hardware then gets
//! wrong, it reports a broken rule.

mod buffer;
mod client;
mod drm;
mod futex;
mod kfd;
mod mmap;
mod process;
mod user;
mod view;

pub use buffer::MmapRequest;
pub use gpu_sim_engines::guard::recover;
pub use process::Process;

/// The one register that drivers read: how addresses spread over the memory channels.
const GB_ADDR_CONFIG: u32 = 0x444;
const PAGE: u64 = 4096;
/// Where the lower half of a GPU's address space ends.
const ADDRESS_LIMIT: u64 = 1 << 47;
