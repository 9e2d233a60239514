//! Copies of two and three dimensions, in each of the structures that HIP has for them.

use hsa_backend::{Extent, Region};

use super::c_types::{MemoryType, PitchedPointer, Size3};
use super::copy::{When, copy_batch};
use super::prelude::*;
use super::properties::MAX_PITCH;
use crate::memory::{Direction, Transfer};

/// One end of a copy: an array, which is not supported, or a place in pitched memory.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    array: Address,
    position: Size3,
    pointer: PitchedPointer,
}

/// `hipMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    from: Operand,
    to: Operand,
    extent: Size3,
    kind: u32,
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

/// The driver-style calls name a memory type, and have a pointer for each.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pointers {
    memory_type: u32,
    host: Address,
    device: Address,
    array: Address,
}

impl Pointers {
    fn operand(&self, position: [u64; 3], pitch: u64, ysize: u64, width: u64) -> Result<Operand> {
        let (ptr, array) = match MemoryType::from_code(self.memory_type)? {
            MemoryType::Host => (self.host, 0),
            MemoryType::Array => (0, self.array),
            _ => (self.device, 0),
        };
        let pitch = if pitch == 0 { width.saturating_add(position[0]) } else { pitch };
        Ok(Operand {
            array,
            position: Size3(position),
            pointer: PitchedPointer { ptr, pitch, xsize: 0, ysize },
        })
    }
}

#[repr(C)]
pub struct DriverOperand2d {
    position: [u64; 2],
    pointers: Pointers,
    pitch: u64,
}

/// `hip_Memcpy2D`.
#[repr(C)]
pub struct DriverCopy2d {
    from: DriverOperand2d,
    to: DriverOperand2d,
    width: u64,
    height: u64,
}

fn driver_copy_2d(hip: Call<'_>, copy: Option<&DriverCopy2d>, when: When) -> Result {
    let DriverCopy2d { from, to, width, height } = required(copy, "the parameters")?;
    let [from, to] = [from, to]
        .map(|end| end.pointers.operand([end.position[0], end.position[1], 0], end.pitch, 0, *width));
    if *width == 0 || *height == 0 {
        return Ok(());
    }
    hip.copy(
        Copy3d { from: from?, to: to?, extent: Size3([*width, *height, 1]), kind: Direction::Default as u32 }
            .transfer(hip)?,
        when,
    )
}

pub extern "C" fn hipMemcpyParam2D(copy: Option<&DriverCopy2d>) -> Status {
    call(|hip| driver_copy_2d(hip, copy, When::Now))
}

pub extern "C" fn hipMemcpyParam2DAsync(copy: Option<&DriverCopy2d>, stream: Handle<Stream>) -> Status {
    call(|hip| driver_copy_2d(hip, copy, When::In(stream)))
}

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DriverOperand3d<Size> {
    position: [Size; 3],
    level: Size,
    pointers: Pointers,
    pitch: Size,
    height: Size,
}

/// `HIP_MEMCPY3D`, whose sizes are 32 bits wide in HIP 5 and 64 later.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DriverCopy3d<Size = u64> {
    from: DriverOperand3d<Size>,
    to: DriverOperand3d<Size>,
    extent: [Size; 3],
}

const _: () = assert!(
    size_of::<DriverCopy3d<u32>>() == 128 && size_of::<DriverCopy3d>() == 184 && size_of::<Copy3d>() == 160
);

impl<Size: Copy + Into<u64>> DriverCopy3d<Size> {
    fn to_runtime_form(self) -> Result<Copy3d> {
        let extent = self.extent.map(Into::into);
        let [from, to] = [self.from, self.to].map(|end| {
            let position = end.position.map(Into::into);
            let height = Some(end.height.into())
                .filter(|&height| height != 0)
                .unwrap_or(extent[1].saturating_add(position[1]));
            end.pointers.operand(position, end.pitch.into(), height, extent[0])
        });
        Ok(Copy3d { from: from?, to: to?, extent: Size3(extent), kind: Direction::Default as u32 })
    }
}

