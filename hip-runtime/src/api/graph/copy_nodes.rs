//! Nodes that copy or fill memory.

use super::*;
use crate::api::copy::driver::DriverCopy3d;
use crate::api::copy::fill::pitched;
use crate::api::copy::linear::linear;
use crate::api::copy::pitched::Copy3d;
use crate::api::copy::symbol::{from_symbol, to_symbol};
use crate::api::device::context::Context;
use crate::transfer::{Direction, Fill, Transfer};

fn described_copy(hip: Call<'_>, transfer: Transfer, description: Copy3d) -> Result<Task> {
    ensure!(transfer.extent.bytes() != 0, InvalidValue, "a node cannot copy 0 bytes");
    transfer.check(&hip)?;
    Ok(Task::described(Work::Copy(transfer), description))
}

pub(in crate::api) fn transfer_task(hip: Call<'_>, transfer: Transfer) -> Result<Task> {
    described_copy(hip, transfer, Copy3d::of(transfer))
}

pub(super) fn copy_task(hip: Call<'_>, copy: Option<&Copy3d>) -> Result<Task> {
    let copy = required(copy, "the parameters")?;
    described_copy(hip, copy.transfer(hip)?, *copy)
}

fn linear_task(hip: Call<'_>, transfer: Transfer) -> Result<Task> {
    let (to, from, bytes) = (transfer.to.address, transfer.from.address, transfer.extent.width);
    ensure!(to.abs_diff(from) >= bytes, InvalidValue, "the two ends of the copy overlap");
    transfer_task(hip, transfer)
}

/// `other` is the end that is not the symbol.
fn symbol_task(hip: Call<'_>, other: Address, transfer: Transfer) -> Result<Task> {
    let is_known = hip.memory.allocations.find(other).is_some() || hip.memory.graphs.contains(other);
    ensure!(
        is_known || transfer.direction != Direction::DeviceToDevice,
        InvalidValue,
        "the copy is DeviceToDevice, but {other:#x} is not device memory"
    );
    transfer_task(hip, transfer)
}

fn driver_copy_task(hip: Call<'_>, copy: Array<DriverCopy3d>) -> Result<Task> {
    copy_task(hip, Some(&DriverCopy3d::read(copy, hip.abi())?))
}

/// `hipMemsetParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct FillParameters {
    to: Address,
    element_size: c_uint,
    height: u64,
    pitch: u64,
    value: c_uint,
    width: u64,
}

/// `HIP_MEMSET_NODE_PARAMS`, which the driver-style calls take before HIP 7.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct DriverFillParameters {
    to: Address,
    pitch: u64,
    value: c_uint,
    element_size: c_uint,
    width: u64,
    height: u64,
}

pub(in crate::api) fn fill_task(hip: Call<'_>, fill: Fill) -> Result<Task> {
    fill.check(&hip)?;
    let Fill { to, extent, value, element_size } = fill;
    let (height, width) = (extent.height * extent.depth, extent.width / u64::from(element_size));
    let description = FillParameters {
        to: to.address,
        element_size,
        height,
        pitch: to.pitch,
        value: value as c_uint,
        width,
    };
    Ok(Task::described(Work::Fill(fill), description))
}

pub(super) fn memset_task(hip: Call<'_>, given: Option<&FillParameters>) -> Result<Task> {
    let &FillParameters { to, element_size, height, pitch, value, width } =
        required(given, "the parameters")?;
    ensure!(matches!(element_size, 1 | 2 | 4), InvalidValue, "the element size must be 1, 2 or 4");
    ensure!(width != 0 && height != 0, InvalidValue, "a node cannot fill 0 bytes");
    // One row needs no pitch.
    let mut fill =
        pitched(to, if height == 1 { u64::MAX } else { pitch }, value.into(), element_size, width, height)?;
    fill.to.pitch = pitch;
    fill_task(hip, fill)
}

fn driver_memset_task(hip: Call<'_>, given: Array<DriverFillParameters>) -> Result<Task> {
    if hip.abi() >= Abi::Hip7 {
        return memset_task(hip, given.cast().get(1, "the parameters")?.first());
    }
    let DriverFillParameters { to, pitch, value, element_size, width, height } =
        given.get(1, "the parameters")?[0];
    memset_task(hip, Some(&FillParameters { to, element_size, height, pitch, value, width }))
}

#[entry_point(node = "4.3")]
fn hipGraphAddMemcpyNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    copy: Option<&Copy3d>,
) -> Result {
    add(node, graph, after, count, || copy_task(hip, copy))
}

#[entry_point(node = "4.4")]
fn hipGraphMemcpyNodeSetParams(hip: Call, node: Handle<Node>, copy: Option<&Copy3d>) -> Result {
    set(node, || copy_task(hip, copy))
}

#[entry_point(node = "4.5")]
fn hipGraphExecMemcpyNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    copy: Option<&Copy3d>,
) -> Result {
    set_in_exec(hip, exec, node, || copy_task(hip, copy))
}

