//! From HSA's description of an image to where its texels lie.

use hsa_backend::Region;
use hsa_backend::generation::ImageFormat;
use hsa_backend::image::{
    Geometry, ImageDescriptor, ImageShape, Layout, MAX_BUFFER_TEXELS, Number, TexelFormat,
    Unsuitable, View,
};

use crate::agent::Agents;
use crate::error::{Error, Result, ensure, error};

/// `hsa_ext_image_geometry_t`.
mod geometry {
    pub const LINE: u32 = 0;
    pub const PLANE: u32 = 1;
    pub const VOLUME: u32 = 2;
    pub const LINES: u32 = 3;
    pub const PLANES: u32 = 4;
    pub const BUFFER: u32 = 5;
    pub const DEPTH_PLANES: u32 = 7;
}

/// `hsa_ext_image_descriptor_t`.
#[repr(C)]
pub struct ImageDescription {
    geometry: u32,
    width: u64,
    height: u64,
    depth: u64,
    layers: u64,
    /// The channels' type and order.
    format: [u32; 2],
}

pub fn texture_unit(agents: &Agents, agent: u64) -> Result<&'static ImageFormat> {
    let model = &agents.device(agents.gpu_index(agent)?).model;
    let images = model.generation.images.as_ref();
    images.ok_or_else(|| error!(INVALID_AGENT, "{} has no texture unit", model.target))
}

/// The format, if images of this geometry can have it.
pub fn format_of(geometry: u32, [channel_type, order]: [u32; 2]) -> Result<Option<TexelFormat>> {
    ensure!(
        geometry <= geometry::DEPTH_PLANES,
        INVALID_ARGUMENT,
        "{geometry} is no geometry"
    );
    let format = TexelFormat::with_codes(channel_type, order);
    Ok(format.filter(|format| match geometry {
        geometry::BUFFER => format.number() != Number::Srgb,
        _ => geometry < geometry::BUFFER,
    }))
}

pub struct Arrangement {
    gpu: &'static ImageFormat,
    /// `None` for a buffer.
    layout: Option<Layout>,
    pub(super) format: TexelFormat,
    /// In HSA's coordinates, where the layers of a line count along y.
    pub(super) size: [u32; 3],
    /// Likewise, from the image's start.
    pub(super) region: Region,
}

impl Arrangement {
    /// `pitches` are the bytes between rows and between slices, if the application chooses them.
    pub fn new(
        gpu: &'static ImageFormat,
        description: &ImageDescription,
        pitches: Option<[u64; 2]>,
    ) -> Result<Self> {
        let &ImageDescription {
            geometry,
            width,
            height,
            depth,
            layers,
            format: codes,
        } = description;
        let format = format_of(geometry, codes)?.ok_or_else(|| {
            error!(
                IMAGE_FORMAT_UNSUPPORTED,
                "geometry {geometry} cannot have the channel type and order {codes:?}"
            )
        })?;
        let (geometry, size) = match geometry {
            geometry::LINE => (Geometry::Line, [width, 1, 1]),
            geometry::PLANE => (Geometry::Plane, [width, height, 1]),
            geometry::VOLUME => (Geometry::Volume, [width, height, depth]),
            geometry::LINES => (Geometry::Lines, [width, 1, layers]),
            geometry::PLANES => (Geometry::Planes, [width, height, layers]),
            _ => return Self::of_buffer(gpu, format, width),
        };
        let mut size = size.map(|texels| texels.try_into().unwrap_or(u32::MAX));
        let shape = ImageShape {
            geometry,
            size,
            levels: 1,
        };
        let mut layout = Layout::linear(gpu, shape, format.bytes()).map_err(bad_size)?;
        if let Some(pitches) = pitches {
            layout = with_pitches(gpu, layout, pitches)?;
        }
        let mut region = layout.level(0).region;
        if geometry == Geometry::Lines {
            size.swap(1, 2);
            region.pitch = region.slice;
            region.slice = layout.bytes();
        }
        Ok(Self {
            gpu,
            layout: Some(layout),
            format,
            size,
            region,
        })
    }

    fn of_buffer(gpu: &'static ImageFormat, format: TexelFormat, width: u64) -> Result<Self> {
        ensure!(
            (1..=MAX_BUFFER_TEXELS.into()).contains(&width),
            IMAGE_SIZE_UNSUPPORTED,
            "a buffer has 1 to {MAX_BUFFER_TEXELS} texels, not {width}"
        );
        let bytes = width * u64::from(format.bytes());
        Ok(Self {
            gpu,
            layout: None,
            format,
            size: [width as u32, 1, 1],
            region: Region {
                address: 0,
                pitch: bytes,
                slice: bytes,
            },
        })
    }

    pub fn bytes(&self) -> u64 {
        self.region.slice * u64::from(self.size[2])
    }

    pub(super) fn descriptor(&self, address: u64) -> Result<ImageDescriptor> {
        let view = View {
            format: self.format,
            levels: 0..1,
            layers: None,
        };
        match &self.layout {
            Some(layout) => ImageDescriptor::of_image(layout, address, &view),
            None => ImageDescriptor::of_buffer(self.gpu, address, self.size[0].into(), self.format),
        }
        .map_err(bad_size)
    }
}

fn bad_size(cause: Unsuitable) -> Error {
    error!(IMAGE_SIZE_UNSUPPORTED, "{cause}")
}

/// A pitch of 0 means no padding. Only a plane's descriptor can state a pitch, so any other image
/// must ask for those that the texture unit assumes.
fn with_pitches(
    gpu: &'static ImageFormat,
    natural: Layout,
    [row, slice]: [u64; 2],
) -> Result<Layout> {
    let [width, height, slices] = natural.shape.size;
    let or_else = |given: u64, tight: u64| if given == 0 { tight } else { given };
    let row = or_else(row, u64::from(width) * u64::from(natural.texel_bytes));
    let slice = or_else(slice, row.saturating_mul(height.into()));
    let assumed = natural.level(0).region;
    if (height == 1 || row == assumed.pitch) && (slices == 1 || slice == assumed.slice) {
        return Ok(natural);
    }
    ensure!(
        natural.shape.geometry == Geometry::Plane,
        IMAGE_PITCH_UNSUPPORTED,
        "the pitches are {row} and {slice}, and this image's can only be {} and {}",
        assumed.pitch,
        assumed.slice
    );
    Layout::pitched(gpu, [width, height], natural.texel_bytes, row)
        .map_err(|cause| error!(IMAGE_PITCH_UNSUPPORTED, "{cause}"))
}
