//! How the application wants a texture read.

use std::ffi::{c_int, c_uint};

use hsa_backend::image::{AddressMode, Border, Filter, Mipmapping, Number, Sampler, TexelFormat};

use crate::error::{Result, ensure, error};

/// `hipTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub read_mode: u32,
    pub srgb: c_int,
    pub border: [f32; 4],
    pub normalized: c_int,
    pub anisotropy: c_uint,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_limits: [f32; 2],
}

impl Sampling {
    /// `hipTextureReadMode`.
    pub const READ_ELEMENTS: u32 = 0;
    pub const READ_NORMALIZED: u32 = 1;
    /// `hipAddressModeClamp`.
    pub const CLAMP: u32 = 1;

    /// Checks a `hipTextureAddressMode`.
    pub fn address_mode(code: u32) -> Result<AddressMode> {
        let modes = [
            AddressMode::Wrap,
            AddressMode::Clamp,
            AddressMode::Mirror,
            AddressMode::Border,
        ];
        let found = modes.get(code as usize).copied();
        found.ok_or_else(|| {
            error!(
                InvalidValue,
                "{} is not a hipTextureAddressMode", code as c_int
            )
        })
    }

    /// Checks a `hipTextureFilterMode`.
    pub fn filter(code: u32) -> Result<Filter> {
        let found = [Filter::Point, Filter::Linear].get(code as usize).copied();
        found.ok_or_else(|| {
            error!(
                InvalidValue,
                "{} is not a hipTextureFilterMode", code as c_int
            )
        })
    }

    /// Checks that the hardware has a colour for the border.
    pub fn border(colour: [f32; 4]) -> Result<Border> {
        match colour {
            [0.0, 0.0, 0.0, 0.0] => Ok(Border::TransparentBlack),
            [0.0, 0.0, 0.0, 1.0] => Ok(Border::OpaqueBlack),
            [1.0, 1.0, 1.0, 1.0] => Ok(Border::OpaqueWhite),
            _ => Err(error!(
                NotSupported,
                "the border cannot be {colour:?}: compute queues have only transparent black, opaque \
                 black and opaque white"
            )),
        }
    }

    /// The format in which the kernel gets texels. Floats and integers of 32 bits are never
    /// normalised, and only bytes can be sRGB.
    pub(super) fn format_for(&self, stored: TexelFormat) -> Result<TexelFormat> {
        ensure!(
            self.read_mode <= Self::READ_NORMALIZED,
            InvalidValue,
            "{} is not a hipTextureReadMode",
            self.read_mode as c_int
        );
        let number = match stored.number() {
            _ if self.read_mode == Self::READ_ELEMENTS => return Ok(stored),
            Number::Unsigned if self.srgb != 0 && stored.bits() == 8 => Number::Srgb,
            Number::Unsigned => Number::Unorm,
            Number::Signed => Number::Snorm,
            other => other,
        };
        Ok(stored.read_as(number).unwrap_or(stored))
    }

    /// The sampler for an image that is read in `format`, and has this many axes.
    pub(super) fn sampler(
        &self,
        format: TexelFormat,
        axes: usize,
        is_mipmapped: bool,
    ) -> Result<Sampler> {
        let normalized = self.normalized != 0;
        let mut address_modes = [AddressMode::Clamp; 3];
        for (mode, &code) in address_modes.iter_mut().zip(&self.address_modes).take(axes) {
            // Without normalised coordinates, wrapping and mirroring mean clamping.
            let asked = Self::address_mode(code)?;
            if normalized || asked == AddressMode::Border {
                *mode = asked;
            }
        }
        // The hardware does not define a blend of integers.
        let is_integer = matches!(format.number(), Number::Signed | Number::Unsigned);
        let filter =
            |code| Self::filter(code).map(|asked| if is_integer { Filter::Point } else { asked });
        let mipmapping = if is_mipmapped {
            ensure!(
                normalized,
                InvalidValue,
                "a texture with several levels needs normalised coordinates"
            );
            Some(Mipmapping {
                filter: filter(self.mipmap_filter)?,
                bias: self.level_bias,
                limits: self.level_limits,
                anisotropy: if is_integer { 1 } else { self.anisotropy },
            })
        } else {
            None
        };
        let has_border = address_modes.contains(&AddressMode::Border);
        Ok(Sampler {
            address_modes,
            filter: filter(self.filter)?,
            normalized,
            border: Self::border(if has_border { self.border } else { [0.0; 4] })?,
            mipmapping,
        })
    }
}
