//! Nodes for events, for external semaphores, and for values in memory.

use super::nodes::*;
use crate::api::convert::semaphore::{SemaphoreWork, Semaphores};
use crate::api::convert::value::batch_task;
use crate::api::prelude::*;
use crate::api::types::device::Context;
use crate::api::types::graph::{BatchParameters, SemaphoreParameters};
use crate::api::types::stream::BatchOperation;
use crate::event::{EVENTS, Event};

/// `work` is `Work::Record` or `Work::Wait`.
pub(super) fn event_task(work: fn(Arc<Event>) -> Work, event: Handle<Event>) -> Result<Task> {
    let event = EVENTS
        .get(event)
        .map_err(|error| error.with_status(Status::InvalidValue))?;
    Ok(work(event).into())
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphAddEventRecordNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    event: Handle<Event>,
) -> Result {
    add(node, graph, after, count, || {
        event_task(Work::Record, event)
    })
}

#[entry_point(node = "4.5")]
fn hipGraphEventRecordNodeSetEvent(_: Call, node: Handle<Node>, event: Handle<Event>) -> Result {
    set(node, || event_task(Work::Record, event))
}

#[entry_point(node = "4.5")]
fn hipGraphExecEventRecordNodeSetEvent(
    _: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    event: Handle<Event>,
) -> Result {
    set_in_exec(exec, node, || event_task(Work::Record, event))
}

#[entry_point(node = "4.5")]
fn hipGraphEventRecordNodeGetEvent(
    _: Call,
    node: Handle<Node>,
    event: Out<Handle<Event>>,
) -> Result {
    get(node, event, |task| match &task.work {
        Work::Record(event) => Some(event.handle),
        _ => None,
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphAddEventWaitNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    event: Handle<Event>,
) -> Result {
    add(node, graph, after, count, || event_task(Work::Wait, event))
}

#[entry_point(node = "4.5")]
fn hipGraphEventWaitNodeSetEvent(_: Call, node: Handle<Node>, event: Handle<Event>) -> Result {
    set(node, || event_task(Work::Wait, event))
}

#[entry_point(node = "4.5")]
fn hipGraphExecEventWaitNodeSetEvent(
    _: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    event: Handle<Event>,
) -> Result {
    set_in_exec(exec, node, || event_task(Work::Wait, event))
}

#[entry_point(node = "4.5")]
fn hipGraphEventWaitNodeGetEvent(_: Call, node: Handle<Node>, event: Out<Handle<Event>>) -> Result {
    get(node, event, |task| match &task.work {
        Work::Wait(event) => Some(event.handle),
        _ => None,
    })
}

/// # Safety
///
/// As for [`Semaphores::read`].
pub(super) unsafe fn semaphores_task(
    hip: Call<'_>,
    work: SemaphoreWork,
    given: Option<&SemaphoreParameters>,
) -> Result<Task> {
    // SAFETY: the caller answers for the arrays.
    let semaphores = unsafe { Semaphores::read(hip.abi(), required(given, "the parameters")?) }?;
    semaphores.into_task(work)
}

#[entry_point(node = "5.3", sonames = [6, 7])]
unsafe fn hipGraphAddExternalSemaphoresSignalNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&SemaphoreParameters>,
) -> Result {
    add(node, graph, after, count, || {
        semaphores_task(hip, Work::SignalSemaphores, given)
    })
}

#[entry_point(node = "5.3", sonames = [6, 7])]
unsafe fn hipGraphExternalSemaphoresSignalNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set(node, || semaphores_task(hip, Work::SignalSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
unsafe fn hipGraphExecExternalSemaphoresSignalNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set_in_exec(exec, node, || {
        semaphores_task(hip, Work::SignalSemaphores, given)
    })
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExternalSemaphoresSignalNodeGetParams(
    _: Call,
    node: Handle<Node>,
    answer: Out<SemaphoreParameters>,
) -> Result {
    get(node, answer, |task| match task.kind() {
        NodeKind::SemaphoreSignal => Semaphores::describe(task).ok(),
        _ => None,
    })
}

#[entry_point(node = "5.3", sonames = [6, 7])]
unsafe fn hipGraphAddExternalSemaphoresWaitNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&SemaphoreParameters>,
) -> Result {
    add(node, graph, after, count, || {
        semaphores_task(hip, Work::WaitSemaphores, given)
    })
}

#[entry_point(node = "5.3", sonames = [6, 7])]
unsafe fn hipGraphExternalSemaphoresWaitNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set(node, || semaphores_task(hip, Work::WaitSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
unsafe fn hipGraphExecExternalSemaphoresWaitNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set_in_exec(exec, node, || {
        semaphores_task(hip, Work::WaitSemaphores, given)
    })
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExternalSemaphoresWaitNodeGetParams(
    _: Call,
    node: Handle<Node>,
    answer: Out<SemaphoreParameters>,
) -> Result {
    get(node, answer, |task| match task.kind() {
        NodeKind::SemaphoreWait => Semaphores::describe(task).ok(),
        _ => None,
    })
}

/// # Safety
///
/// The parameters must have as many operations as they say.
unsafe fn batch_node_task(hip: Call<'_>, given: Option<&BatchParameters>) -> Result<Task> {
    let given = required(given, "the parameters")?;
    // SAFETY: the caller's promise.
    unsafe { batch_task(hip, given.operations, given.count, given.flags) }
}

#[entry_point(node = "6.4", sonames = [6, 7])]
unsafe fn hipGraphAddBatchMemOpNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&BatchParameters>,
) -> Result {
    add(node, graph, after, count, || batch_node_task(hip, given))
}

#[entry_point(node = "6.4", sonames = [6, 7])]
unsafe fn hipGraphBatchMemOpNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&BatchParameters>,
) -> Result {
    set(node, || batch_node_task(hip, given))
}

#[entry_point(node = "6.4", sonames = [6, 7])]
unsafe fn hipGraphExecBatchMemOpNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&BatchParameters>,
) -> Result {
    set_in_exec(exec, node, || batch_node_task(hip, given))
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipGraphBatchMemOpNodeGetParams(
    hip: Call,
    node: Handle<Node>,
    answer: Out<BatchParameters>,
) -> Result {
    get(node, answer, |task| {
        let operations: &Vec<BatchOperation> = task.description().ok()?;
        Some(BatchParameters {
            context: Context::of(hip.current().index()),
            count: operations.len() as c_uint,
            operations: Array::of(operations),
            flags: 0,
        })
    })
}
