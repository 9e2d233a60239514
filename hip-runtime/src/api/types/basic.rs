//! The small structures that calls of many subjects share.

use crate::api::boundary::{Abi, Address, Argument, Value};
use crate::error::{Result, ensure, error};

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Dim3(pub [u32; 3]);

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PitchedPointer {
    pub ptr: Address,
    pub pitch: u64,
    pub xsize: u64,
    pub ysize: u64,
}

/// `hipExtent` and `hipPos`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Size3(pub [u64; 3]);

impl From<Size3> for hsa_backend::Extent {
    fn from(Size3([width, height, depth]): Size3) -> Self {
        Self { width, height, depth }
    }
}

/// `hipMemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;

    pub fn of(device: usize) -> Self {
        Self { kind: Self::DEVICE, id: device as i32 }
    }

    pub fn device(self) -> Result<i32> {
        ensure!(
            self.kind == Self::DEVICE,
            InvalidValue,
            "the location's type is {}, not hipMemLocationTypeDevice",
            self.kind
        );
        Ok(self.id)
    }
}

/// `hipMemoryType`, whose values changed with HIP 6.
#[derive(Clone, Copy, PartialEq)]
pub enum MemoryType {
    Host,
    Device,
    Managed,
    Array,
    Unified,
}

impl MemoryType {
    pub fn code(self, abi: Abi) -> u32 {
        let codes = if abi == Abi::Hip5 { [0, 1, 4, 2, 3] } else { [1, 2, 3, 10, 11] };
        codes[self as usize]
    }

    pub fn from_code(code: u32, abi: Abi) -> Result<Self> {
        let all = [Self::Host, Self::Device, Self::Managed, Self::Array, Self::Unified];
        all.into_iter()
            .find(|known| known.code(abi) == code)
            .ok_or_else(|| error!(InvalidValue, "{code} is not a hipMemoryType"))
    }
}

impl Argument for Dim3 {
    fn value(&self) -> Value {
        Value::Fields(self.0.iter().map(Argument::value).collect())
    }
}

impl Argument for Size3 {
    fn value(&self) -> Value {
        Value::Fields(self.0.iter().map(Argument::value).collect())
    }
}

impl Argument for Location {
    fn value(&self) -> Value {
        Value::Fields(vec![self.kind.value(), self.id.value()])
    }
}

impl Argument for PitchedPointer {
    fn value(&self) -> Value {
        Value::Fields(vec![
            Value::Pointer(self.ptr),
            self.pitch.value(),
            self.xsize.value(),
            self.ysize.value(),
        ])
    }
}
