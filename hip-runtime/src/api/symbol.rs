//! A program's device variables: where they are, and copies to and from them.

use super::copy::When;
use super::prelude::*;
use crate::code;
use crate::memory::{Direction, Transfer};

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
