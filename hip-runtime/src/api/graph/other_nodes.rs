//! Empty nodes, and those for host functions, child graphs, events, semaphores and flags.

use super::*;
use crate::api::context::Context;
use crate::api::flag::{BatchOperation, batch_task};
use crate::api::interop::{SemaphoreArrays, semaphore_task};
use crate::event::{EVENTS, Event};
use crate::interop::Semaphore;
use crate::stream::HostFunction;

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
    work: fn(Vec<(Arc<Semaphore>, u64)>) -> Work,
    given: Option<&SemaphoreParameters>,
) -> Result<Task> {
    let &SemaphoreParameters { handles, parameters, count } = required(given, "the parameters")?;
    semaphore_task(work, handles, parameters, count)
}

node_calls! {
    hipGraphAddHostNode, hipGraphHostNodeSetParams, hipGraphExecHostNodeSetParams:
        |_, given: Option<&HostParameters>| host_task(given);
    hipGraphAddEventRecordNode, hipGraphEventRecordNodeSetEvent, hipGraphExecEventRecordNodeSetEvent:
        |_, event: Handle<Event>| event_task(Work::Record, event);
    hipGraphAddEventWaitNode, hipGraphEventWaitNodeSetEvent, hipGraphExecEventWaitNodeSetEvent:
        |_, event: Handle<Event>| event_task(Work::Wait, event);
    hipGraphAddExternalSemaphoresSignalNode, hipGraphExternalSemaphoresSignalNodeSetParams, hipGraphExecExternalSemaphoresSignalNodeSetParams:
        |_, given: Option<&SemaphoreParameters>| semaphores_task(Work::SignalSemaphores, given);
    hipGraphAddExternalSemaphoresWaitNode, hipGraphExternalSemaphoresWaitNodeSetParams, hipGraphExecExternalSemaphoresWaitNodeSetParams:
        |_, given: Option<&SemaphoreParameters>| semaphores_task(Work::WaitSemaphores, given);
    hipGraphAddBatchMemOpNode, hipGraphBatchMemOpNodeSetParams, hipGraphExecBatchMemOpNodeSetParams:
        |hip, given: Option<&BatchParameters>|
        required(given, "the parameters").and_then(|given| batch_task(hip, given.operations, given.count, given.flags));
}

pub extern "C" fn hipGraphAddEmptyNode(
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
) -> Status {
    call(|_| add(node, graph, after, count, || Ok(Work::Empty.into())))
}

pub extern "C" fn hipGraphAddChildGraphNode(
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    child: Handle<Graph>,
) -> Status {
    call(|_| add(node, graph, after, count, || child_task(child)))
}

pub extern "C" fn hipGraphExecChildGraphNodeSetParams(
    exec: Handle<Exec>,
    node: Handle<Node>,
    child: Handle<Graph>,
) -> Status {
    call(|hip| EXECS.get(exec)?.set_child(hip.runtime, node, &*GRAPHS.get(child)?))
}

/// Answers with something of a node's work, if it is of the kind that `read` is for.
fn get_work<T>(node: Handle<Node>, answer: Out<T>, read: impl FnOnce(&Work) -> Option<T>) -> Result {
    let task = Graph::of(node)?.task(node)?;
    answer.set(read(&task.work).ok_or_else(|| task.wrong_kind())?)
}

pub extern "C" fn hipGraphChildGraphNodeGetGraph(node: Handle<Node>, child: Out<Handle<Graph>>) -> Status {
    call(|_| {
        get_work(node, child, |work| if let Work::Child(graph) = work { Some(graph.handle) } else { None })
    })
}

pub extern "C" fn hipGraphHostNodeGetParams(node: Handle<Node>, answer: Out<HostParameters>) -> Status {
    call(|_| {
        get_work(node, answer, |work| {
            if let Work::Host(function, data) = *work {
                Some(HostParameters(Some(function), data))
            } else {
                None
            }
        })
    })
}

pub extern "C" fn hipGraphEventRecordNodeGetEvent(node: Handle<Node>, event: Out<Handle<Event>>) -> Status {
    call(|_| {
        get_work(node, event, |work| if let Work::Record(event) = work { Some(event.handle) } else { None })
    })
}

pub extern "C" fn hipGraphEventWaitNodeGetEvent(node: Handle<Node>, event: Out<Handle<Event>>) -> Status {
    call(|_| {
        get_work(node, event, |work| if let Work::Wait(event) = work { Some(event.handle) } else { None })
    })
}

fn describe_semaphores(task: &Task) -> Result<SemaphoreParameters> {
    let SemaphoreArrays { handles, parameters } = task.description()?;
    Ok(SemaphoreParameters {
        handles: Array::of(handles),
        parameters: Array::of(parameters),
        count: handles.len() as c_uint,
    })
}

pub extern "C" fn hipGraphExternalSemaphoresSignalNodeGetParams(
    node: Handle<Node>,
    answer: Out<SemaphoreParameters>,
) -> Status {
    call(|_| get(node, NodeKind::SemaphoreSignal, answer, describe_semaphores))
}

pub extern "C" fn hipGraphExternalSemaphoresWaitNodeGetParams(
    node: Handle<Node>,
    answer: Out<SemaphoreParameters>,
) -> Status {
    call(|_| get(node, NodeKind::SemaphoreWait, answer, describe_semaphores))
}

pub extern "C" fn hipGraphBatchMemOpNodeGetParams(
    node: Handle<Node>,
    answer: Out<BatchParameters>,
) -> Status {
    call(|hip| {
        get(node, NodeKind::BatchMemOp, answer, |task| {
            let operations: &Vec<BatchOperation> = task.description()?;
            let (context, count) = (Context::of(hip.current().index()), operations.len() as c_uint);
            Ok(BatchParameters { context, count, operations: Array::of(operations), flags: 0 })
        })
    })
}
