//! From the descriptions of a texture, in either style, to the runtime's, and back.

use hsa_backend::image::TexelFormat;

use crate::api::prelude::*;
use crate::api::types::image::{DriverSampling, ResourceDescription, resource_type, texture_flag};
use crate::image::{Resource, Sampling};

/// `parse` reads the format, which only memory has.
pub fn resource<Format: Copy>(
    given: &ResourceDescription<Format>,
    parse: fn(Format) -> Result<TexelFormat>,
) -> Result<Resource> {
    let address = given.target;
    Ok(match given.kind {
        resource_type::ARRAY => Resource::Array(Handle::from_bits(address)),
        resource_type::MIPMAPPED_ARRAY => Resource::Mipmap(Handle::from_bits(address)),
        resource_type::LINEAR => Resource::Linear {
            address,
            format: parse(given.format)?,
            bytes: given.sizes[0],
        },
        resource_type::PITCH_2D => Resource::Pitched {
            address,
            format: parse(given.format)?,
            size: [given.sizes[0], given.sizes[1]],
            pitch: given.sizes[2],
        },
        other => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipResourceType", other as c_int
            ));
        }
    })
}

pub fn describe_resource<Format: Default + From<TexelFormat>>(
    resource: Resource,
) -> ResourceDescription<Format> {
    let (kind, target, format, sizes) = match resource {
        Resource::Array(array) => (resource_type::ARRAY, array.0, None, [0; 3]),
        Resource::Mipmap(mipmap) => (resource_type::MIPMAPPED_ARRAY, mipmap.0, None, [0; 3]),
        Resource::Linear {
            address,
            format,
            bytes,
        } => (resource_type::LINEAR, address, Some(format), [bytes, 0, 0]),
        Resource::Pitched {
            address,
            format,
            size: [width, height],
            pitch,
        } => (
            resource_type::PITCH_2D,
            address,
            Some(format),
            [width, height, pitch],
        ),
    };
    ResourceDescription {
        kind,
        target,
        format: format.map(Format::from).unwrap_or_default(),
        sizes,
    }
}

/// The three settings that the driver's style gives as flags.
pub struct Flags {
    pub read_mode: u32,
    pub normalized: c_int,
    pub srgb: c_int,
}

impl Flags {
    /// CUDA's further flags are hints, which are ignored.
    pub fn parse(flags: c_uint) -> Self {
        let has = |flag: u32| flags & flag != 0;
        Self {
            read_mode: if has(texture_flag::READ_AS_INTEGER) {
                Sampling::READ_ELEMENTS
            } else {
                Sampling::READ_NORMALIZED
            },
            normalized: has(texture_flag::NORMALIZED_COORDINATES).into(),
            srgb: has(texture_flag::SRGB).into(),
        }
    }

    pub fn bits(self) -> c_uint {
        let flags = [
            (
                self.read_mode == Sampling::READ_ELEMENTS,
                texture_flag::READ_AS_INTEGER,
            ),
            (self.normalized != 0, texture_flag::NORMALIZED_COORDINATES),
            (self.srgb != 0, texture_flag::SRGB),
        ];
        flags
            .into_iter()
            .filter(|&(is_set, _)| is_set)
            .map(|(_, flag)| flag)
            .sum()
    }
}

pub fn sampling(given: &DriverSampling) -> Sampling {
    let Flags {
        read_mode,
        normalized,
        srgb,
    } = Flags::parse(given.flags);
    Sampling {
        address_modes: given.address_modes,
        filter: given.filter,
        read_mode,
        srgb,
        border: given.border,
        normalized,
        anisotropy: given.anisotropy,
        mipmap_filter: given.mipmap_filter,
        level_bias: given.level_bias,
        level_limits: given.level_limits,
    }
}

pub fn describe_sampling(sampling: Sampling) -> DriverSampling {
    let Sampling {
        read_mode,
        normalized,
        srgb,
        ..
    } = sampling;
    DriverSampling {
        address_modes: sampling.address_modes,
        filter: sampling.filter,
        flags: Flags {
            read_mode,
            normalized,
            srgb,
        }
        .bits(),
        anisotropy: sampling.anisotropy,
        mipmap_filter: sampling.mipmap_filter,
        level_bias: sampling.level_bias,
        level_limits: sampling.level_limits,
        border: sampling.border,
        reserved: [0; _],
    }
}
