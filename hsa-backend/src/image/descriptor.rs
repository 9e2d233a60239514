//! What a kernel needs to reach an image.

use std::ops::Range;

use super::Unsuitable;
use super::format::{Number, TexelFormat};
use super::layout::{Geometry, ImageShape, Layout, Tiling};
use crate::abi::image::*;
use crate::target::generation::{ImageFormat, LevelOrder};

/// The most texels of an image that is a plain buffer. Their offsets then fit in 32 bits.
pub const MAX_BUFFER_TEXELS: u32 = 1 << 28;

/// The part of an image that a kernel sees, and how.
#[derive(Clone, Debug)]
pub struct View {
    /// It must have the image's size of texel.
    pub format: TexelFormat,
    /// The first of these is level 0 to the kernel.
    pub levels: Range<u32>,
    /// Likewise. It is `None` for all, and for an image without layers.
    pub layers: Option<Range<u32>>,
}

/// The hardware's descriptor, and the words after it that AMD's device library reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageDescriptor(pub [u32; 12]);

impl ImageDescriptor {
    fn blank(format: TexelFormat, width: u32) -> [u32; 12] {
        let mut words = [0; 12];
        DST_SEL.set(&mut words, format.selectors());
        words[CHANNEL_TYPE_WORD] = format.channel_type();
        words[CHANNEL_ORDER_WORD] = format.channel_order();
        words[WIDTH_WORD] = width;
        words
    }

    /// A row of texels that is read by index. Those past its end read as zero.
    pub fn of_buffer(
        gpu: &ImageFormat,
        address: u64,
        texels: u64,
        format: TexelFormat,
    ) -> Result<Self, Unsuitable> {
        if !(1..=MAX_BUFFER_TEXELS.into()).contains(&texels) {
            return Err(Unsuitable(format!(
                "linear memory can be read as 1 to {MAX_BUFFER_TEXELS} texels, not {texels}"
            )));
        }
        if format.number() == Number::Srgb {
            return Err(Unsuitable("linear memory cannot be read as sRGB".into()));
        }
        let mut words = Self::blank(format, texels as u32);
        BUFFER_ADDRESS.set(&mut words, address);
        BUFFER_STRIDE.set(&mut words, format.bytes());
        // With a stride, this counts records. ROCr gives bytes, and so reads past the end.
        BUFFER_NUM_RECORDS.set(&mut words, texels);
        BUFFER_FORMAT.set(&mut words, format.buffer_code(gpu));
        if let Some([_, resource_level]) = gpu.fields.resource_level {
            resource_level.set(&mut words, true);
        }
        Ok(Self(words))
    }

    /// A view of the image at `address`, which is a multiple of [`ALIGNMENT`](super::ALIGNMENT).
    pub fn of_image(layout: &Layout, address: u64, view: &View) -> Result<Self, Unsuitable> {
        let ImageShape {
            geometry,
            size,
            levels,
        } = layout.shape;
        if view.format.bytes() != layout.texel_bytes {
            return Err(Unsuitable(format!(
                "texels of {} bytes cannot be read as texels of {}",
                layout.texel_bytes,
                view.format.bytes()
            )));
        }
        let check = |what: &str, range: &Range<u32>, count: u32| {
            if range.is_empty() || range.end > count {
                let (first, last) = (range.start, range.end.wrapping_sub(1));
                return Err(Unsuitable(format!(
                    "the image has {count} {what}, and so not {first} to {last}"
                )));
            }
            Ok(())
        };
        check("levels", &view.levels, levels)?;
        if let Some(layers) = &view.layers {
            let is_layered = matches!(geometry, Geometry::Lines | Geometry::Planes);
            check("layers", layers, if is_layered { size[2] } else { 0 })?;
        }
        if view.levels.len() > 1 || geometry.has_slices() || layout.is_swizzled() {
            return Ok(Self::encode(layout, address, view));
        }
        // The device library takes the height from the descriptor, so one level is better described
        // as an image of its own.
        let level = layout.level(view.levels.start);
        let alone = Layout {
            shape: ImageShape {
                geometry,
                size: level.size,
                levels: 1,
            },
            tiling: Tiling::Linear(Some(level.region.pitch)),
            ..*layout
        };
        let view = View {
            levels: 0..1,
            ..view.clone()
        };
        Ok(Self::encode(&alone, address + level.region.address, &view))
    }

    /// One level of an image of two dimensions, as layers of unchanged bits, for the copy kernel.
    pub fn for_copies(layout: &Layout, address: u64, level: u32) -> Self {
        let layered = Layout {
            shape: ImageShape {
                geometry: Geometry::Planes,
                ..layout.shape
            },
            ..*layout
        };
        let view = View {
            format: TexelFormat::raw(layout.texel_bytes),
            levels: level..level + 1,
            layers: None,
        };
        Self::encode(&layered, address, &view)
    }

    fn encode(layout: &Layout, address: u64, view: &View) -> Self {
        let (fields, shape) = (&layout.gpu.fields, layout.shape);
        let mut all = Self::blank(view.format, layout.level(view.levels.start).size[0]);
        let words = &mut all[..8];
        BASE_ADDRESS.set(words, address >> 8);
        TYPE.set(words, type_of(shape.geometry));
        fields.format.set(words, view.format.image_code(layout.gpu));
        fields.width.set(words, shape.size[0] - 1);
        fields.height.set(words, shape.size[1] - 1);
        fields.base_level.set(words, view.levels.start);
        fields.last_level.set(words, view.levels.end - 1);
        fields.max_mip.set(words, shape.levels - 1);
        if let Some([resource_level, _]) = fields.resource_level {
            resource_level.set(words, true);
        }
        if shape.geometry.has_slices() {
            let slices = view.layers.clone().unwrap_or(0..shape.size[2]);
            fields.base_array.set(words, slices.start);
            fields.depth.set(words, slices.end - 1);
        }
        match layout.tiling {
            Tiling::Linear(_) => fields.pitch.set(words, linear_pitch(layout)),
            Tiling::Swizzled {
                mode,
                pitch,
                compression,
            } => {
                SW_MODE.set(words, mode);
                fields.pitch.set(words, pitch);
                words[COMPRESSION_WORD] = compression;
            }
        }
        Self(all)
    }
}

fn type_of(geometry: Geometry) -> u32 {
    match geometry {
        Geometry::Line => TYPE_1D,
        Geometry::Plane => TYPE_2D,
        Geometry::Volume => TYPE_3D,
        Geometry::Lines => TYPE_1D_ARRAY,
        Geometry::Planes => TYPE_2D_ARRAY,
    }
}

/// The value of PITCH, which is 0 where the hardware takes none.
fn linear_pitch(layout: &Layout) -> u64 {
    let row = layout.level(0).region.pitch;
    let has_levels = layout.shape.levels > 1;
    match layout.gpu.level_order {
        // This is addrlib's `epitchIsHeight`: the rows of all the levels.
        LevelOrder::LargestFirst if has_levels => layout.slice_pitch() / row - 1,
        LevelOrder::SmallestFirst if has_levels || layout.shape.geometry.has_slices() => 0,
        _ => row / u64::from(layout.texel_bytes) - 1,
    }
}
