//! Memory and semaphores that Vulkan exports: dma-bufs and DRM syncobjs.

mod memory;
mod semaphore;
mod syncobj_wait;

pub use memory::{ExternalMemory, MEMORIES};
pub use semaphore::{SEMAPHORES, Semaphore, SemaphoreKind};
