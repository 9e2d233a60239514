//! The descriptions of copies and fills.

use std::ffi::{c_int, c_uint};

use crate::api::boundary::{Address, Argument, Value};

/// `hipPitchedPtr`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PitchedPointer {
    pub ptr: Address,
    pub pitch: u64,
    pub xsize: u64,
    pub ysize: u64,
}

impl Argument for PitchedPointer {
    fn value(&self) -> Value {
        Value::Pitched {
            address: self.ptr,
            pitch: self.pitch,
        }
    }
}

/// `hipExtent` and `hipPos`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Size3(pub [u64; 3]);

impl From<Size3> for hsa_backend::Extent {
    fn from(Size3([width, height, depth]): Size3) -> Self {
        Self {
            width,
            height,
            depth,
        }
    }
}

impl Argument for Size3 {
    fn value(&self) -> Value {
        Value::Triple(self.0)
    }
}

/// One end of a copy: a place in an array or in pitched memory.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub array: Address,
    pub position: Size3,
    pub pointer: PitchedPointer,
}

/// `hipMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    pub from: Operand,
    pub to: Operand,
    pub extent: Size3,
    pub kind: u32,
}

/// `hipMemcpy3DPeerParms`.
#[repr(C)]
pub struct PeerCopy3d {
    pub from: Operand,
    pub from_device: c_int,
    pub to: Operand,
    pub to_device: c_int,
    pub extent: Size3,
}

/// One end of a driver-style copy: its `hipMemoryType`, and a pointer for each type.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Pointers {
    pub memory_type: u32,
    pub host: Address,
    pub device: Address,
    pub array: Address,
}

/// One end of a `hip_Memcpy2D`.
#[repr(C)]
pub struct DriverOperand2d {
    pub position: [u64; 2],
    pub pointers: Pointers,
    pub pitch: u64,
}

/// `hip_Memcpy2D`.
#[repr(C)]
pub struct DriverCopy2d {
    pub from: DriverOperand2d,
    pub to: DriverOperand2d,
    pub width: u64,
    pub height: u64,
}

/// One end of a `HIP_MEMCPY3D`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DriverOperand3d<Size> {
    pub position: [Size; 3],
    pub level: Size,
    pub pointers: Pointers,
    pub pitch: Size,
    pub height: Size,
}

/// `HIP_MEMCPY3D`, whose sizes are 32 bits wide in HIP 5 and 64 later.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct DriverCopy3d<Size = u64> {
    pub from: DriverOperand3d<Size>,
    pub to: DriverOperand3d<Size>,
    pub extent: [Size; 3],
}

const _: () = assert!(size_of::<DriverCopy3d<u32>>() == 128);
const _: () = assert!(size_of::<DriverCopy3d>() == 184);
const _: () = assert!(size_of::<Copy3d>() == 160);

/// `hipMemcpy3DOperand`.
///
/// Its numbers count elements, which are texels if the copy has an array, and otherwise bytes.
#[repr(C)]
pub struct BatchOperand {
    pub kind: u32,
    /// A pointer or an array.
    pub target: Address,
    /// For a pointer, the length of a row, the height of a layer, and a hint. For an array, an offset.
    pub numbers: [u64; 3],
}

impl BatchOperand {
    /// `hipMemcpyOperandTypePointer`.
    pub const POINTER: u32 = 1;
    /// `hipMemcpyOperandTypeArray`.
    pub const ARRAY: u32 = 2;
}

/// `hipMemcpy3DBatchOp`.
#[repr(C)]
pub struct BatchCopy3d {
    pub from: BatchOperand,
    pub to: BatchOperand,
    pub extent: Size3,
    pub access_order: u32,
    pub flags: c_uint,
}

/// `hipMemsetParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FillParameters {
    pub to: Address,
    pub element_size: c_uint,
    pub height: u64,
    pub pitch: u64,
    pub value: c_uint,
    pub width: u64,
}

/// `HIP_MEMSET_NODE_PARAMS`, which the driver-style calls take before HIP 7.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DriverFillParameters {
    pub to: Address,
    pub pitch: u64,
    pub value: c_uint,
    pub element_size: c_uint,
    pub width: u64,
    pub height: u64,
}
