//! The images extension. Every image is linear, whichever layout and access are asked for.

use hsa_backend::Region;
use hsa_backend::image::{
    ALIGNMENT, AddressMode, Border, Filter, MAX_BUFFER_TEXELS, MAX_SIDE, MAX_SLICES, Number,
    Sampler,
};

use super::prelude::*;
use crate::image::{Arrangement, IMAGES, Image, SAMPLERS, format_of, texture_unit};

/// The extension's agent attributes.
mod attribute {
    pub const LINE_SIZE: u32 = 0x3000;
    pub const LINES_SIZE: u32 = 0x3001;
    pub const BUFFER_SIZE: u32 = 0x3002;
    pub const PLANE_SIZE: u32 = 0x3003;
    pub const PLANES_SIZE: u32 = 0x3004;
    pub const DEPTH_PLANE_SIZE: u32 = 0x3005;
    pub const DEPTH_PLANES_SIZE: u32 = 0x3006;
    pub const VOLUME_SIZE: u32 = 0x3007;
    pub const LAYERS: u32 = 0x3008;
    pub const READ_HANDLES: u32 = 0x3009;
    pub const WRITE_HANDLES: u32 = 0x300A;
    pub const SAMPLER_HANDLES: u32 = 0x300B;
    pub const ROW_PITCH_ALIGNMENT: u32 = 0x300C;
}
pub const FIRST_ATTRIBUTE: u32 = attribute::LINE_SIZE;
pub const LAST_ATTRIBUTE: u32 = attribute::ROW_PITCH_ALIGNMENT;

/// `hsa_ext_image_capability_t`.
const READ_ONLY: u32 = 1;
const WRITE_ONLY: u32 = 2;
const READ_WRITE: u32 = 4;
const ACCESS_INVARIANT_LAYOUT: u32 = 0x10;
/// `HSA_EXT_IMAGE_DATA_LAYOUT_LINEAR`.
const LINEAR: u32 = 1;

/// How many of the table's functions version 1.0 has.
pub const FUNCTIONS_OF_1_0: usize = 10;

/// An agent with no texture unit has zeroes.
pub fn hsa_amd_image_get_info_max_dim(
    hsa: Hsa,
    agent: u64,
    attribute: u32,
    value: Value,
) -> Result {
    use attribute::*;
    hsa.agents.get(agent)?;
    let limits: &[u32] = match attribute {
        LINE_SIZE | LINES_SIZE => &[MAX_SIDE],
        BUFFER_SIZE => &[MAX_BUFFER_TEXELS],
        PLANE_SIZE | PLANES_SIZE => &[MAX_SIDE; 2],
        DEPTH_PLANE_SIZE | DEPTH_PLANES_SIZE => &[0; 2],
        VOLUME_SIZE => &[MAX_SIDE, MAX_SIDE, MAX_SLICES],
        LAYERS => &[MAX_SLICES],
        // Nothing limits the handles. These are the numbers that AMD's runtime gives.
        READ_HANDLES => &[128],
        WRITE_HANDLES => &[64],
        SAMPLER_HANDLES => &[16],
        ROW_PITCH_ALIGNMENT => &[ALIGNMENT as u32],
        _ => return Err(unknown_attribute(attribute, "images")),
    };
    let has_images = texture_unit(hsa.agents, agent).is_ok();
    let limits = limits
        .iter()
        .map(|&limit| if has_images { limit } else { 0 });
    value.set_bytes(&limits.flat_map(u32::to_le_bytes).collect::<Vec<_>>())
}

pub fn hsa_ext_image_get_capability(
    hsa: Hsa,
    agent: u64,
    geometry: u32,
    format: Option<&[u32; 2]>,
    capabilities: Out<u32>,
) -> Result {
    hsa.agents.get(agent)?;
    let format = format_of(geometry, *required(format, "the format")?)?;
    let has_images = texture_unit(hsa.agents, agent).is_ok();
    capabilities.set(match format.filter(|_| has_images) {
        None => 0,
        Some(format) if format.number() == Number::Srgb => READ_ONLY,
        Some(_) => READ_ONLY | WRITE_ONLY | READ_WRITE | ACCESS_INVARIANT_LAYOUT,
    })
}

