//! Copies of two and three dimensions.

use hsa_backend::{Extent, Region};

use super::c_types::{PitchedPointer, Size3};
use super::copy::When;
use super::prelude::*;
use super::properties::MAX_PITCH;
use crate::memory::{Direction, Transfer};

/// One end of a copy: an array, which is not supported, or a place in pitched memory.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub(super) array: Address,
    pub(super) position: Size3,
    pub(super) pointer: PitchedPointer,
}

/// `hipMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    pub(super) from: Operand,
    pub(super) to: Operand,
    pub(super) extent: Size3,
    pub(super) kind: u32,
}

impl Operand {
    fn region(&self, extent: Extent) -> Result<Region> {
        let (PitchedPointer { ptr, pitch, xsize, ysize }, [x, y, z]) = (self.pointer, self.position.0);
        ensure!(
            ptr != 0,
            InvalidValue,
            "a pointer is null{}",
            if self.array != 0 { ", and arrays are not supported" } else { "" }
        );
        ensure!(self.array == 0, InvalidValue, "an end of the copy is both an array and a pointer");
        ensure!(
            pitch >= xsize,
            InvalidPitchValue,
            "the pitch, {pitch}, is less than the row's {xsize} bytes"
        );
        let is_one_row = extent.is_linear() && (y, z) == (0, 0);
        ensure!(
            pitch < MAX_PITCH || is_one_row && pitch == extent.width,
            InvalidValue,
            "the pitch, {pitch}, is not below the limit of {MAX_PITCH}"
        );
        ensure!(
            x.checked_add(extent.width).is_some_and(|end| end <= pitch),
            InvalidValue,
            "the box is wider than the pitch, {pitch}"
        );
        let rows = y.saturating_add(extent.height);
        ensure!(
            rows <= ysize || extent.depth <= 1 && z == 0,
            InvalidValue,
            "the box is higher than a slice's {ysize} rows"
        );
        let slice = pitch.saturating_mul(ysize);
        let offset = x.saturating_add(y.saturating_mul(pitch)).saturating_add(z.saturating_mul(slice));
        Ok(Region { address: ptr.saturating_add(offset), pitch, slice })
    }

    fn of(region: Region, extent: Extent) -> Self {
        let pitch = region.pitch.max(extent.width);
        let ysize = (region.slice / pitch.max(1)).max(extent.height);
        Self {
            pointer: PitchedPointer { ptr: region.address, pitch, xsize: extent.width, ysize },
            ..Self::default()
        }
    }

    /// An offset must not lead out of the allocation that the pointer is in, into another.
    fn check_bounds(&self, hip: Call<'_>, region: Region, extent: Extent) -> Result {
        let size =
            (region.address - self.pointer.ptr).saturating_add(region.span(extent).unwrap_or(u64::MAX));
        if region.address == self.pointer.ptr {
            Ok(())
        } else {
            hip.find_range(self.pointer.ptr, size).map(drop)
        }
    }
}

impl Copy3d {
    pub(super) fn transfer(&self, hip: Call<'_>) -> Result<Transfer> {
        let (extent, direction) = (self.extent.into(), Direction::from_code(self.kind)?);
        let transfer =
            Transfer { to: self.to.region(extent)?, from: self.from.region(extent)?, extent, direction };
        if extent.bytes() != 0 {
            self.to.check_bounds(hip, transfer.to, extent)?;
            self.from.check_bounds(hip, transfer.from, extent)?;
        }
        Ok(transfer)
    }

    pub(super) fn of(Transfer { to, from, extent, direction }: Transfer) -> Self {
        let size = Size3([extent.width, extent.height, extent.depth]);
        Self {
            from: Operand::of(from, extent),
            to: Operand::of(to, extent),
            extent: size,
            kind: direction as u32,
        }
    }
}

fn copy_2d(
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result<Transfer> {
    let (extent, direction) = (Extent { width, height, depth: 1 }, Direction::from_code(kind)?);
    let region = |address: Address, pitch: u64| {
        ensure!(address != 0 || extent.bytes() == 0, InvalidValue, "a pointer is null");
        ensure!(pitch >= width, InvalidPitchValue, "the pitch, {pitch}, is less than the width, {width}");
        ensure!(
            pitch <= MAX_PITCH || height <= 1 && pitch == width,
            InvalidValue,
            "the pitch, {pitch}, is over the limit of {MAX_PITCH}"
        );
        Ok(Region { address, pitch, slice: 0 })
    };
    Ok(Transfer { to: region(to, to_pitch)?, from: region(from, from_pitch)?, extent, direction })
}

pub extern "C" fn hipMemcpy2D(
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Status {
    call(|hip| hip.copy(copy_2d(to, to_pitch, from, from_pitch, width, height, kind)?, When::Now))
}

pub extern "C" fn hipMemcpy2DAsync(
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| hip.copy(copy_2d(to, to_pitch, from, from_pitch, width, height, kind)?, When::In(stream)))
}

pub extern "C" fn hipMemcpy3D(copy: Option<&Copy3d>) -> Status {
    call(|hip| hip.copy(required(copy, "the parameters")?.transfer(hip)?, When::Now))
}

pub extern "C" fn hipMemcpy3DAsync(copy: Option<&Copy3d>, stream: Handle<Stream>) -> Status {
    call(|hip| hip.copy(required(copy, "the parameters")?.transfer(hip)?, When::In(stream)))
}

/// `hipMemcpy3DPeerParms`.
#[repr(C)]
pub struct PeerCopy3d {
    from: Operand,
    from_device: c_int,
    to: Operand,
    to_device: c_int,
    extent: Size3,
}

fn copy_between_peers(hip: Call<'_>, copy: Option<&PeerCopy3d>, when: When) -> Result {
    let &PeerCopy3d { from, from_device, to, to_device, extent } = required(copy, "the parameters")?;
    hip.device(from_device).and(hip.device(to_device))?;
    hip.copy(Copy3d { from, to, extent, kind: Direction::DeviceToDevice as u32 }.transfer(hip)?, when)
}

pub extern "C" fn hipMemcpy3DPeer(copy: Option<&PeerCopy3d>) -> Status {
    call(|hip| copy_between_peers(hip, copy, When::Now))
}

pub extern "C" fn hipMemcpy3DPeerAsync(copy: Option<&PeerCopy3d>, stream: Handle<Stream>) -> Status {
    call(|hip| copy_between_peers(hip, copy, When::In(stream)))
}
