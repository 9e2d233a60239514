//! Empty nodes, and those for host functions, child graphs, events, semaphores and flags.

use super::*;
use crate::api::device::context::Context;
use crate::api::sharing::interop::{SemaphoreArrays, semaphore_task};
use crate::api::stream::values::{BatchOperation, batch_task};
use crate::event::{EVENTS, Event};
use crate::interop::Semaphore;
use coxa_core::work::HostFunction;

/// `hipHostNodeParams`.
#[repr(C)]
pub struct HostParameters(Option<HostFunction>, Address);

/// The parameters of a node that signals semaphores, or of one that waits for them.
#[repr(C)]
pub struct SemaphoreParameters {
    handles: Array<Handle<Semaphore>>,
    parameters: Array<u64>,
    count: c_uint,
}

/// `hipBatchMemOpNodeParams`.
#[repr(C)]
pub struct BatchParameters {
    context: Context,
    count: c_uint,
    operations: Array<BatchOperation>,
    flags: c_uint,
}

pub(super) fn host_task(given: Option<&HostParameters>) -> Result<Task> {
    let &HostParameters(function, data) = required(given, "the parameters")?;
    Ok(Work::Host(required(function, "the function")?, data).into())
}

pub(super) fn child_task(child: Handle<Graph>) -> Result<Task> {
    Ok(Work::Child(GRAPHS.get(child)?.embed()?).into())
}

pub(super) fn event_task(work: fn(Arc<Event>) -> Work, event: Handle<Event>) -> Result<Task> {
    Ok(work(EVENTS.get(event).map_err(|error| error.with_status(Status::InvalidValue))?).into())
}

pub(super) fn semaphores_task(
    hip: Call<'_>,
    work: fn(Vec<(Arc<Semaphore>, u64)>) -> Work,
    given: Option<&SemaphoreParameters>,
) -> Result<Task> {
    let &SemaphoreParameters { handles, parameters, count } = required(given, "the parameters")?;
    semaphore_task(hip, work, handles, parameters, count)
}

#[entry_point(node = "4.5")]
fn hipGraphAddHostNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&HostParameters>,
) -> Result {
    add(node, graph, after, count, || host_task(given))
}

#[entry_point(node = "4.5")]
fn hipGraphHostNodeSetParams(_: Call, node: Handle<Node>, given: Option<&HostParameters>) -> Result {
    set(node, || host_task(given))
}

#[entry_point(node = "4.5")]
fn hipGraphExecHostNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&HostParameters>,
) -> Result {
    set_in_exec(hip, exec, node, || host_task(given))
}

#[entry_point(node = "4.5")]
fn hipGraphAddEventRecordNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    event: Handle<Event>,
) -> Result {
    add(node, graph, after, count, || event_task(Work::Record, event))
}

#[entry_point(node = "4.5")]
fn hipGraphEventRecordNodeSetEvent(_: Call, node: Handle<Node>, event: Handle<Event>) -> Result {
    set(node, || event_task(Work::Record, event))
}

#[entry_point(node = "4.5")]
fn hipGraphExecEventRecordNodeSetEvent(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    event: Handle<Event>,
) -> Result {
    set_in_exec(hip, exec, node, || event_task(Work::Record, event))
}

