//! Nodes that copy memory.
//!
//! A node's pointers say where it runs, so the driver-style calls have no use for their context.

use super::nodes::*;
use crate::api::convert::copy::{self, copy_3d, from_symbol, linear, to_symbol};
use crate::api::convert::driver_copy;
use crate::api::prelude::*;
use crate::api::types::copy::{Copy3d, DriverCopy3d};
use crate::api::types::device::Context;
use crate::graph::memory_nodes;
use crate::transfer::{Direction, Transfer};

pub(super) fn copy_task(hip: Call<'_>, copy: Option<&Copy3d>) -> Result<Task> {
    let copy = required(copy, "the parameters")?;
    let work = memory_nodes::copy(hip.runtime, copy_3d(hip, copy)?)?;
    Ok(Task::described(work, *copy))
}

fn linear_task(hip: Call<'_>, transfer: Transfer) -> Result<Task> {
    let distance = transfer.to.address.abs_diff(transfer.from.address);
    ensure!(
        distance >= transfer.extent.width,
        InvalidValue,
        "the two ends of the copy overlap"
    );
    Ok(memory_nodes::copy(hip.runtime, transfer)?.into())
}

/// `other` is the end that is not the symbol.
fn symbol_task(hip: Call<'_>, other: Address, transfer: Transfer) -> Result<Task> {
    let memory = &hip.runtime.memory;
    let is_known = memory.allocations.find(other).is_some() || memory.graphs.contains(other);
    ensure!(
        is_known || transfer.direction != Direction::DeviceToDevice,
        InvalidValue,
        "the copy is DeviceToDevice, but {other:#x} is not device memory"
    );
    Ok(memory_nodes::copy(hip.runtime, transfer)?.into())
}

/// A copy node's parameters, as the application gave them if it gave them in this form.
fn parameters_of(task: &Task) -> Option<Copy3d> {
    let Work::Copy(transfer) = task.work else {
        return None;
    };
    Some(
        task.description()
            .copied()
            .unwrap_or_else(|_| copy::describe(transfer)),
    )
}

#[entry_point(node = "4.3")]
unsafe fn hipGraphAddMemcpyNode(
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
unsafe fn hipGraphMemcpyNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    copy: Option<&Copy3d>,
) -> Result {
    set(node, || copy_task(hip, copy))
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphExecMemcpyNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    copy: Option<&Copy3d>,
) -> Result {
    set_in_exec(exec, node, || copy_task(hip, copy))
}

#[entry_point(node = "4.4")]
fn hipGraphMemcpyNodeGetParams(_: Call, node: Handle<Node>, answer: Out<Copy3d>) -> Result {
    get(node, answer, parameters_of)
}

#[entry_point(node = "4.3")]
unsafe fn hipGraphAddMemcpyNode1D(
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
    add(node, graph, after, count, || {
        linear_task(hip, linear(to, from, bytes, kind)?)
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphMemcpyNodeSetParams1D(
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
unsafe fn hipGraphExecMemcpyNodeSetParams1D(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    to: Address,
    from: Address,
    bytes: u64,
    kind: u32,
) -> Result {
    set_in_exec(exec, node, || {
        linear_task(hip, linear(to, from, bytes, kind)?)
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphAddMemcpyNodeToSymbol(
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
        symbol_task(
            hip,
            from,
            to_symbol(hip, symbol, from, bytes, offset, kind)?,
        )
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphMemcpyNodeSetParamsToSymbol(
    hip: Call,
    node: Handle<Node>,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set(node, || {
        symbol_task(
            hip,
            from,
            to_symbol(hip, symbol, from, bytes, offset, kind)?,
        )
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphExecMemcpyNodeSetParamsToSymbol(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    symbol: Address,
    from: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set_in_exec(exec, node, || {
        symbol_task(
            hip,
            from,
            to_symbol(hip, symbol, from, bytes, offset, kind)?,
        )
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphAddMemcpyNodeFromSymbol(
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
unsafe fn hipGraphMemcpyNodeSetParamsFromSymbol(
    hip: Call,
    node: Handle<Node>,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set(node, || {
        symbol_task(hip, to, from_symbol(hip, to, symbol, bytes, offset, kind)?)
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphExecMemcpyNodeSetParamsFromSymbol(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    to: Address,
    symbol: Address,
    bytes: u64,
    offset: u64,
    kind: u32,
) -> Result {
    set_in_exec(exec, node, || {
        symbol_task(hip, to, from_symbol(hip, to, symbol, bytes, offset, kind)?)
    })
}

#[entry_point(node = "5.6", sonames = [6, 7])]
unsafe fn hipDrvGraphAddMemcpyNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    copy: Array<DriverCopy3d>,
    _context: Context,
) -> Result {
    add(node, graph, after, count, || {
        copy_task(hip, Some(&driver_copy::read_3d(hip.abi(), copy)?))
    })
}

#[entry_point(node = "6.0", sonames = [6, 7])]
unsafe fn hipDrvGraphMemcpyNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    copy: Array<DriverCopy3d>,
) -> Result {
    set(node, || {
        copy_task(hip, Some(&driver_copy::read_3d(hip.abi(), copy)?))
    })
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipDrvGraphExecMemcpyNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    copy: Array<DriverCopy3d>,
    _context: Context,
) -> Result {
    set_in_exec(exec, node, || {
        copy_task(hip, Some(&driver_copy::read_3d(hip.abi(), copy)?))
    })
}

#[entry_point(node = "6.0", sonames = [6, 7])]
fn hipDrvGraphMemcpyNodeGetParams(
    hip: Call,
    node: Handle<Node>,
    answer: Out<DriverCopy3d>,
) -> Result {
    get(node, answer, |task| {
        Some(driver_copy::describe(hip, &parameters_of(task)?))
    })
}
