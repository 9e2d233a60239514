//! The memset calls.

use crate::api::convert::fill::{fill_3d, pitched};
use crate::api::prelude::*;
use crate::api::types::copy::{PitchedPointer, Size3};
use crate::transfer::Fill;

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemset_spt)]
unsafe fn hipMemset(hip: Call, to: Address, value: u32, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemsetAsync_spt)]
unsafe fn hipMemsetAsync(
    hip: Call,
    to: Address,
    value: u32,
    count: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::In(stream))
}

#[entry_point(node = "4.2")]
unsafe fn hipMemsetD8(hip: Call, to: Address, value: u8, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::Now)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemsetD8Async(
    hip: Call,
    to: Address,
    value: u8,
    count: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(Fill::linear(to, value.into(), 1, count), When::In(stream))
}

#[entry_point(node = "4.2")]
unsafe fn hipMemsetD16(hip: Call, to: Address, value: u16, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 2, count), When::Now)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemsetD16Async(
    hip: Call,
    to: Address,
    value: u16,
    count: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(Fill::linear(to, value.into(), 2, count), When::In(stream))
}

#[entry_point(node = "4.2")]
unsafe fn hipMemsetD32(hip: Call, to: Address, value: u32, count: u64) -> Result {
    hip.fill(Fill::linear(to, value.into(), 4, count), When::Now)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemsetD32Async(
    hip: Call,
    to: Address,
    value: u32,
    count: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(Fill::linear(to, value.into(), 4, count), When::In(stream))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemset2D_spt)]
unsafe fn hipMemset2D(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 1, width, height)?,
        When::Now,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemset2DAsync_spt)]
unsafe fn hipMemset2DAsync(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 1, width, height)?,
        When::In(stream),
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemsetD2D8(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u8,
    width: u64,
    height: u64,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 1, width, height)?,
        When::Now,
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemsetD2D8Async(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u8,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 1, width, height)?,
        When::In(stream),
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemsetD2D16(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u16,
    width: u64,
    height: u64,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 2, width, height)?,
        When::Now,
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemsetD2D16Async(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u16,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 2, width, height)?,
        When::In(stream),
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemsetD2D32(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 4, width, height)?,
        When::Now,
    )
}

#[entry_point(node = "7.1", sonames = [7])]
unsafe fn hipMemsetD2D32Async(
    hip: Call,
    to: Address,
    pitch: u64,
    value: u32,
    width: u64,
    height: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(
        pitched(to, pitch, value.into(), 4, width, height)?,
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemset3D_spt)]
unsafe fn hipMemset3D(hip: Call, pointer: PitchedPointer, value: u32, extent: Size3) -> Result {
    hip.fill(fill_3d(pointer, value, extent)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemset3DAsync_spt)]
unsafe fn hipMemset3DAsync(
    hip: Call,
    pointer: PitchedPointer,
    value: u32,
    extent: Size3,
    stream: Handle<Stream>,
) -> Result {
    hip.fill(fill_3d(pointer, value, extent)?, When::In(stream))
}