#[entry_point(node = "4.3")]
fn hipGraphAddMemcpyNode1D(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
) -> Result {
    add(node, graph, after, count, || linear_task(hip, linear(to, from, bytes, kind)?))
}

#[entry_point(node = "4.5")]
fn hipGraphMemcpyNodeSetParams1D(
    hip: Call,
    node: Handle<Node>,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
) -> Result {
    set(node, || linear_task(hip, linear(to, from, bytes, kind)?))
}

#[entry_point(node = "4.5")]
fn hipGraphExecMemcpyNodeSetParams1D(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
) -> Result {
    set_in_exec(hip, exec, node, || linear_task(hip, linear(to, from, bytes, kind)?))
}

#[entry_point(node = "4.5")]
fn hipGraphAddMemcpyNodeToSymbol(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    add(node, graph, after, count, || {
        symbol_task(hip, from, to_symbol(hip, symbol, from, bytes, offset, kind)?)
    })
}

#[entry_point(node = "4.5")]
fn hipGraphMemcpyNodeSetParamsToSymbol(
    hip: Call,
    node: Handle<Node>,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set(node, || symbol_task(hip, from, to_symbol(hip, symbol, from, bytes, offset, kind)?))
}

#[entry_point(node = "4.5")]
fn hipGraphExecMemcpyNodeSetParamsToSymbol(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set_in_exec(hip, exec, node, || {
        symbol_task(hip, from, to_symbol(hip, symbol, from, bytes, offset, kind)?)
    })
}

#[entry_point(node = "4.5")]
fn hipGraphAddMemcpyNodeFromSymbol(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    add(node, graph, after, count, || {
        symbol_task(hip, to, from_symbol(hip, to, symbol, bytes, offset, kind)?)
    })
}

#[entry_point(node = "4.5")]
fn hipGraphMemcpyNodeSetParamsFromSymbol(
    hip: Call,
    node: Handle<Node>,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set(node, || symbol_task(hip, to, from_symbol(hip, to, symbol, bytes, offset, kind)?))
}

#[entry_point(node = "4.5")]
fn hipGraphExecMemcpyNodeSetParamsFromSymbol(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set_in_exec(hip, exec, node, || symbol_task(hip, to, from_symbol(hip, to, symbol, bytes, offset, kind)?))
}

#[entry_point(node = "4.3")]
fn hipGraphAddMemsetNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    fill: Option<&FillParameters>,
) -> Result {
    add(node, graph, after, count, || memset_task(hip, fill))
}

#[entry_point(node = "4.4")]
fn hipGraphMemsetNodeSetParams(hip: Call, node: Handle<Node>, fill: Option<&FillParameters>) -> Result {
    set(node, || memset_task(hip, fill))
}

#[entry_point(node = "4.5")]
fn hipGraphExecMemsetNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    fill: Option<&FillParameters>,
) -> Result {
    set_in_exec(hip, exec, node, || memset_task(hip, fill))
}

#[entry_point(node = "4.4")]
fn hipGraphMemcpyNodeGetParams(_: Call, node: Handle<Node>, answer: Out<Copy3d>) -> Result {
    get(node, NodeKind::Memcpy, answer, |task| task.description().copied())
}

#[entry_point(node = "4.4")]
fn hipGraphMemsetNodeGetParams(_: Call, node: Handle<Node>, answer: Out<FillParameters>) -> Result {
    get(node, NodeKind::Memset, answer, |task| task.description().copied())
}

// A node's pointers say where it runs, so the driver-style calls have no use for their context.

#[entry_point(node = "5.6", sonames = [6, 7])]
fn hipDrvGraphAddMemcpyNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    copy: Array<DriverCopy3d>,
    _context: Context,
) -> Result {
    add(node, graph, after, count, || driver_copy_task(hip, copy))
}

#[entry_point(node = "6.0", sonames = [6, 7])]
fn hipDrvGraphMemcpyNodeGetParams(hip: Call, node: Handle<Node>, answer: Out<DriverCopy3d>) -> Result {
    get(node, NodeKind::Memcpy, answer, |task| Ok(DriverCopy3d::of(hip, task.description()?)))
}

#[entry_point(node = "6.0", sonames = [6, 7])]
fn hipDrvGraphMemcpyNodeSetParams(hip: Call, node: Handle<Node>, copy: Array<DriverCopy3d>) -> Result {
    set(node, || driver_copy_task(hip, copy))
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipDrvGraphExecMemcpyNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    copy: Array<DriverCopy3d>,
    _context: Context,
) -> Result {
    set_in_exec(hip, exec, node, || driver_copy_task(hip, copy))
}

#[entry_point(node = "5.6", sonames = [6, 7])]
fn hipDrvGraphAddMemsetNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    fill: Array<DriverFillParameters>,
    _context: Context,
) -> Result {
    add(node, graph, after, count, || driver_memset_task(hip, fill))
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipDrvGraphExecMemsetNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    fill: Array<DriverFillParameters>,
    _context: Context,
) -> Result {
    set_in_exec(hip, exec, node, || driver_memset_task(hip, fill))
}