#[entry_point(node = "4.5")]
fn hipGraphAddEventWaitNode(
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
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    event: Handle<Event>,
) -> Result {
    set_in_exec(hip, exec, node, || event_task(Work::Wait, event))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphAddExternalSemaphoresSignalNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&SemaphoreParameters>,
) -> Result {
    add(node, graph, after, count, || semaphores_task(hip, Work::SignalSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExternalSemaphoresSignalNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set(node, || semaphores_task(hip, Work::SignalSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExecExternalSemaphoresSignalNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set_in_exec(hip, exec, node, || semaphores_task(hip, Work::SignalSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphAddExternalSemaphoresWaitNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&SemaphoreParameters>,
) -> Result {
    add(node, graph, after, count, || semaphores_task(hip, Work::WaitSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExternalSemaphoresWaitNodeSetParams(
    hip: Call,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set(node, || semaphores_task(hip, Work::WaitSemaphores, given))
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExecExternalSemaphoresWaitNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&SemaphoreParameters>,
) -> Result {
    set_in_exec(hip, exec, node, || semaphores_task(hip, Work::WaitSemaphores, given))
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipGraphAddBatchMemOpNode(
    hip: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    given: Option<&BatchParameters>,
) -> Result {
    add(node, graph, after, count, || {
        required(given, "the parameters")
            .and_then(|given| batch_task(hip, given.operations, given.count, given.flags))
    })
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipGraphBatchMemOpNodeSetParams(hip: Call, node: Handle<Node>, given: Option<&BatchParameters>) -> Result {
    set(node, || {
        required(given, "the parameters")
            .and_then(|given| batch_task(hip, given.operations, given.count, given.flags))
    })
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipGraphExecBatchMemOpNodeSetParams(
    hip: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&BatchParameters>,
) -> Result {
    set_in_exec(hip, exec, node, || {
        required(given, "the parameters")
            .and_then(|given| batch_task(hip, given.operations, given.count, given.flags))
    })
}

#[entry_point(node = "4.4")]
fn hipGraphAddEmptyNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
) -> Result {
    add(node, graph, after, count, || Ok(Work::Empty.into()))
}

#[entry_point(node = "4.5")]
fn hipGraphAddChildGraphNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    child: Handle<Graph>,
) -> Result {
    add(node, graph, after, count, || child_task(child))
}

#[entry_point(node = "4.5")]
fn hipGraphExecChildGraphNodeSetParams(
    _: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    child: Handle<Graph>,
) -> Result {
    EXECS.get(exec)?.set_child(node, &*GRAPHS.get(child)?)
}

/// Answers with something of a node's work, if it is of the kind that `read` is for.
fn get_work<T>(node: Handle<Node>, answer: Out<T>, read: impl FnOnce(&Work) -> Option<T>) -> Result {
    let task = Graph::of(node)?.task(node)?;
    answer.set(read(&task.work).ok_or_else(|| task.wrong_kind())?)
}

#[entry_point(node = "4.5")]
fn hipGraphChildGraphNodeGetGraph(_: Call, node: Handle<Node>, child: Out<Handle<Graph>>) -> Result {
    get_work(node, child, |work| if let Work::Child(graph) = work { Some(graph.handle) } else { None })
}

#[entry_point(node = "4.5")]
fn hipGraphHostNodeGetParams(_: Call, node: Handle<Node>, answer: Out<HostParameters>) -> Result {
    get_work(node, answer, |work| {
        if let Work::Host(function, data) = *work { Some(HostParameters(Some(function), data)) } else { None }
    })
}

#[entry_point(node = "4.5")]
fn hipGraphEventRecordNodeGetEvent(_: Call, node: Handle<Node>, event: Out<Handle<Event>>) -> Result {
    get_work(node, event, |work| if let Work::Record(event) = work { Some(event.handle) } else { None })
}

#[entry_point(node = "4.5")]
fn hipGraphEventWaitNodeGetEvent(_: Call, node: Handle<Node>, event: Out<Handle<Event>>) -> Result {
    get_work(node, event, |work| if let Work::Wait(event) = work { Some(event.handle) } else { None })
}

fn describe_semaphores(task: &Task) -> Result<SemaphoreParameters> {
    let SemaphoreArrays { handles, parameters } = task.description()?;
    Ok(SemaphoreParameters {
        handles: Array::of(handles),
        parameters: Array::of(parameters),
        count: handles.len() as c_uint,
    })
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExternalSemaphoresSignalNodeGetParams(
    _: Call,
    node: Handle<Node>,
    answer: Out<SemaphoreParameters>,
) -> Result {
    get(node, NodeKind::SemaphoreSignal, answer, describe_semaphores)
}

#[entry_point(node = "5.3", sonames = [6, 7])]
fn hipGraphExternalSemaphoresWaitNodeGetParams(
    _: Call,
    node: Handle<Node>,
    answer: Out<SemaphoreParameters>,
) -> Result {
    get(node, NodeKind::SemaphoreWait, answer, describe_semaphores)
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipGraphBatchMemOpNodeGetParams(hip: Call, node: Handle<Node>, answer: Out<BatchParameters>) -> Result {
    get(node, NodeKind::BatchMemOp, answer, |task| {
        let operations: &Vec<BatchOperation> = task.description()?;
        let (context, count) = (Context::of(hip.current().index()), operations.len() as c_uint);
        Ok(BatchParameters { context, count, operations: Array::of(operations), flags: 0 })
    })
}
