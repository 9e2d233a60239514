//! Arrays, and the texture and surface objects through which kernels reach them.
//!
//! These are the only objects whose handles are real addresses. Programs read the fields of a
//! `hipMipmappedArray`, and in HIP 5 of a `hipArray`, and a kernel loads its descriptors from a
//! texture's handle. The runtime still only looks them up.

mod array;
mod by_address;
mod format;
mod object;
mod sampling;

pub use array::{
    ARRAYS, MIPMAPS, Mipmap, Request, Storage, TexelArray, flag, is_in_array, swizzled_at,
};
pub use format::{ArrayFormat, ChannelFormat};
pub use object::{Resource, Surface, TEXTURES, Texture, ViewDescription};
pub use sampling::Sampling;

use crate::device::Device;
use crate::error::Result;
use crate::memory::Memory;

/// Destroys all that is on a device.
pub fn reset(memory: &Memory, device: &Device) -> Result {
    object::reset(memory, device)?;
    array::reset(memory, device)
}
