//! Copies of one run of bytes.

use crate::api::convert::copy::linear;
use crate::api::prelude::*;
use crate::transfer::{Direction, Transfer, copy_between_peers};

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy_spt)]
unsafe fn hipMemcpy(hip: Call, to: Address, from: Address, bytes: u64, kind: u32) -> Result {
    hip.copy(linear(to, from, bytes, kind)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpyAsync_spt)]
unsafe fn hipMemcpyAsync(
    hip: Call,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(linear(to, from, bytes, kind)?, When::In(stream))
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyWithStream(
    hip: Call,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    linear(to, from, bytes, kind)?.run(hip.runtime, &*hip.uncaptured(stream)?)
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyHtoD(hip: Call, to: Address, from: Address, bytes: u64) -> Result {
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::HostToDevice),
        When::Now,
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyHtoDAsync(
    hip: Call,
    to: Address,
    from: Address,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::HostToDevice),
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyDtoH(hip: Call, to: Address, from: Address, bytes: u64) -> Result {
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::DeviceToHost),
        When::Now,
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyDtoHAsync(
    hip: Call,
    to: Address,
    from: Address,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::DeviceToHost),
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyDtoD(hip: Call, to: Address, from: Address, bytes: u64) -> Result {
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::DeviceToDevice),
        When::Now,
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyDtoDAsync(
    hip: Call,
    to: Address,
    from: Address,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::DeviceToDevice),
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyPeer(
    hip: Call,
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: u64,
) -> Result {
    let peers = [hip.device(to_device)?, hip.device(from_device)?];
    let transfer = Transfer::linear(to, from, bytes, Direction::DeviceToDevice);
    copy_between_peers(
        hip.runtime,
        &*hip.uncaptured(Handle::NULL)?,
        transfer,
        peers,
    )
}

#[entry_point(node = "4.2")]
unsafe fn hipMemcpyPeerAsync(
    hip: Call,
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    hip.device(to_device)?;
    hip.device(from_device)?;
    hip.copy(
        Transfer::linear(to, from, bytes, Direction::DeviceToDevice),
        When::In(stream),
    )
}
