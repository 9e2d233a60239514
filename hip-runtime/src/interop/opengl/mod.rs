//! OpenGL's buffers and textures, which Mesa exports as dma-bufs.

mod context;
mod mesa;
mod resource;

pub use context::{Context, Object};
pub use resource::{GraphicsResource, RESOURCES, map, reset, unmap};
