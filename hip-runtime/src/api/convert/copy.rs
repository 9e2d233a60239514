//! From the arguments of a copy to a [`Transfer`], and back.

use hsa_backend::{Extent, Region};

use crate::api::prelude::*;
use crate::api::types::copy::{Copy3d, Operand, PitchedPointer, Size3};
use crate::api::types::properties::MAX_PITCH;
use crate::code;
use crate::image::{ARRAYS, TexelArray};
use crate::transfer::{Direction, Transfer};

#[inline]
pub fn linear(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Transfer> {
    Ok(Transfer::linear(
        to,
        from,
        bytes,
        Direction::from_code(kind)?,
    ))
}

pub fn copy_2d(
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result<Transfer> {
    let extent = Extent {
        width,
        height,
        depth: 1,
    };
    let direction = Direction::from_code(kind)?;
    Ok(Transfer {
        to: pitched_end(to, to_pitch, extent)?,
        from: pitched_end(from, from_pitch, extent)?,
        extent,
        direction,
    })
}

/// One end of a copy of two dimensions.
pub fn pitched_end(address: Address, pitch: u64, extent: Extent) -> Result<Region> {
    let Extent { width, height, .. } = extent;
    ensure!(
        address != 0 || extent.bytes() == 0,
        InvalidValue,
        "a pointer is null"
    );
    ensure!(
        pitch >= width,
        InvalidPitchValue,
        "the pitch, {pitch}, is less than the width, {width}"
    );
    ensure!(
        pitch <= MAX_PITCH || height <= 1 && pitch == width,
        InvalidValue,
        "the pitch, {pitch}, is over the limit of {MAX_PITCH}"
    );
    Ok(Region {
        address,
        pitch,
        slice: 0,
    })
}

pub fn copy_3d(hip: Call<'_>, copy: &Copy3d) -> Result<Transfer> {
    let unit = element_bytes(copy)?;
    let mut extent: Extent = copy.extent.into();
    extent.width = extent.width.saturating_mul(unit);
    let direction = Direction::from_code(copy.kind)?;
    let region = |operand: &Operand| match array_of(operand)? {
        Some(array) => {
            let Size3([x, y, z]) = operand.position;
            array.region([x.saturating_mul(unit), y, z], extent)
        }
        None => region_of(operand, extent),
    };
    let (to, from) = (region(&copy.to)?, region(&copy.from)?);
    for (operand, region) in [(&copy.to, to), (&copy.from, from)] {
        if operand.array == 0 && extent.bytes() != 0 {
            check_one_allocation(hip, operand, region, extent)?;
        }
    }
    Ok(Transfer {
        to,
        from,
        extent,
        direction,
    })
}

fn array_of(operand: &Operand) -> Result<Option<Arc<TexelArray>>> {
    if operand.array == 0 {
        return Ok(None);
    }
    ensure!(
        operand.pointer.ptr == 0,
        InvalidValue,
        "an end of the copy is both an array and a pointer"
    );
    let found = ARRAYS.get(Handle::from_bits(operand.array));
    Ok(Some(found.map_err(|error| {
        error.with_status(Status::InvalidValue)
    })?))
}

/// The unit of a copy's width, and of its x in an array: a texel if it has an array, or else a byte.
pub fn element_bytes(copy: &Copy3d) -> Result<u64> {
    let texel_of = |operand| Ok::<_, Error>(array_of(operand)?.map(|array| array.texel_bytes()));
    match (texel_of(&copy.to)?, texel_of(&copy.from)?) {
        (Some(to), Some(from)) if to != from => Err(error!(
            InvalidValue,
            "one array has texels of {from} bytes, and the other of {to}"
        )),
        (to, from) => Ok(to.or(from).unwrap_or(1)),
    }
}

/// The box of size `extent` at an operand's position.
fn region_of(operand: &Operand, extent: Extent) -> Result<Region> {
    let PitchedPointer {
        ptr,
        pitch,
        xsize,
        ysize,
    } = operand.pointer;
    let Size3([x, y, z]) = operand.position;
    ensure!(ptr != 0, InvalidValue, "a pointer is null");
    ensure!(
        pitch >= xsize,
        InvalidPitchValue,
        "the pitch, {pitch}, is less than the row's {xsize} bytes"
    );
    let is_one_whole_row = extent.is_linear() && y == 0 && z == 0 && pitch == extent.width;
    ensure!(
        pitch < MAX_PITCH || is_one_whole_row,
        InvalidValue,
        "the pitch, {pitch}, is not below the limit of {MAX_PITCH}"
    );
    let fits_in_row = x.checked_add(extent.width).is_some_and(|end| end <= pitch);
    ensure!(
        fits_in_row,
        InvalidValue,
        "the box is wider than the pitch, {pitch}"
    );
    let fits_in_slice = y.saturating_add(extent.height) <= ysize;
    let is_in_first_slice = extent.depth <= 1 && z == 0;
    ensure!(
        fits_in_slice || is_in_first_slice,
        InvalidValue,
        "the box is higher than a slice's {ysize} rows"
    );
    let slice = pitch.saturating_mul(ysize);
    let offset = x
        .saturating_add(y.saturating_mul(pitch))
        .saturating_add(z.saturating_mul(slice));
    Ok(Region {
        address: ptr.saturating_add(offset),
        pitch,
        slice,
    })
}

/// An operand's position must not lead out of the allocation that its pointer is in, into another.
fn check_one_allocation(
    hip: Call<'_>,
    operand: &Operand,
    region: Region,
    extent: Extent,
) -> Result {
    let start = operand.pointer.ptr;
    let offset = region.address - start;
    if offset != 0 {
        let span = region.span(extent).unwrap_or(u64::MAX);
        hip.runtime
            .memory
            .find_range(start, offset.saturating_add(span))?;
    }
    Ok(())
}

/// Describes a copy that was given in another form, for `hipGraphMemcpyNodeGetParams`.
pub fn describe(transfer: Transfer) -> Copy3d {
    let extent = transfer.extent;
    let operand = |region: Region| {
        let pitch = region.pitch.max(extent.width);
        let ysize = (region.slice / pitch.max(1)).max(extent.height);
        let pointer = PitchedPointer {
            ptr: region.address,
            pitch,
            xsize: extent.width,
            ysize,
        };
        Operand {
            pointer,
            ..Operand::default()
        }
    };
    Copy3d {
        from: operand(transfer.from),
        to: operand(transfer.to),
        extent: Size3([extent.width, extent.height, extent.depth]),
        kind: transfer.direction as u32,
    }
}

pub fn to_symbol(
    hip: Call<'_>,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result<Transfer> {
    let direction = symbol_direction(kind, Direction::DeviceToHost)?;
    Ok(Transfer::linear(
        inside_symbol(hip, symbol, bytes, offset)?,
        from,
        bytes,
        direction,
    ))
}

pub fn from_symbol(
    hip: Call<'_>,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result<Transfer> {
    let direction = symbol_direction(kind, Direction::HostToDevice)?;
    Ok(Transfer::linear(
        to,
        inside_symbol(hip, symbol, bytes, offset)?,
        bytes,
        direction,
    ))
}

/// The address of `bytes` bytes at `offset` of a variable.
fn inside_symbol(hip: Call<'_>, symbol: Address, bytes: u64, offset: u64) -> Result<Address> {
    let (address, size) = code::variable_of(hip.runtime.devices, hip.current(), symbol)?;
    ensure!(
        offset.checked_add(bytes).is_some_and(|end| end <= size),
        InvalidValue,
        "{bytes} bytes at offset {offset} run past the variable's {size}"
    );
    Ok(address + offset)
}

fn symbol_direction(kind: u32, forbidden: Direction) -> Result<Direction> {
    let direction = Direction::from_code(kind)?;
    ensure!(
        ![forbidden, Direction::HostToHost].contains(&direction),
        InvalidMemcpyDirection,
        "the symbol is on the device, so the copy cannot be {direction:?}"
    );
    Ok(direction)
}
