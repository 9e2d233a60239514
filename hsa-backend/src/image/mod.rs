//! Images: where their texels lie, and the descriptors through which kernels reach them.
//!
//! An image of ours is linear, so that every copy to or from it is a copy of a box of bytes. Only
//! another driver's image can be swizzled. Nothing here knows the order of its texels: the texture
//! unit does, so they are copied with image instructions.

mod descriptor;
mod exported;
mod format;
mod layout;
mod sampler;
#[cfg(test)]
mod tests;

pub use descriptor::{ImageDescriptor, MAX_BUFFER_TEXELS, View};
pub use exported::exported_format;
pub use format::{Number, TexelFormat};
pub use layout::{ALIGNMENT, Geometry, ImageShape, Layout, Level, MAX_SIDE, MAX_SLICES};
pub use sampler::{AddressMode, Border, Filter, Mipmapping, Sampler};

/// Why the hardware cannot have an image, in words for the user.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unsuitable(pub String);
