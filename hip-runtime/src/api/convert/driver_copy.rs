//! From the driver-style descriptions of a copy to a [`Copy3d`], and back.

use super::copy::element_bytes;
use crate::api::prelude::*;
use crate::api::types::copy::{
    Copy3d, DriverCopy2d, DriverCopy3d, DriverOperand2d, DriverOperand3d, Operand, PitchedPointer,
    Pointers, Size3,
};
use crate::api::types::memory::MemoryType;
use crate::transfer::Direction;

pub fn from_2d(abi: Abi, copy: &DriverCopy2d) -> Result<Copy3d> {
    let end = |end: &DriverOperand2d| {
        let [x, y] = end.position;
        let pitch = or_packed(end.pitch, x, copy.width);
        operand(abi, &end.pointers, [x, y, 0], pitch, 0)
    };
    in_elements(Copy3d {
        from: end(&copy.from)?,
        to: end(&copy.to)?,
        extent: Size3([copy.width, copy.height, 1]),
        kind: Direction::Default as u32,
    })
}

/// # Safety
///
/// Unless it is null, `copy` must point to a `HIP_MEMCPY3D` in the layout of `abi`.
pub unsafe fn read_3d(abi: Abi, copy: Array<DriverCopy3d>) -> Result<Copy3d> {
    // SAFETY: the caller's promise.
    unsafe {
        match abi {
            Abi::Hip5 => from_3d(
                abi,
                copy.cast::<DriverCopy3d<u32>>()
                    .read_one("the parameters")?,
            ),
            Abi::Hip6 | Abi::Hip7 => from_3d(abi, copy.read_one("the parameters")?),
        }
    }
}

fn from_3d<Size: Copy + Into<u64>>(abi: Abi, copy: DriverCopy3d<Size>) -> Result<Copy3d> {
    let [width, height, depth] = copy.extent.map(Into::into);
    let end = |end: DriverOperand3d<Size>| {
        let [x, y, z] = end.position.map(Into::into);
        let pitch = or_packed(end.pitch.into(), x, width);
        let rows = or_packed(end.height.into(), y, height);
        operand(abi, &end.pointers, [x, y, z], pitch, rows)
    };
    in_elements(Copy3d {
        from: end(copy.from)?,
        to: end(copy.to)?,
        extent: Size3([width, height, depth]),
        kind: Direction::Default as u32,
    })
}

/// The driver's style counts bytes along x, where a `Copy3d` with an array counts texels.
fn in_elements(mut copy: Copy3d) -> Result<Copy3d> {
    if copy.extent.0.contains(&0) {
        return Ok(copy);
    }
    let unit = element_bytes(&copy)?;
    for length in lengths_in_elements(&mut copy) {
        ensure!(
            length.is_multiple_of(unit),
            InvalidValue,
            "{length} bytes are not a whole number of the array's texels, which have {unit}"
        );
        *length /= unit;
    }
    Ok(copy)
}

/// The width, and the x of each end that is an array.
fn lengths_in_elements(copy: &mut Copy3d) -> impl Iterator<Item = &mut u64> {
    let arrays = [&mut copy.to, &mut copy.from]
        .into_iter()
        .filter(|end| end.array != 0);
    arrays
        .map(|end| &mut end.position.0[0])
        .chain([&mut copy.extent.0[0]])
}

/// A pitch or a height of 0 means that the memory ends where the box does.
fn or_packed(given: u64, start: u64, length: u64) -> u64 {
    if given == 0 {
        start.saturating_add(length)
    } else {
        given
    }
}

fn operand(
    abi: Abi,
    pointers: &Pointers,
    position: [u64; 3],
    pitch: u64,
    ysize: u64,
) -> Result<Operand> {
    let pointer = PitchedPointer {
        ptr: 0,
        pitch,
        xsize: 0,
        ysize,
    };
    let mut operand = Operand {
        array: 0,
        position: Size3(position),
        pointer,
    };
    match MemoryType::from_code(pointers.memory_type, abi) {
        Some(MemoryType::Host) => operand.pointer.ptr = pointers.host,
        Some(MemoryType::Array) => operand.array = pointers.array,
        Some(_) => operand.pointer.ptr = pointers.device,
        None => {
            return Err(error!(
                InvalidValue,
                "{} is not a hipMemoryType", pointers.memory_type
            ));
        }
    }
    Ok(operand)
}

/// Describes a copy for `hipDrvGraphMemcpyNodeGetParams`.
pub fn describe(hip: Call<'_>, copy: &Copy3d) -> DriverCopy3d {
    let (mut copy, unit) = (*copy, element_bytes(copy).unwrap_or(1));
    lengths_in_elements(&mut copy).for_each(|length| *length *= unit);
    let end = |Operand {
                   array,
                   position,
                   pointer,
               }| {
        let allocation = hip.runtime.memory.allocations.find(pointer.ptr);
        let mut pointers = Pointers::default();
        if array != 0 {
            pointers.memory_type = MemoryType::Array.code(hip.abi());
            pointers.array = array;
        } else if allocation.is_some_and(|found| !found.kind.is_on_host()) {
            pointers.memory_type = MemoryType::Device.code(hip.abi());
            pointers.device = pointer.ptr;
        } else {
            pointers.memory_type = MemoryType::Host.code(hip.abi());
            pointers.host = pointer.ptr;
        }
        DriverOperand3d {
            position: position.0,
            level: 0,
            pointers,
            pitch: pointer.pitch,
            height: pointer.ysize,
        }
    };
    DriverCopy3d {
        from: end(copy.from),
        to: end(copy.to),
        extent: copy.extent.0,
    }
}