pub fn hsa_ext_image_get_capability_with_layout(
    hsa: Hsa,
    agent: u64,
    geometry: u32,
    format: Option<&[u32; 2]>,
    layout: u32,
    capabilities: Out<u32>,
) -> Result {
    check_linear(layout)?;
    hsa_ext_image_get_capability(hsa, agent, geometry, format, capabilities)
}

fn check_linear(layout: u32) -> Result {
    ensure!(
        layout == LINEAR,
        INVALID_ARGUMENT,
        "the layout {layout} is not the linear one"
    );
    Ok(())
}

fn arrange(
    hsa: Hsa,
    agent: u64,
    description: Option<&ImageDescription>,
    access: u32,
    pitches: Option<[u64; 2]>,
) -> Result<Arrangement> {
    let gpu = texture_unit(hsa.agents, agent)?;
    ensure!(
        (1..=3).contains(&access),
        INVALID_ARGUMENT,
        "{access} is no access permission"
    );
    Arrangement::new(gpu, required(description, "the descriptor")?, pitches)
}

pub fn hsa_ext_image_data_get_info(
    hsa: Hsa,
    agent: u64,
    description: Option<&ImageDescription>,
    access: u32,
    size_and_alignment: Out<[u64; 2]>,
) -> Result {
    size_and_alignment.set([
        arrange(hsa, agent, description, access, None)?.bytes(),
        ALIGNMENT,
    ])
}

pub fn hsa_ext_image_data_get_info_with_layout(
    hsa: Hsa,
    agent: u64,
    description: Option<&ImageDescription>,
    access: u32,
    layout: u32,
    row_pitch: u64,
    slice_pitch: u64,
    size_and_alignment: Out<[u64; 2]>,
) -> Result {
    check_linear(layout)?;
    let arrangement = arrange(
        hsa,
        agent,
        description,
        access,
        Some([row_pitch, slice_pitch]),
    )?;
    size_and_alignment.set([arrangement.bytes(), ALIGNMENT])
}

pub fn hsa_ext_image_create(
    hsa: Hsa,
    agent: u64,
    description: Option<&ImageDescription>,
    data: u64,
    access: u32,
    image: Out<u64>,
) -> Result {
    let arrangement = arrange(hsa, agent, description, access, None)?;
    image.fill(|| Image::create(hsa.core()?, arrangement, data))
}

pub fn hsa_ext_image_create_with_layout(
    hsa: Hsa,
    agent: u64,
    description: Option<&ImageDescription>,
    data: u64,
    access: u32,
    layout: u32,
    row_pitch: u64,
    slice_pitch: u64,
    image: Out<u64>,
) -> Result {
    check_linear(layout)?;
    let arrangement = arrange(
        hsa,
        agent,
        description,
        access,
        Some([row_pitch, slice_pitch]),
    )?;
    image.fill(|| Image::create(hsa.core()?, arrangement, data))
}

pub fn hsa_ext_image_destroy(hsa: Hsa, agent: u64, image: u64) -> Result {
    hsa.agents.gpu_index(agent)?;
    IMAGES.destroy(hsa.core()?, image)
}

fn memory_at(address: u64, pitch: u64, slice: u64) -> Result<Region> {
    ensure!(address != 0, INVALID_ARGUMENT, "the memory is null");
    Ok(Region {
        address,
        pitch,
        slice,
    })
}

pub unsafe fn hsa_ext_image_import(
    hsa: Hsa,
    agent: u64,
    from: u64,
    row_pitch: u64,
    slice_pitch: u64,
    image: u64,
    part: Option<&[Dim3; 2]>,
) -> Result {
    hsa.agents.gpu_index(agent)?;
    let (from, part) = (
        memory_at(from, row_pitch, slice_pitch)?,
        *required(part, "the region")?,
    );
    // SAFETY: the memory at both ends is the application's.
    unsafe { IMAGES.get(image)?.import(hsa.core()?, from, part) }
}

