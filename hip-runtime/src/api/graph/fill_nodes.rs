//! Nodes that fill memory.

use super::nodes::*;
use crate::api::convert::fill;
use crate::api::prelude::*;
use crate::api::types::copy::{DriverFillParameters, FillParameters};
use crate::api::types::device::Context;
use crate::graph::memory_nodes;

pub(super) fn memset_task(hip: Call<'_>, given: Option<&FillParameters>) -> Result<Task> {
    let fill = fill::of_node(required(given, "the parameters")?)?;
    Ok(memory_nodes::fill(hip.runtime, fill)?.into())
}

/// From HIP 7 on, the driver-style calls take the same structure as the others.
///
/// # Safety
///
/// Unless it is null, `given` must point to the structure of the caller's HIP version.
unsafe fn driver_memset_task(hip: Call<'_>, given: Array<DriverFillParameters>) -> Result<Task> {
    // SAFETY: the caller's promise.
    let parameters = unsafe {
        if hip.abi() >= Abi::Hip7 {
            given.cast::<FillParameters>().read_one("the parameters")?
        } else {
            let DriverFillParameters {
                to,
                pitch,
                value,
                element_size,
                width,
                height,
            } = given.read_one("the parameters")?;
            FillParameters {
                to,
                element_size,
                height,
                pitch,
                value,
                width,
            }
        }
    };
    memset_task(hip, Some(&parameters))
}

#[entry_point(node = "4.3")]
unsafe fn hipGraphAddMemsetNode(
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
unsafe fn hipGraphMemsetNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    fill: Option<&FillParameters>,
) -> Result {
    set(node, || memset_task(hip, fill))
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphExecMemsetNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    fill: Option<&FillParameters>,
) -> Result {
    set_in_exec(exec, node, || memset_task(hip, fill))
}

#[entry_point(node = "4.4")]
fn hipGraphMemsetNodeGetParams(_: Call, node: Handle<Node>, answer: Out<FillParameters>) -> Result {
    get(node, answer, |task| match task.work {
        Work::Fill(given) => Some(fill::describe(given)),
        _ => None,
    })
}

#[entry_point(node = "5.6", sonames = [6, 7])]
unsafe fn hipDrvGraphAddMemsetNode(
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
unsafe fn hipDrvGraphExecMemsetNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    fill: Array<DriverFillParameters>,
    _context: Context,
) -> Result {
    set_in_exec(exec, node, || driver_memset_task(hip, fill))
}
