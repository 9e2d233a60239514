//! Copies to and from a swizzled image, whose texels only image instructions can find.
//!
//! Such an end of a copy still has an address and pitches, which name its texels as if they were in
//! order. So streams and graphs carry these copies like any other, and only here do they differ.

use coxa_core::memory::{Allocation, Kind};
use device_rocm::Access;
use hsa_backend::image::ImageDescriptor;
use hsa_backend::{Extent, Region, TexelCopy};

use super::copy_end::End;
use crate::error::{Result, ensure, error};
use crate::image;
use crate::stream::Stream;

#[inline]
pub fn image_in(end: &End) -> Option<&Allocation> {
    match end {
        End::Device(allocation) if allocation.kind == Kind::SwizzledImage => Some(allocation),
        _ => None,
    }
}

/// The copy, if one kernel can do it. That takes one end in plain memory that the stream's GPU can
/// reach.
pub fn plan(
    stream: &Stream,
    [to, from]: [(&End, Region); 2],
    extent: Extent,
) -> Result<Option<TexelCopy>> {
    let (allocation, named, (other, memory), into_image) = match (image_in(to.0), image_in(from.0))
    {
        (Some(allocation), None) => (allocation, to.1, from, true),
        (None, Some(allocation)) => (allocation, from.1, to, false),
        _ => return Ok(None),
    };
    let storage = image::swizzled_at(allocation.address)?;
    ensure!(
        storage.device.index() == stream.device_index(),
        InvalidDevice,
        "only device {} can copy this shared image, and the stream is of device {}",
        storage.device.index(),
        stream.device_index()
    );
    let (End::Device(other) | End::Pinned(other)) = other else {
        return Ok(None);
    };
    let access = if into_image {
        Access::Read
    } else {
        Access::Write
    };
    if !other.map_if_reachable(stream.gpu(), access)? {
        return Ok(None);
    }

    let layout = &storage.layout;
    let texel = u64::from(layout.texel_bytes);
    let size = [extent.width / texel, extent.height, extent.depth];
    let is_a_box = |&(level, origin): &(u32, [u32; 3])| {
        let level = layout.level(level);
        extent.width.is_multiple_of(texel)
            && (extent.height == 1 || named.pitch == level.region.pitch)
            && (extent.depth == 1 || named.slice == level.region.slice)
            && (0..3).all(|axis| u64::from(origin[axis]) + size[axis] <= level.size[axis].into())
    };
    let (level, origin) = layout
        .texel_named(named.address - storage.address)
        .filter(is_a_box)
        .ok_or_else(|| {
            error!(
                InvalidValue,
                "a shared image is copied in boxes of whole texels"
            )
        })?;
    Ok(Some(TexelCopy {
        image: ImageDescriptor::for_copies(layout, storage.address, level),
        texel_bytes: layout.texel_bytes,
        origin,
        size: size.map(|length| length as u32),
        memory,
        into_image,
    }))
}
