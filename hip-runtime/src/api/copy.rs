//! Copies of one run of bytes, between pointers and to and from symbols.

use super::graph::transfer_task;
use super::prelude::*;
use crate::code;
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

/// Each source is read in stream order or during the call, which satisfies every access order.
pub extern "C" fn hipMemcpyBatchAsync(
    destinations: Array<Address>,
    sources: Array<Address>,
    sizes: Array<u64>,
    count: usize,
    _attributes: Address,
    _attribute_indices: Address,
    _attribute_count: usize,
    failed: Out<usize>,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| {
        let (to, from, sizes) = (
            destinations.get(count, "the destinations")?,
            sources.get(count, "the sources")?,
            sizes.get(count, "the sizes")?,
        );
        copy_batch(hip, count, failed, stream, |index| {
            Ok(Transfer::linear(to[index], from[index], sizes[index], Direction::Default))
        })
    })
}

/// Submits copies until one fails, and says in `failed` which that was.
pub(super) fn copy_batch(
    hip: Call<'_>,
    count: usize,
    failed: Out<usize>,
    stream: Handle<Stream>,
    transfer: impl Fn(usize) -> Result<Transfer>,
) -> Result {
    ensure!(count != 0, InvalidValue, "the batch is empty");
    let failure = (0..count).find_map(|index| {
        Some((index, transfer(index).and_then(|copy| hip.copy(copy, When::In(stream))).err()?))
    });
    failed.offer(failure.as_ref().map_or(usize::MAX, |(index, _)| *index));
    failure.map_or(Ok(()), |(_, error)| Err(error))
}

/// The address of `bytes` bytes at `offset` of a variable.
fn inside_symbol(hip: Call<'_>, symbol: Address, bytes: u64, offset: u64) -> Result<Address> {
    let (address, size) = code::variable_of(hip.runtime, hip.current(), symbol)?;
    ensure!(
        offset.checked_add(bytes).is_some_and(|end| end <= size),
        InvalidValue,
        "{bytes} bytes at offset {offset} run past the variable's {size}"
    );
    Ok(address + offset)
}

fn symbol_direction(kind: u32, forbidden: Direction) -> Result<Direction> {
    let direction = Direction::from_code(kind)?;
    ensure!(
        ![forbidden, Direction::HostToHost].contains(&direction),
        InvalidMemcpyDirection,
        "the symbol is on the device, so the copy cannot be {direction:?}"
    );
    Ok(direction)
}

pub(super) fn to_symbol(
    hip: Call<'_>,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result<Transfer> {
    let direction = symbol_direction(kind, Direction::DeviceToHost)?;
    Ok(Transfer::linear(inside_symbol(hip, symbol, bytes, offset)?, from, bytes, direction))
}

pub(super) fn from_symbol(
    hip: Call<'_>,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result<Transfer> {
    let direction = symbol_direction(kind, Direction::HostToDevice)?;
    Ok(Transfer::linear(to, inside_symbol(hip, symbol, bytes, offset)?, bytes, direction))
}

pub extern "C" fn hipMemcpyToSymbol(
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Status {
    call(|hip| hip.copy(to_symbol(hip, symbol, from, bytes, offset, kind)?, When::Now))
}

pub extern "C" fn hipMemcpyToSymbolAsync(
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| hip.copy(to_symbol(hip, symbol, from, bytes, offset, kind)?, When::In(stream)))
}

pub extern "C" fn hipMemcpyFromSymbol(
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Status {
    call(|hip| hip.copy(from_symbol(hip, to, symbol, bytes, offset, kind)?, When::Now))
}

pub extern "C" fn hipMemcpyFromSymbolAsync(
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Status {
    call(|hip| hip.copy(from_symbol(hip, to, symbol, bytes, offset, kind)?, When::In(stream)))
}

pub extern "C" fn hipGetSymbolAddress(address: Out<Address>, symbol: Address) -> Status {
    call(|hip| address.fill(|| Ok(code::variable_of(hip.runtime, hip.current(), symbol)?.0)))
}

pub extern "C" fn hipGetSymbolSize(size: Out<u64>, symbol: Address) -> Status {
    call(|hip| size.fill(|| Ok(code::variable_of(hip.runtime, hip.current(), symbol)?.1)))
}
