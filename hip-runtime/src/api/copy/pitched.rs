//! Copies of two and three dimensions.

use hsa_backend::{Extent, Region};

use crate::api::copy::linear::When;
use crate::api::device::properties::MAX_PITCH;
use crate::api::prelude::*;
use crate::api::types::{PitchedPointer, Size3};
use crate::transfer::{Direction, Transfer};

/// One end of a copy: an array, which is not supported, or a place in pitched memory.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub(in crate::api) array: Address,
    pub(in crate::api) position: Size3,
    pub(in crate::api) pointer: PitchedPointer,
}

/// `hipMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    pub(in crate::api) from: Operand,
    pub(in crate::api) to: Operand,
    pub(in crate::api) extent: Size3,
    pub(in crate::api) kind: u32,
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
            hip.memory.find_range(self.pointer.ptr, size).map(drop)
        }
    }
}

impl Copy3d {
    pub(in crate::api) fn transfer(&self, hip: Call<'_>) -> Result<Transfer> {
        let (extent, direction) = (self.extent.into(), Direction::from_code(self.kind)?);
        let transfer =
            Transfer { to: self.to.region(extent)?, from: self.from.region(extent)?, extent, direction };
        if extent.bytes() != 0 {
            self.to.check_bounds(hip, transfer.to, extent)?;
            self.from.check_bounds(hip, transfer.from, extent)?;
        }
        Ok(transfer)
    }

    pub(in crate::api) fn of(Transfer { to, from, extent, direction }: Transfer) -> Self {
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

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy2D_spt)]
fn hipMemcpy2D(
    hip: Call,
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
) -> Result {
    hip.copy(copy_2d(to, to_pitch, from, from_pitch, width, height, kind)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpy2DAsync_spt)]
fn hipMemcpy2DAsync(
    hip: Call,
    to: Address,
    to_pitch: u64,
    from: Address,
    from_pitch: u64,
    width: u64,
    height: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(copy_2d(to, to_pitch, from, from_pitch, width, height, kind)?, When::In(stream))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy3D_spt)]
fn hipMemcpy3D(hip: Call, copy: Option<&Copy3d>) -> Result {
    hip.copy(required(copy, "the parameters")?.transfer(hip)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpy3DAsync_spt)]
fn hipMemcpy3DAsync(hip: Call, copy: Option<&Copy3d>, stream: Handle<Stream>) -> Result {
    hip.copy(required(copy, "the parameters")?.transfer(hip)?, When::In(stream))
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

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemcpy3DPeer(hip: Call, copy: Option<&PeerCopy3d>) -> Result {
    copy_between_peers(hip, copy, When::Now)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemcpy3DPeerAsync(hip: Call, copy: Option<&PeerCopy3d>, stream: Handle<Stream>) -> Result {
    copy_between_peers(hip, copy, When::In(stream))
}
