//! Copies of one run of bytes.

use super::graph::transfer_task;
use super::prelude::*;
use crate::memory::{Direction, Transfer};

/// Whether a call returns once its work is done, or puts it in a stream.
#[derive(Clone, Copy)]
pub(super) enum When {
    Now,
    In(Handle<Stream>),
}

impl Call<'_> {
    #[inline]
    pub(super) fn copy(&self, transfer: Transfer, when: When) -> Result {
        match when {
            When::Now => transfer.run(self, &self.uncaptured(Handle::NULL)?),
            When::In(stream) => {
                let stream = self.stream(stream)?;
                let is_captured = transfer.extent.bytes() != 0
                    && capture::takes(&stream, || transfer_task(*self, transfer))?;
                if is_captured { Ok(()) } else { transfer.submit(self, &stream) }
            }
        }
    }
}

#[inline]
pub(super) fn linear(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Transfer> {
    Ok(Transfer::linear(to, from, bytes, Direction::from_code(kind)?))
}

pub extern "C" fn hipMemcpy(to: Address, from: Address, bytes: u64, kind: u32) -> Status {
    call(|hip| hip.copy(linear(to, from, bytes, kind)?, When::Now))
}

pub extern "C" fn hipMemcpyAsync(
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| hip.copy(linear(to, from, bytes, kind)?, When::In(stream)))
}

pub extern "C" fn hipMemcpyWithStream(
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| linear(to, from, bytes, kind)?.run(&hip, &hip.uncaptured(stream)?))
}

macro_rules! directed_copies {
    ($($now:ident, $later:ident: $direction:ident;)*) => {$(
        pub extern "C" fn $now(to: Address, from: Address, bytes: u64) -> Status {
            call(|hip| hip.copy(Transfer::linear(to, from, bytes, Direction::$direction), When::Now))
        }

        pub extern "C" fn $later(to: Address, from: Address, bytes: u64, stream: Handle<Stream>) -> Status {
            call(|hip| hip.copy(Transfer::linear(to, from, bytes, Direction::$direction), When::In(stream)))
        }
    )*};
}

directed_copies! {
    hipMemcpyHtoD, hipMemcpyHtoDAsync: HostToDevice;
    hipMemcpyDtoH, hipMemcpyDtoHAsync: DeviceToHost;
    hipMemcpyDtoD, hipMemcpyDtoDAsync: DeviceToDevice;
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
    others.clone().try_for_each(|other| stream.follow_stream(other))?;
    let is_shared = |address| {
        hip.memory
            .allocations
            .find(address)
            .is_none_or(|found| found.kind.is_on_host() || found.synchronous.load(Relaxed))
    };
    if is_shared(to) || is_shared(from) {
        transfer.run(&hip, &stream)
    } else {
        transfer.submit(&hip, &stream)
    }?;
    others.into_iter().try_for_each(|other| other.follow_stream(&stream))
}

pub extern "C" fn hipMemcpyPeer(
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: u64,
) -> Status {
    call(|hip| between_peers(hip, to, from, bytes, [to_device, from_device], When::Now))
}

pub extern "C" fn hipMemcpyPeerAsync(
    to: Address,
    to_device: c_int,
    from: Address,
    from_device: c_int,
    bytes: u64,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| between_peers(hip, to, from, bytes, [to_device, from_device], When::In(stream)))
}
