//! A program's device variables: where they are, and copies to and from them.

use crate::api::convert::copy::{from_symbol, to_symbol};
use crate::api::prelude::*;
use crate::code;

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpyToSymbol_spt)]
unsafe fn hipMemcpyToSymbol(
    hip: Call,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    hip.copy(
        to_symbol(hip, symbol, from, bytes, offset, kind)?,
        When::Now,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpyToSymbolAsync_spt)]
unsafe fn hipMemcpyToSymbolAsync(
    hip: Call,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(
        to_symbol(hip, symbol, from, bytes, offset, kind)?,
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipMemcpyFromSymbol_spt)]
unsafe fn hipMemcpyFromSymbol(
    hip: Call,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    hip.copy(
        from_symbol(hip, to, symbol, bytes, offset, kind)?,
        When::Now,
    )
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.3", name = hipMemcpyFromSymbolAsync_spt)]
unsafe fn hipMemcpyFromSymbolAsync(
    hip: Call,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
    stream: Handle<Stream>,
) -> Result {
    hip.copy(
        from_symbol(hip, to, symbol, bytes, offset, kind)?,
        When::In(stream),
    )
}

#[entry_point(node = "4.2")]
fn hipGetSymbolAddress(hip: Call, address: Out<Address>, symbol: Address) -> Result {
    address.fill(|| Ok(code::variable_of(hip.runtime.devices, hip.current(), symbol)?.0))
}

#[entry_point(node = "4.2")]
fn hipGetSymbolSize(hip: Call, size: Out<u64>, symbol: Address) -> Result {
    size.fill(|| Ok(code::variable_of(hip.runtime.devices, hip.current(), symbol)?.1))
}
