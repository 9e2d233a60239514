//! The layout of another driver's image, from the metadata that it left on the buffer.
//!
//! Mesa's `ac_surface_compute_umd_metadata` defines the words: a version, the GPU's PCI vendor and
//! device, and the eight words of a descriptor of the whole image, without its address. ROCr reads
//! the same.

use super::Unsuitable;
use super::format::{Number, TexelFormat, texel_bytes};
use super::layout::{ALIGNMENT, Geometry, ImageShape, Layout, Tiling};
use crate::abi::image::*;
use crate::target::generation::{ImageFormat, LevelOrder};

const AMD_VENDOR_ID: u32 = 0x1002;
const CUBE_FACES: u32 = 6;
/// The words of the metadata that come before the descriptor.
const HEADER_WORDS: usize = 2;

fn refuse<T>(cause: impl Into<String>) -> Result<T, Unsuitable> {
    Err(Unsuitable(cause.into()))
}

/// The format of the image that `layout` was read from `metadata` for. Normalised channels are given
/// as integers, since it is a texture that asks for floats.
pub fn exported_format(layout: &Layout, metadata: &[u32]) -> Result<TexelFormat, Unsuitable> {
    let words = &metadata[HEADER_WORDS..];
    let code = layout.gpu.fields.format.get(words);
    let Some(format) = TexelFormat::all().find(|format| format.image_code(layout.gpu) == code)
    else {
        return refuse(format!(
            "its format, {code:#x} to the hardware, does not have 1, 2 or 4 equal channels"
        ));
    };
    // These are the bits of DST_SEL that say where red, green and blue come from.
    const COLOURS: u32 = 0o777;
    if format.channels() == 4 && (DST_SEL.get(words) ^ format.selectors()) & COLOURS != 0 {
        return refuse(
            "its channels are not stored in the order RGBA; give it a sized format such as GL_RGBA8",
        );
    }
    let number = match format.number() {
        Number::Unorm | Number::Srgb => Number::Unsigned,
        Number::Snorm => Number::Signed,
        plain => plain,
    };
    Ok(format.read_as(number).unwrap_or(format))
}

impl Layout {
    /// The layout that `metadata` describes, for the GPU whose PCI device is `device_id`.
    pub fn exported(
        gpu: &'static ImageFormat,
        device_id: u32,
        metadata: &[u32],
    ) -> Result<Self, Unsuitable> {
        let Some(&[1..=u32::MAX, maker, ref words @ ..]) = metadata.first_chunk::<10>() else {
            return refuse(
                "the exporter has not said how the image is laid out; in Vulkan, give it memory of its own \
                 with VkMemoryDedicatedAllocateInfo",
            );
        };
        if maker != AMD_VENDOR_ID << 16 | device_id {
            return refuse(format!(
                "the image is laid out for the GPU {:04x}:{:04x}, and this one is {AMD_VENDOR_ID:04x}:{device_id:04x}",
                maker >> 16,
                maker & 0xffff
            ));
        }
        let fields = &gpu.fields;
        let is_compressed = COMPRESSION_EN.get(words) != 0;
        if is_compressed && !gpu.compression_is_transparent {
            return refuse(
                "the image is compressed (DCC or HTILE); in Vulkan, export it without a DRM format modifier, \
                 and for OpenGL set AMD_DEBUG=noexporteddcc",
            );
        }
        let code = fields.format.get(words);
        let Some(texel) = texel_bytes(code, gpu).filter(|bytes| bytes.is_power_of_two()) else {
            return refuse(format!(
                "the image's format, {code:#x} to the hardware, is not one of plain texels of 1, 2, 4, 8 or 16 bytes"
            ));
        };
        let depth = fields.depth.get(words) + 1;
        let (geometry, layers) = match TYPE.get(words) {
            TYPE_2D => (Geometry::Plane, 1),
            TYPE_2D_ARRAY => (Geometry::Planes, depth),
            // For a single cube, radeonsi leaves the last layer at 0.
            TYPE_CUBE => (Geometry::Planes, depth.max(CUBE_FACES)),
            _ => return refuse("only an image of two dimensions and one sample can be shared"),
        };
        let shape = ImageShape {
            geometry,
            size: [
                fields.width.get(words) + 1,
                fields.height.get(words) + 1,
                layers,
            ],
            levels: fields.max_mip.get(words) + 1,
        };

        let (mode, pitch) = (SW_MODE.get(words), fields.pitch.get(words));
        let always_has_pitch = gpu.level_order == LevelOrder::LargestFirst;
        let tiling = if mode != 0 {
            Tiling::Swizzled {
                mode,
                pitch: if always_has_pitch { pitch } else { 0 },
                compression: if is_compressed {
                    words[COMPRESSION_WORD]
                } else {
                    0
                },
            }
        } else {
            let is_stated =
                shape.levels == 1 && pitch >= shape.size[0] && (always_has_pitch || layers == 1);
            let bytes = u64::from(pitch + 1) * u64::from(texel);
            if is_stated && !bytes.is_multiple_of(gpu.row_alignment.min(ALIGNMENT)) {
                return refuse(format!(
                    "the image's rows are {bytes} bytes apart, which the hardware cannot follow"
                ));
            }
            Tiling::Linear(is_stated.then_some(bytes))
        };
        Self::new(gpu, shape, texel, tiling)
    }

    /// The same image as one of `geometry`. A plane can also be seen as one layer.
    pub fn seen_as(self, geometry: Geometry) -> Result<Self, Unsuitable> {
        let keeps_its_rows = match self.tiling {
            Tiling::Linear(Some(pitch)) => {
                Self::linear(self.gpu, self.shape, self.texel_bytes)?
                    .level(0)
                    .region
                    .pitch
                    == pitch
            }
            _ => true,
        };
        let is_alike = match geometry {
            _ if geometry == self.shape.geometry => true,
            Geometry::Plane => self.shape.size[2] == 1,
            Geometry::Planes => keeps_its_rows,
            _ => false,
        };
        if !is_alike {
            return refuse(format!(
                "the image has two dimensions and {} layers, and is described otherwise; give a depth of 0, \
                 or the layers with hipArrayLayered",
                self.shape.size[2]
            ));
        }
        Ok(Self {
            shape: ImageShape {
                geometry,
                ..self.shape
            },
            ..self
        })
    }
}
