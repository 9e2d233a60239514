//! What Vulkan and OpenGL export: dma-bufs and DRM syncobjs.

mod memory;
pub mod opengl;
mod semaphore;
mod syncobj_wait;

pub use memory::{ExternalMemory, MEMORIES};
pub use semaphore::{SEMAPHORES, Semaphore, SemaphoreKind};
