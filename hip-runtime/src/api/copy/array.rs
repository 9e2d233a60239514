//! Copies to, from and between arrays, in rows of bytes. `hipMemcpy3D` and its kin take arrays too.

use hsa_backend::{Extent, Region};

use crate::api::convert::copy::pitched_end;
use crate::api::prelude::*;
use crate::image::{ARRAYS, TexelArray};
use crate::transfer::{Direction, Transfer};

/// One end of a copy.
#[derive(Clone, Copy)]
enum End {
    /// With a byte of a row, and a row.
    Array(Handle<TexelArray>, u64, u64),
    /// With a pitch.
    Memory(Address, u64),
}

fn transfer(to: End, from: End, width: u64, height: u64, kind: u32) -> Result<Transfer> {
    let extent = Extent {
        width,
        height,
        depth: 1,
    };
    let direction = Direction::from_code(kind)?;
    let region = |end| -> Result<Region> {
        match end {
            End::Array(array, x, y) => ARRAYS.get(array)?.region([x, y, 0], extent),
            End::Memory(address, pitch) => {
                ensure!(pitch != 0, InvalidPitchValue, "the pitch is 0");
                pitched_end(address, pitch, extent)
            }
        }
    };
    Ok(Transfer {
        to: region(to)?,
        from: region(from)?,
        extent,
        direction,
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy2DToArray_spt)]
unsafe fn hipMemcpy2DToArray(
    hip: Call,
    to: Handle<TexelArray>,
    x: u64,
    y: u64,
    from: Address,
    pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result {
    let copy = transfer(
        End::Array(to, x, y),
        End::Memory(from, pitch),
        width,
        height,
        kind,
    )?;
    hip.copy(copy, When::Now)
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipMemcpy2DToArrayAsync_spt)]
unsafe fn hipMemcpy2DToArrayAsync(
    hip: Call,
    to: Handle<TexelArray>,
    x: u64,
    y: u64,
    from: Address,
    pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    let copy = transfer(
        End::Array(to, x, y),
        End::Memory(from, pitch),
        width,
        height,
        kind,
    )?;
    hip.copy(copy, When::In(stream))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy2DFromArray_spt)]
unsafe fn hipMemcpy2DFromArray(
    hip: Call,
    to: Address,
    pitch: u64,
    from: Handle<TexelArray>,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result {
    let copy = transfer(
        End::Memory(to, pitch),
        End::Array(from, x, y),
        width,
        height,
        kind,
    )?;
    hip.copy(copy, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpy2DFromArrayAsync_spt)]
unsafe fn hipMemcpy2DFromArrayAsync(
    hip: Call,
    to: Address,
    pitch: u64,
    from: Handle<TexelArray>,
    x: u64,
    y: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    let copy = transfer(
        End::Memory(to, pitch),
        End::Array(from, x, y),
        width,
        height,
        kind,
    )?;
    hip.copy(copy, When::In(stream))
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipMemcpy2DArrayToArray(
    hip: Call,
    to: Handle<TexelArray>,
    to_x: u64,
    to_y: u64,
    from: Handle<TexelArray>,
    from_x: u64,
    from_y: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result {
    let copy = transfer(
        End::Array(to, to_x, to_y),
        End::Array(from, from_x, from_y),
        width,
        height,
        kind,
    )?;
    hip.copy(copy, When::Now)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyToArray(
    hip: Call,
    to: Handle<TexelArray>,
    x: u64,
    y: u64,
    from: Address,
    bytes: u64,
    kind: u32,
) -> Result {
    let mut copies = wrapped(to, [x, y], from, bytes, kind)?.into_iter();
    copies.try_for_each(|copy| hip.copy(copy, When::Now))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpyFromArray_spt)]
unsafe fn hipMemcpyFromArray(
    hip: Call,
    to: Address,
    from: Handle<TexelArray>,
    x: u64,
    y: u64,
    bytes: u64,
    kind: u32,
) -> Result {
    let mut copies = wrapped(from, [x, y], to, bytes, kind)?.into_iter();
    copies.try_for_each(|copy| {
        hip.copy(
            Transfer {
                to: copy.from,
                from: copy.to,
                ..copy
            },
            When::Now,
        )
    })
}

/// The copies into an array of bytes that run on from row to row: the rest of the first row, whole
/// rows, and the start of the last.
fn wrapped(
    array: Handle<TexelArray>,
    [mut x, mut y]: [u64; 2],
    memory: Address,
    bytes: u64,
    kind: u32,
) -> Result<Vec<Transfer>> {
    let found = ARRAYS.get(array).map_err(as_invalid_value)?;
    let row = found.extent()[0] * found.texel_bytes();
    ensure!(
        x < row,
        InvalidValue,
        "the offset, {x}, is past the row's {row} bytes"
    );
    let (mut copies, mut done) = (Vec::new(), 0);
    while done < bytes {
        let width = (row - x).min(bytes - done);
        let height = if width == row {
            (bytes - done) / row
        } else {
            1
        };
        let from = End::Memory(memory.saturating_add(done), width);
        copies.push(transfer(
            End::Array(array, x, y),
            from,
            width,
            height,
            kind,
        )?);
        (x, y, done) = (0, y + height, done + width * height);
    }
    Ok(copies)
}

/// A copy in the first row, as the driver-style calls for one dimension make.
fn row(to: End, from: End, bytes: u64) -> Result<Transfer> {
    transfer(to, from, bytes, 1, Direction::Default as u32).map_err(as_invalid_value)
}

fn to_row(to: Handle<TexelArray>, offset: u64, from: Address, bytes: u64) -> Result<Transfer> {
    row(
        End::Array(to, offset, 0),
        End::Memory(from, bytes.max(1)),
        bytes,
    )
}

fn from_row(to: Address, from: Handle<TexelArray>, offset: u64, bytes: u64) -> Result<Transfer> {
    row(
        End::Memory(to, bytes.max(1)),
        End::Array(from, offset, 0),
        bytes,
    )
}

fn as_invalid_value(error: Error) -> Error {
    error.with_status(Status::InvalidValue)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyDtoA)]
unsafe fn hipMemcpyHtoA(
    hip: Call,
    to: Handle<TexelArray>,
    offset: u64,
    from: Address,
    bytes: u64,
) -> Result {
    hip.copy(to_row(to, offset, from, bytes)?, When::Now)
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipMemcpyHtoAAsync(
    hip: Call,
    to: Handle<TexelArray>,
    offset: u64,
    from: Address,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(to_row(to, offset, from, bytes)?, When::In(stream))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyAtoD)]
unsafe fn hipMemcpyAtoH(
    hip: Call,
    to: Address,
    from: Handle<TexelArray>,
    offset: u64,
    bytes: u64,
) -> Result {
    hip.copy(from_row(to, from, offset, bytes)?, When::Now)
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipMemcpyAtoHAsync(
    hip: Call,
    to: Address,
    from: Handle<TexelArray>,
    offset: u64,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(from_row(to, from, offset, bytes)?, When::In(stream))
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipMemcpyAtoA(
    hip: Call,
    to: Handle<TexelArray>,
    to_offset: u64,
    from: Handle<TexelArray>,
    from_offset: u64,
    bytes: u64,
) -> Result {
    let copy = row(
        End::Array(to, to_offset, 0),
        End::Array(from, from_offset, 0),
        bytes,
    )?;
    hip.copy(copy, When::Now)
}
