//! The calls that take a node of any type.

use super::allocation_nodes::add_allocation;
use super::copy_nodes::copy_task;
use super::fill_nodes::memset_task;
use super::kernel_nodes::kernel_task;
use super::nodes::*;
use super::other_nodes::{child_task, host_task};
use super::synchronization_nodes::{event_task, semaphores_task};
use crate::api::prelude::*;
use crate::api::types::graph::{NodeParameters, node_type};
use crate::graph::memory_nodes;

#[entry_point(node = "5.5", sonames = [6, 7])]
unsafe fn hipGraphAddNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: InOut<NodeParameters>,
) -> Result {
    let mut parameters = given.read("the parameters")?;
    if parameters.kind != node_type::MEM_ALLOC {
        return add(node, graph, after, count, || task_of(hip, &parameters));
    }
    let allocation = &mut parameters.of_kind.allocation;
    allocation.address = add_allocation(hip, node, graph, after, count, allocation)?;
    given.write(parameters);
    Ok(())
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipGraphNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&NodeParameters>,
) -> Result {
    set(node, || {
        task_of(hip, changeable(required(given, "the parameters")?)?)
    })
}

#[entry_point(node = "6.2", sonames = [6, 7])]
unsafe fn hipGraphExecNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&NodeParameters>,
) -> Result {
    let given = required(given, "the parameters")?;
    if given.kind == node_type::GRAPH {
        return EXECS
            .get(exec)?
            .set_child(node, &*GRAPHS.get(given.of_kind.child)?);
    }
    set_in_exec(exec, node, || task_of(hip, changeable(given)?))
}

#[entry_point(node = "4.5")]
fn hipGraphNodeGetType(hip: Call, node: Handle<Node>, kind: Out<u32>) -> Result {
    // HIP 5.2 counts the types from 1 and 5.7 from 0, under one soname. Debian 12 has 5.2.
    let first = if hip.abi() == Abi::Hip5 { 1 } else { 0 };
    kind.set(first + Graph::of(node)?.task(node)?.kind() as u32)
}

fn changeable(given: &NodeParameters) -> Result<&NodeParameters> {
    let is_memory = matches!(given.kind, node_type::MEM_ALLOC | node_type::MEM_FREE);
    ensure!(
        !is_memory,
        NotSupported,
        "a node that allocates or frees cannot be changed"
    );
    Ok(given)
}

/// The task of any node but an allocation, whose parameters also take a result.
///
/// # Safety
///
/// The member of the union that `kind` names must be set, and its pointers must be as HIP's
/// reference says.
unsafe fn task_of(
    hip: Call<'_>,
    NodeParameters { kind, of_kind, .. }: &NodeParameters,
) -> Result<Task> {
    // SAFETY: each arm reads the member that `kind` names, and the caller answers for its pointers.
    unsafe {
        match *kind {
            node_type::KERNEL => kernel_task(hip, Some(&of_kind.kernel)),
            node_type::MEMCPY => copy_task(hip, Some(&of_kind.copy.copy)),
            node_type::MEMSET => memset_task(hip, Some(&of_kind.fill)),
            node_type::HOST => host_task(Some(&of_kind.host)),
            node_type::GRAPH => child_task(of_kind.child),
            node_type::EMPTY => Ok(Work::Empty.into()),
            node_type::WAIT_EVENT => event_task(Work::Wait, of_kind.event),
            node_type::EVENT_RECORD => event_task(Work::Record, of_kind.event),
            node_type::SEMAPHORE_SIGNAL => {
                semaphores_task(hip, Work::SignalSemaphores, Some(&of_kind.semaphores))
            }
            node_type::SEMAPHORE_WAIT => {
                semaphores_task(hip, Work::WaitSemaphores, Some(&of_kind.semaphores))
            }
            node_type::MEM_FREE => {
                Ok(memory_nodes::free(hip.runtime, of_kind.address_to_free)?.into())
            }
            other => Err(error!(
                InvalidValue,
                "hipGraphNodeParams has no member for node type {}", other as i32
            )),
        }
    }
}