pub unsafe fn hsa_ext_image_export(
    hsa: Hsa,
    agent: u64,
    image: u64,
    to: u64,
    row_pitch: u64,
    slice_pitch: u64,
    part: Option<&[Dim3; 2]>,
) -> Result {
    hsa.agents.gpu_index(agent)?;
    let (to, part) = (
        memory_at(to, row_pitch, slice_pitch)?,
        *required(part, "the region")?,
    );
    // SAFETY: the memory at both ends is the application's.
    unsafe { IMAGES.get(image)?.export(hsa.core()?, to, part) }
}

pub unsafe fn hsa_ext_image_copy(
    hsa: Hsa,
    agent: u64,
    from: u64,
    from_offset: Option<&Dim3>,
    to: u64,
    to_offset: Option<&Dim3>,
    range: Option<&Dim3>,
) -> Result {
    hsa.agents.gpu_index(agent)?;
    let (from, to) = (IMAGES.get(from)?, IMAGES.get(to)?);
    let part = [
        *required(from_offset, "the source's offset")?,
        *required(range, "the range")?,
    ];
    let to_offset = *required(to_offset, "the destination's offset")?;
    // SAFETY: the data of both images is the application's.
    unsafe { to.copy_from(hsa.core()?, to_offset, &from, part) }
}

pub unsafe fn hsa_ext_image_clear(
    hsa: Hsa,
    agent: u64,
    image: u64,
    colour: Option<&[u32; 4]>,
    part: Option<&[Dim3; 2]>,
) -> Result {
    hsa.agents.gpu_index(agent)?;
    let (colour, part) = (
        *required(colour, "the value")?,
        *required(part, "the region")?,
    );
    // SAFETY: the image's data is the application's.
    unsafe { IMAGES.get(image)?.clear(hsa.core()?, colour, part) }
}

pub fn hsa_ext_sampler_create(
    hsa: Hsa,
    agent: u64,
    description: Option<&[u32; 3]>,
    sampler: Out<u64>,
) -> Result {
    let &[coordinates, filter, mode] = required(description, "the descriptor")?;
    hsa_ext_sampler_create_v2(
        hsa,
        agent,
        Some(&[coordinates, filter, mode, mode, mode]),
        sampler,
    )
}

/// The description has the coordinate mode, the filter, and an addressing mode for each axis.
pub fn hsa_ext_sampler_create_v2(
    hsa: Hsa,
    agent: u64,
    description: Option<&[u32; 5]>,
    sampler: Out<u64>,
) -> Result {
    let gpu = texture_unit(hsa.agents, agent)?;
    let &[coordinates, filter, x, y, z] = required(description, "the descriptor")?;
    ensure!(
        coordinates <= 1 && filter <= 1,
        INVALID_ARGUMENT,
        "{coordinates} is no coordinate mode, or {filter} is no filter"
    );
    let normalized = coordinates == 1;
    let address_mode = |code| match code {
        // With 0, what lies outside is undefined.
        0 | 1 => Ok(AddressMode::Clamp),
        2 => Ok(AddressMode::Border),
        3 | 4 if !normalized => Err(error!(
            SAMPLER_DESCRIPTOR_UNSUPPORTED,
            "an image repeats only in normalised coordinates"
        )),
        3 => Ok(AddressMode::Wrap),
        4 => Ok(AddressMode::Mirror),
        _ => Err(error!(INVALID_ARGUMENT, "{code} is no addressing mode")),
    };
    let made = Sampler {
        address_modes: [address_mode(x)?, address_mode(y)?, address_mode(z)?],
        filter: if filter == 1 {
            Filter::Linear
        } else {
            Filter::Point
        },
        normalized,
        border: Border::TransparentBlack,
        mipmapping: None,
    };
    sampler.fill(|| SAMPLERS.add(hsa.core()?, made, &made.descriptor(gpu)))
}

pub fn hsa_ext_sampler_destroy(hsa: Hsa, agent: u64, sampler: u64) -> Result {
    hsa.agents.gpu_index(agent)?;
    SAMPLERS.destroy(hsa.core()?, sampler)
}
