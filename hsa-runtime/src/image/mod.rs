//! Images and samplers. The application owns an image's texels, and the runtime its descriptor.
//!
//! A handle is the address of the descriptor, which kernels read.

mod arrangement;
mod copies;
mod objects;
mod texel;

pub use arrangement::{Arrangement, ImageDescription, format_of, texture_unit};
pub use objects::{IMAGES, Image, SAMPLERS};