impl DriverCopy3d {
    /// Reads whichever layout the program was built with.
    pub(super) fn read(copy: Array<Self>) -> Result<Copy3d> {
        match abi() {
            5 => copy.cast::<DriverCopy3d<u32>>().get(1, "the parameters")?[0].to_runtime_form(),
            _ => copy.get(1, "the parameters")?[0].to_runtime_form(),
        }
    }

    pub(super) fn of(hip: Call<'_>, copy: &Copy3d) -> Self {
        let [from, to] = [copy.from, copy.to].map(|Operand { position, pointer, .. }| {
            let pointers = match hip
                .memory
                .allocations
                .find(pointer.ptr)
                .is_some_and(|found| !found.kind.is_on_host())
            {
                true => Pointers {
                    memory_type: MemoryType::Device.code(),
                    device: pointer.ptr,
                    ..Default::default()
                },
                false => {
                    Pointers { memory_type: MemoryType::Host.code(), host: pointer.ptr, ..Default::default() }
                }
            };
            DriverOperand3d {
                position: position.0,
                level: 0,
                pointers,
                pitch: pointer.pitch,
                height: pointer.ysize,
            }
        });
        Self { from, to, extent: copy.extent.0 }
    }
}

fn driver_copy_3d(hip: Call<'_>, copy: Array<DriverCopy3d>, when: When) -> Result {
    let copy = DriverCopy3d::read(copy)?;
    if copy.extent.0.contains(&0) { Ok(()) } else { hip.copy(copy.transfer(hip)?, when) }
}

pub extern "C" fn hipDrvMemcpy3D(copy: Array<DriverCopy3d>) -> Status {
    call(|hip| driver_copy_3d(hip, copy, When::Now))
}

pub extern "C" fn hipDrvMemcpy3DAsync(copy: Array<DriverCopy3d>, stream: Handle<Stream>) -> Status {
    call(|hip| driver_copy_3d(hip, copy, When::In(stream)))
}

/// `hipMemcpy3DOperand`, as it is for a pointer. The lengths count elements, which are bytes then.
#[repr(C)]
pub struct BatchOperand {
    kind: u32,
    pointer: Address,
    row_length: u64,
    layer_height: u64,
    location_hint: u64,
}

/// `hipMemcpy3DBatchOp`. Its source is read in stream order or during the call, which satisfies
/// every access order.
#[repr(C)]
pub struct BatchCopy3d {
    from: BatchOperand,
    to: BatchOperand,
    extent: Size3,
    access_order: u32,
    flags: c_uint,
}

impl BatchOperand {
    fn operand(&self, Size3([width, height, _]): Size3) -> Result<Operand> {
        const POINTER: u32 = 1;
        ensure!(
            self.kind == POINTER,
            InvalidValue,
            "an operand is not a pointer, and arrays are not supported"
        );
        let or_packed = |given, packed| if given == 0 { packed } else { given };
        let (pitch, ysize) = (or_packed(self.row_length, width), or_packed(self.layer_height, height));
        Ok(Operand {
            pointer: PitchedPointer { ptr: self.pointer, pitch, xsize: 0, ysize },
            ..Operand::default()
        })
    }
}

pub extern "C" fn hipMemcpy3DBatchAsync(
    count: usize,
    copies: Array<BatchCopy3d>,
    failed: Out<usize>,
    flags: u64,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        let copies = copies.get(count, "the copies")?;
        copy_batch(hip, count, failed, stream, |index| {
            let BatchCopy3d { from, to, extent, .. } = &copies[index];
            let (from, to) = (from.operand(*extent)?, to.operand(*extent)?);
            Copy3d { from, to, extent: *extent, kind: Direction::Default as u32 }.transfer(hip)
        })
    })
}
