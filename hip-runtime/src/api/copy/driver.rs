//! The driver-style copies of two and three dimensions. Each becomes a [`Copy3d`].

use crate::api::copy::linear::When;
use crate::api::copy::pitched::{Copy3d, Operand};
use crate::api::prelude::*;
use crate::api::types::{MemoryType, PitchedPointer, Size3};
use crate::transfer::Direction;

/// A memory type, and a pointer for each type.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pointers {
    memory_type: u32,
    host: Address,
    device: Address,
    array: Address,
}

impl Pointers {
    fn operand(&self, abi: Abi, position: [u64; 3], pitch: u64, ysize: u64, width: u64) -> Result<Operand> {
        let (ptr, array) = match MemoryType::from_code(self.memory_type, abi)? {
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
    let [from, to] = [from, to].map(|end| {
        end.pointers.operand(hip.abi(), [end.position[0], end.position[1], 0], end.pitch, 0, *width)
    });
    if *width == 0 || *height == 0 {
        return Ok(());
    }
    hip.copy(
        Copy3d { from: from?, to: to?, extent: Size3([*width, *height, 1]), kind: Direction::Default as u32 }
            .transfer(hip)?,
        when,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "4.3", name = hipDrvMemcpy2DUnaligned)]
fn hipMemcpyParam2D(hip: Call, copy: Option<&DriverCopy2d>) -> Result {
    driver_copy_2d(hip, copy, When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemcpyParam2DAsync(hip: Call, copy: Option<&DriverCopy2d>, stream: Handle<Stream>) -> Result {
    driver_copy_2d(hip, copy, When::In(stream))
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
    fn to_runtime_form(self, abi: Abi) -> Result<Copy3d> {
        let extent = self.extent.map(Into::into);
        let [from, to] = [self.from, self.to].map(|end| {
            let position = end.position.map(Into::into);
            let height = Some(end.height.into())
                .filter(|&height| height != 0)
                .unwrap_or(extent[1].saturating_add(position[1]));
            end.pointers.operand(abi, position, end.pitch.into(), height, extent[0])
        });
        Ok(Copy3d { from: from?, to: to?, extent: Size3(extent), kind: Direction::Default as u32 })
    }
}

impl DriverCopy3d {
    /// Reads whichever layout the program was built with.
    pub(in crate::api) fn read(copy: Array<Self>, abi: Abi) -> Result<Copy3d> {
        match abi {
            Abi::Hip5 => copy.cast::<DriverCopy3d<u32>>().get(1, "the parameters")?[0].to_runtime_form(abi),
            _ => copy.get(1, "the parameters")?[0].to_runtime_form(abi),
        }
    }

    pub(in crate::api) fn of(hip: Call<'_>, copy: &Copy3d) -> Self {
        let [from, to] = [copy.from, copy.to].map(|Operand { position, pointer, .. }| {
            let pointers = match hip
                .memory
                .allocations
                .find(pointer.ptr)
                .is_some_and(|found| !found.kind.is_on_host())
            {
                true => Pointers {
                    memory_type: MemoryType::Device.code(hip.abi()),
                    device: pointer.ptr,
                    ..Default::default()
                },
                false => Pointers {
                    memory_type: MemoryType::Host.code(hip.abi()),
                    host: pointer.ptr,
                    ..Default::default()
                },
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
    let copy = DriverCopy3d::read(copy, hip.abi())?;
    if copy.extent.0.contains(&0) { Ok(()) } else { hip.copy(copy.transfer(hip)?, when) }
}

#[entry_point(node = "4.2")]
fn hipDrvMemcpy3D(hip: Call, copy: Array<DriverCopy3d>) -> Result {
    driver_copy_3d(hip, copy, When::Now)
}

#[entry_point(node = "4.2")]
fn hipDrvMemcpy3DAsync(hip: Call, copy: Array<DriverCopy3d>, stream: Handle<Stream>) -> Result {
    driver_copy_3d(hip, copy, When::In(stream))
}
