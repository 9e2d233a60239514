//! From the arguments of a memset to a [`Fill`], and back.

use hsa_backend::{Extent, Region};

use crate::api::prelude::*;
use crate::api::types::copy::{FillParameters, PitchedPointer, Size3};
use crate::transfer::Fill;

/// `width` counts elements.
pub fn pitched(
    to: Address,
    pitch: u64,
    value: u64,
    element_size: u32,
    width: u64,
    height: u64,
) -> Result<Fill> {
    let extent = Extent {
        width: width.saturating_mul(element_size.into()),
        height,
        depth: 1,
    };
    ensure!(
        extent.width <= pitch || extent.bytes() == 0,
        InvalidValue,
        "a row has {} bytes, and the pitch is {pitch}",
        extent.width
    );
    Ok(Fill {
        to: Region {
            address: to,
            pitch,
            slice: 0,
        },
        extent,
        value,
        element_size,
    })
}

pub fn fill_3d(
    pointer: PitchedPointer,
    value: u32,
    Size3([width, height, depth]): Size3,
) -> Result<Fill> {
    let rows = if depth == 0 { 0 } else { height };
    let mut fill = pitched(pointer.ptr, pointer.pitch, value.into(), 1, width, rows)?;
    ensure!(
        height <= pointer.ysize || depth <= 1 || width == 0,
        InvalidValue,
        "the box is higher than a slice's {} rows",
        pointer.ysize
    );
    fill.to.slice = pointer.pitch.saturating_mul(pointer.ysize);
    fill.extent.depth = depth;
    Ok(fill)
}

/// The fill of a graph's node.
pub fn of_node(given: &FillParameters) -> Result<Fill> {
    let &FillParameters {
        to,
        element_size,
        height,
        pitch,
        value,
        width,
    } = given;
    ensure!(
        matches!(element_size, 1 | 2 | 4),
        InvalidValue,
        "the element size must be 1, 2 or 4"
    );
    ensure!(
        width != 0 && height != 0,
        InvalidValue,
        "a node cannot fill 0 bytes"
    );
    // One row may have any pitch, but the application must get it back as it gave it.
    let checked_pitch = if height == 1 { u64::MAX } else { pitch };
    let mut fill = pitched(to, checked_pitch, value.into(), element_size, width, height)?;
    fill.to.pitch = pitch;
    Ok(fill)
}

/// Describes a fill for `hipGraphMemsetNodeGetParams`.
pub fn describe(
    Fill {
        to,
        extent,
        value,
        element_size,
    }: Fill,
) -> FillParameters {
    FillParameters {
        to: to.address,
        element_size,
        height: extent.height * extent.depth,
        pitch: to.pitch,
        value: value as c_uint,
        width: extent.width / u64::from(element_size),
    }
}
