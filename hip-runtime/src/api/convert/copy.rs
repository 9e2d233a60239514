//! From the arguments of a copy to a [`Transfer`], and back.

use hsa_backend::{Extent, Region};

use crate::api::prelude::*;
use crate::api::types::copy::{Copy3d, Operand, PitchedPointer, Size3};
use crate::api::types::properties::MAX_PITCH;
use crate::code;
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
    let region = |address: Address, pitch: u64| {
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
    };
    Ok(Transfer {
        to: region(to, to_pitch)?,
        from: region(from, from_pitch)?,
        extent,
        direction,
    })
}

pub fn copy_3d(hip: Call<'_>, copy: &Copy3d) -> Result<Transfer> {
    let extent: Extent = copy.extent.into();
    let direction = Direction::from_code(copy.kind)?;
    let to = region_of(&copy.to, extent)?;
    let from = region_of(&copy.from, extent)?;
    if extent.bytes() != 0 {
        check_one_allocation(hip, &copy.to, to, extent)?;
        check_one_allocation(hip, &copy.from, from, extent)?;
    }
    Ok(Transfer {
        to,
        from,
        extent,
        direction,
    })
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
    if ptr == 0 {
        let remark = if operand.array != 0 {
            ", and arrays are not supported"
        } else {
            ""
        };
        return Err(error!(InvalidValue, "a pointer is null{remark}"));
    }
    ensure!(
        operand.array == 0,
        InvalidValue,
        "an end of the copy is both an array and a pointer"
    );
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
