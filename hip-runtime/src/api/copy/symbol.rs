//! A program's device variables: where they are, and copies to and from them.

use crate::api::copy::linear::When;
use crate::api::prelude::*;
use crate::code;
use crate::transfer::{Direction, Transfer};

/// The address of `bytes` bytes at `offset` of a variable.
fn inside_symbol(hip: Call<'_>, symbol: Address, bytes: u64, offset: u64) -> Result<Address> {
    let (address, size) = code::variable_of(hip.devices, hip.current(), symbol)?;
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

pub(in crate::api) fn to_symbol(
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

pub(in crate::api) fn from_symbol(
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

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpyToSymbol_spt)]
fn hipMemcpyToSymbol(
    hip: Call,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    hip.copy(to_symbol(hip, symbol, from, bytes, offset, kind)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpyToSymbolAsync_spt)]
fn hipMemcpyToSymbolAsync(
    hip: Call,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(to_symbol(hip, symbol, from, bytes, offset, kind)?, When::In(stream))
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpyFromSymbol_spt)]
fn hipMemcpyFromSymbol(
    hip: Call,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    hip.copy(from_symbol(hip, to, symbol, bytes, offset, kind)?, When::Now)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpyFromSymbolAsync_spt)]
fn hipMemcpyFromSymbolAsync(
    hip: Call,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(from_symbol(hip, to, symbol, bytes, offset, kind)?, When::In(stream))
}

#[entry_point(node = "4.2")]
fn hipGetSymbolAddress(hip: Call, address: Out<Address>, symbol: Address) -> Result {
    address.fill(|| Ok(code::variable_of(hip.devices, hip.current(), symbol)?.0))
}

#[entry_point(node = "4.2")]
fn hipGetSymbolSize(hip: Call, size: Out<u64>, symbol: Address) -> Result {
    size.fill(|| Ok(code::variable_of(hip.devices, hip.current(), symbol)?.1))
}
