//! How a kernel samples an image.

use crate::abi::image::*;
use crate::target::generation::ImageFormat;

/// What a coordinate outside the image means. The numbers are `SQ_TEX_CLAMP`'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressMode {
    /// The image repeats.
    Wrap = 0,
    /// It repeats, with every other copy turned over.
    Mirror = 1,
    /// The nearest texel.
    Clamp = 2,
    /// The border's colour.
    Border = 6,
}

/// What lies between texels, or between levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Filter {
    /// The nearest one.
    Point = 0,
    /// A blend, with weights of 8 bits.
    Linear = 1,
}

/// The colours that need no table, which a compute queue cannot set. The numbers are
/// `SQ_TEX_BORDER_COLOR`'s.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Border {
    /// 0, 0, 0, 0.
    TransparentBlack = 0,
    /// 0, 0, 0, 1.
    OpaqueBlack = 1,
    /// 1, 1, 1, 1.
    OpaqueWhite = 2,
}

/// How a level of detail is chosen.
#[derive(Clone, Copy, Debug)]
pub struct Mipmapping {
    /// Between levels.
    pub filter: Filter,
    /// Added to the level that the kernel gives.
    pub bias: f32,
    /// The lowest and the highest level, after that.
    pub limits: [f32; 2],
    /// The most samples along a gradient. Hardware rounds it down to a power of two, up to 16.
    pub anisotropy: u32,
}

/// A way to sample.
#[derive(Clone, Copy, Debug)]
pub struct Sampler {
    /// Along x, y and z. Wrapping and mirroring need normalised coordinates.
    pub address_modes: [AddressMode; 3],
    /// Between texels.
    pub filter: Filter,
    /// Whether coordinates run from 0 to 1, rather than count texels.
    pub normalized: bool,
    /// For [`AddressMode::Border`].
    pub border: Border,
    /// `None` keeps to the first level.
    pub mipmapping: Option<Mipmapping>,
}

impl Sampler {
    /// The hardware's descriptor.
    ///
    /// TRUNC_COORD stays clear, as in ROCr's. The device library moves a point sample to its texel's
    /// very edge with a reciprocal, and relies on the hardware to round that.
    pub fn descriptor(&self, gpu: &ImageFormat) -> [u32; 4] {
        let mut words = [0; 4];
        for (clamp, mode) in CLAMP.iter().zip(self.address_modes) {
            clamp.set(&mut words, mode as u32);
        }
        FORCE_UNNORMALIZED.set(&mut words, !self.normalized);
        BORDER_COLOR_TYPE.set(&mut words, self.border as u32);
        let mut filter = self.filter as u32;
        let mut limits = [0.0, f32::MAX];
        if let Some(mipmapping) = self.mipmapping {
            limits = mipmapping.limits;
            MIP_FILTER.set(&mut words, MIP_FILTER_POINT + mipmapping.filter as u32);
            let bias = (mipmapping.bias.clamp(-16.0, 16.0) * 256.0) as i32;
            LOD_BIAS.set(&mut words, bias as u32);
            if mipmapping.anisotropy > 1 {
                MAX_ANISO_RATIO.set(&mut words, mipmapping.anisotropy.min(16).ilog2());
                filter += XY_FILTER_ANISO;
            }
        }
        for (field, limit) in gpu.lod_limits.iter().zip(limits) {
            field.set(&mut words, ((limit * 256.0) as u64).min(field.max()));
        }
        XY_MAG_FILTER.set(&mut words, filter);
        XY_MIN_FILTER.set(&mut words, filter);
        words
    }
}
