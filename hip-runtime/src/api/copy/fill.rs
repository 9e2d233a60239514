//! The memset calls.

use hsa_backend::{Extent, Region};

use crate::api::copy::linear::When;
use crate::api::graph::fill_task;
use crate::api::prelude::*;
use crate::api::types::{PitchedPointer, Size3};
use crate::transfer::Fill;

impl Call<'_> {
    pub(in crate::api) fn fill(&self, fill: Fill, when: When) -> Result {
        match when {
            // SAFETY: HIP's contract leaves that to the application.
            When::Now => unsafe { fill.run(self, &*self.uncaptured(Handle::NULL)?) },
            When::In(stream) => {
                let stream = self.stream(stream)?;
                let is_captured =
                    fill.extent.bytes() != 0 && capture::takes(&stream, || fill_task(*self, fill))?;
                // SAFETY: HIP's contract leaves that to the application.
                if is_captured { Ok(()) } else { unsafe { fill.submit(self, &stream) } }
            }
        }
    }
}

/// `width` counts elements.
pub(in crate::api) fn pitched(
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

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemset_spt)]
fn hipMemset(hip: Call, to: Address, value: u32, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemsetAsync_spt)]
fn hipMemsetAsync(hip: Call, to: Address, value: u32, count: u64, stream: Handle<Stream>) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::In(stream))
}

#[entry_point(node = "4.2")]
fn hipMemsetD8(hip: Call, to: Address, value: u8, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemsetD8Async(hip: Call, to: Address, value: u8, count: u64, stream: Handle<Stream>) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::In(stream))
}

#[entry_point(node = "4.2")]
fn hipMemsetD16(hip: Call, to: Address, value: u16, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 2, count), When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemsetD16Async(hip: Call, to: Address, value: u16, count: u64, stream: Handle<Stream>) -> Result {
    hip.fill(Fill::linear(to, value.into(), 2, count), When::In(stream))
}

#[entry_point(node = "4.2")]
fn hipMemsetD32(hip: Call, to: Address, value: u32, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 4, count), When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemsetD32Async(hip: Call, to: Address, value: u32, count: u64, stream: Handle<Stream>) -> Result {
    hip.fill(Fill::linear(to, value.into(), 4, count), When::In(stream))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemset2D_spt)]
fn hipMemset2D(hip: Call, to: Address, pitch: u64, value: u32, width: u64, height: u64) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 1, width, height)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemset2DAsync_spt)]
fn hipMemset2DAsync(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 1, width, height)?, When::In(stream))
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemsetD2D8(hip: Call, to: Address, pitch: u64, value: u8, width: u64, height: u64) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 1, width, height)?, When::Now)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemsetD2D8Async(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u8,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 1, width, height)?, When::In(stream))
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemsetD2D16(hip: Call, to: Address, pitch: u64, value: u16, width: u64, height: u64) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 2, width, height)?, When::Now)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemsetD2D16Async(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u16,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 2, width, height)?, When::In(stream))
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemsetD2D32(hip: Call, to: Address, pitch: u64, value: u32, width: u64, height: u64) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 4, width, height)?, When::Now)
}

#[entry_point(node = "7.1", sonames = [7])]
fn hipMemsetD2D32Async(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(pitched(to, pitch, value.into(), 4, width, height)?, When::In(stream))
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

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemset3D_spt)]
fn hipMemset3D(hip: Call, pointer: PitchedPointer, value: u32, extent: Size3) -> Result {
    hip.fill(fill_3d(pointer, value, extent)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemset3DAsync_spt)]
fn hipMemset3DAsync(
    hip: Call,
    pointer: PitchedPointer,
    value: u32,
    extent: Size3,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(fill_3d(pointer, value, extent)?, When::In(stream))
}
