//! The descriptions of arrays, textures and surfaces.
//!
//! Those that the runtime keeps as they are, such as `hipTextureDesc`, are in `crate::image`.

use std::ffi::{c_int, c_uint};

use super::copy::Size3;
use crate::api::boundary::Address;
use crate::image::{ArrayFormat, ChannelFormat, ViewDescription};

/// `HIP_ARRAY_DESCRIPTOR`.
#[repr(C)]
pub struct Array2dDescription {
    pub size: [u64; 2],
    pub format: ArrayFormat,
}

/// `HIP_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
pub struct Array3dDescription {
    pub extent: [u64; 3],
    pub format: ArrayFormat,
    pub flags: c_uint,
}

/// `hipExternalMemoryMipmappedArrayDesc`.
#[repr(C)]
pub struct SharedImageDescription {
    pub offset: u64,
    pub format: ChannelFormat,
    pub extent: Size3,
    pub flags: c_uint,
    pub levels: c_uint,
}

/// `hipResourceType` and `HIPresourcetype`.
pub mod resource_type {
    pub const ARRAY: u32 = 0;
    pub const MIPMAPPED_ARRAY: u32 = 1;
    pub const LINEAR: u32 = 2;
    pub const PITCH_2D: u32 = 3;
}

/// `hipResourceDesc`. With an `ArrayFormat`, it is the start of a `HIP_RESOURCE_DESC`.
#[repr(C)]
#[derive(Default)]
pub struct ResourceDescription<Format = ChannelFormat> {
    pub kind: u32,
    /// A handle or an address.
    pub target: Address,
    pub format: Format,
    /// The bytes of linear memory, or the width, height and pitch of pitched memory.
    pub sizes: [u64; 3],
}

/// `HIP_RESOURCE_DESC`.
#[repr(C)]
pub struct DriverResourceDescription {
    pub resource: ResourceDescription<ArrayFormat>,
    pub reserved: [c_int; 22],
    pub flags: c_uint,
}

/// `HIP_TEXTURE_DESC`.
#[repr(C)]
pub struct DriverSampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: c_uint,
    pub anisotropy: c_uint,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_limits: [f32; 2],
    pub border: [f32; 4],
    pub reserved: [c_int; 12],
}

/// `HIP_RESOURCE_VIEW_DESC`.
#[repr(C)]
pub struct DriverViewDescription {
    pub view: ViewDescription,
    pub reserved: [c_uint; 16],
}

/// `HIP_TRSF_*`.
pub mod texture_flag {
    pub const READ_AS_INTEGER: u32 = 1;
    pub const NORMALIZED_COORDINATES: u32 = 2;
    pub const SRGB: u32 = 0x10;
}

/// `HIP_TRSA_OVERRIDE_FORMAT`.
pub const OVERRIDE_FORMAT: c_uint = 1;
