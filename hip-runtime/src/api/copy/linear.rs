//! Copies of one run of bytes.

use crate::api::graph::transfer_task;
use crate::api::prelude::*;
use crate::transfer::{Direction, Transfer};

/// Whether a call returns once its work is done, or puts it in a stream.
#[derive(Clone, Copy)]
pub(in crate::api) enum When {
    Now,
    In(Handle<Stream>),
}

impl Call<'_> {
    #[inline]
    pub(in crate::api) fn copy(&self, transfer: Transfer, when: When) -> Result {
        match when {
            // SAFETY: HIP's contract leaves that to the application.
            When::Now => unsafe { transfer.run(self, &*self.uncaptured(Handle::NULL)?) },
            When::In(stream) => {
                let stream = self.stream(stream)?;
                let is_captured = transfer.extent.bytes() != 0
                    && capture::takes(&stream, || transfer_task(*self, transfer))?;
                // SAFETY: HIP's contract leaves that to the application.
                if is_captured { Ok(()) } else { unsafe { transfer.submit(self, &stream) } }
            }
        }
    }
}

#[inline]
pub(in crate::api) fn linear(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Transfer> {
    Ok(Transfer::linear(to, from, bytes, Direction::from_code(kind)?))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpy_spt)]
fn hipMemcpy(hip: Call, to: Address, from: Address, bytes: u64, kind: u32) -> Result {
    hip.copy(linear(to, from, bytes, kind)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpyAsync_spt)]
fn hipMemcpyAsync(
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
fn hipMemcpyWithStream(
    hip: Call,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    // SAFETY: HIP's contract leaves that to the application.
    unsafe { linear(to, from, bytes, kind)?.run(&hip, &*hip.uncaptured(stream)?) }
}

#[entry_point(node = "4.2")]
fn hipMemcpyHtoD(hip: Call, to: Address, from: Address, bytes: u64) -> Result {
    hip.copy(Transfer::linear(to, from, bytes, Direction::HostToDevice), When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemcpyHtoDAsync(hip: Call, to: Address, from: Address, bytes: u64, stream: Handle<Stream>) -> Result {
    hip.copy(Transfer::linear(to, from, bytes, Direction::HostToDevice), When::In(stream))
}

#[entry_point(node = "4.2")]
fn hipMemcpyDtoH(hip: Call, to: Address, from: Address, bytes: u64) -> Result {
    hip.copy(Transfer::linear(to, from, bytes, Direction::DeviceToHost), When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemcpyDtoHAsync(hip: Call, to: Address, from: Address, bytes: u64, stream: Handle<Stream>) -> Result {
    hip.copy(Transfer::linear(to, from, bytes, Direction::DeviceToHost), When::In(stream))
}

#[entry_point(node = "4.2")]
fn hipMemcpyDtoD(hip: Call, to: Address, from: Address, bytes: u64) -> Result {
    hip.copy(Transfer::linear(to, from, bytes, Direction::DeviceToDevice), When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemcpyDtoDAsync(hip: Call, to: Address, from: Address, bytes: u64, stream: Handle<Stream>) -> Result {
    hip.copy(Transfer::linear(to, from, bytes, Direction::DeviceToDevice), When::In(stream))
}

fn between_peers(
    hip: Call<'_>,
    to: Address,
    from: Address,
    bytes: u64,
    devices: [c_int; 2],
    when: When,
) -> Result {
    let devices = [hip.device(devices[0])?, hip.device(devices[1])?];
    let transfer = Transfer::linear(to, from, bytes, Direction::DeviceToDevice);
    if let When::In(_) = when {
        return hip.copy(transfer, when);
    }
    // The plain form is ordered with both devices, not only the current one, but not with the host.
    let stream = hip.uncaptured(Handle::NULL)?;
    let others = devices.map(|device| &device.null_stream).into_iter().filter(|other| other.id != stream.id);
    others.clone().try_for_each(|other| stream.wait_for_stream(other))?;
    let is_shared = |address| {
        hip.memory
            .allocations
            .find(address)
            .is_none_or(|found| found.kind.is_on_host() || found.synchronous.load(Relaxed))
    };
    if is_shared(to) || is_shared(from) {
        // SAFETY: HIP's contract leaves that to the application.
        unsafe { transfer.run(&hip, &stream) }
    } else {
        // SAFETY: HIP's contract leaves that to the application.
        unsafe { transfer.submit(&hip, &stream) }
    }?;
    Ok(others.into_iter().try_for_each(|other| other.wait_for_stream(&stream))?)
}

#[entry_point(node = "4.2")]
fn hipMemcpyPeer(
    hip: Call,
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: u64,
) -> Result {
    between_peers(hip, to, from, bytes, [to_device, from_device], When::Now)
}

#[entry_point(node = "4.2")]
fn hipMemcpyPeerAsync(
    hip: Call,
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: u64,
    stream: Handle<Stream>,
) -> Result {
    between_peers(hip, to, from, bytes, [to_device, from_device], When::In(stream))
}
