//! The memset calls.

use hsa_backend::{Extent, Region};

use super::c_types::{PitchedPointer, Size3};
use super::copy::When;
use super::graph::fill_task;
use super::prelude::*;
use crate::memory::Fill;

impl Call<'_> {
    pub(super) fn fill(&self, fill: Fill, when: When) -> Result {
        match when {
            When::Now => fill.run(self, &self.uncaptured(Handle::NULL)?),
            When::In(stream) => {
                let stream = self.stream(stream)?;
                let is_captured =
                    fill.extent.bytes() != 0 && capture::takes(&stream, || fill_task(*self, fill))?;
                if is_captured { Ok(()) } else { fill.submit(self, &stream) }
            }
        }
    }
}

/// `width` counts elements.
pub(super) fn pitched(
    to: Address,
    pitch: u64,
    value: u64,
    element_size: u32,
    width: u64,
    height: u64,
) -> Result<Fill> {
    let extent = Extent { width: width.saturating_mul(element_size.into()), height, depth: 1 };
    ensure!(
        extent.width <= pitch || extent.bytes() == 0,
        InvalidValue,
        "a row has {} bytes, and the pitch is {pitch}",
        extent.width
    );
    Ok(Fill { to: Region { address: to, pitch, slice: 0 }, extent, value, element_size })
}

macro_rules! linear_fills {
    ($($now:ident, $later:ident: $value:ty, $size:literal;)*) => {$(
        pub extern "C" fn $now(to: Address, value: $value, count: u64) -> Status {
            call(|hip| hip.fill(Fill::linear(to, value.into(), $size, count), When::Now))
        }

        pub extern "C" fn $later(to: Address, value: $value, count: u64, stream: Handle<Stream>) -> Status {
            call(|hip| hip.fill(Fill::linear(to, value.into(), $size, count), When::In(stream)))
        }
    )*};
}

linear_fills! {
    hipMemset, hipMemsetAsync: u32, 1;
    hipMemsetD8, hipMemsetD8Async: u8, 1;
    hipMemsetD16, hipMemsetD16Async: u16, 2;
    hipMemsetD32, hipMemsetD32Async: u32, 4;
}

macro_rules! pitched_fills {
    ($($now:ident, $later:ident: $value:ty, $size:literal;)*) => {$(
        pub extern "C" fn $now(to: Address, pitch: u64, value: $value, width: u64, height: u64) -> Status {
            call(|hip| hip.fill(pitched(to, pitch, value.into(), $size, width, height)?, When::Now))
        }

        pub extern "C" fn $later(to: Address, pitch: u64, value: $value, width: u64, height: u64, stream: Handle<Stream>) -> Status {
            call(|hip| hip.fill(pitched(to, pitch, value.into(), $size, width, height)?, When::In(stream)))
        }
    )*};
}

pitched_fills! {
    hipMemset2D, hipMemset2DAsync: u32, 1;
    hipMemsetD2D8, hipMemsetD2D8Async: u8, 1;
    hipMemsetD2D16, hipMemsetD2D16Async: u16, 2;
    hipMemsetD2D32, hipMemsetD2D32Async: u32, 4;
}

fn fill_3d(pointer: PitchedPointer, value: u32, Size3([width, height, depth]): Size3) -> Result<Fill> {
    let mut fill =
        pitched(pointer.ptr, pointer.pitch, value.into(), 1, width, if depth == 0 { 0 } else { height })?;
    ensure!(
        height <= pointer.ysize || depth <= 1 || width == 0,
        InvalidValue,
        "the box is higher than a slice's {} rows",
        pointer.ysize
    );
    (fill.to.slice, fill.extent.depth) = (pointer.pitch.saturating_mul(pointer.ysize), depth);
    Ok(fill)
}

pub extern "C" fn hipMemset3D(pointer: PitchedPointer, value: u32, extent: Size3) -> Status {
    call(|hip| hip.fill(fill_3d(pointer, value, extent)?, When::Now))
}

pub extern "C" fn hipMemset3DAsync(
    pointer: PitchedPointer,
    value: u32,
    extent: Size3,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| hip.fill(fill_3d(pointer, value, extent)?, When::In(stream)))
}
