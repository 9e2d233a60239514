//! Empty nodes, and those for host functions and child graphs.

use super::nodes::*;
use crate::api::prelude::*;
use crate::api::types::graph::HostParameters;

#[entry_point(node = "4.4")]
unsafe fn hipGraphAddEmptyNode(
    _: Call,
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
) -> Result {
    add(node, graph, after, count, || Ok(Work::Empty.into()))
}

pub(super) fn host_task(given: Option<&HostParameters>) -> Result<Task> {
    let given = required(given, "the parameters")?;
    Ok(Work::Host(required(given.function, "the function")?, given.data).into())
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphAddHostNode(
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
unsafe fn hipGraphHostNodeSetParams(
    _: Call,
    node: Handle<Node>,
    given: Option<&HostParameters>,
) -> Result {
    set(node, || host_task(given))
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphExecHostNodeSetParams(
    _: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    given: Option<&HostParameters>,
) -> Result {
    set_in_exec(exec, node, || host_task(given))
}

#[entry_point(node = "4.5")]
fn hipGraphHostNodeGetParams(_: Call, node: Handle<Node>, answer: Out<HostParameters>) -> Result {
    get(node, answer, |task| match task.work {
        Work::Host(function, data) => Some(HostParameters {
            function: Some(function),
            data,
        }),
        _ => None,
    })
}

pub(super) fn child_task(child: Handle<Graph>) -> Result<Task> {
    Ok(Work::Child(GRAPHS.get(child)?.embed()?).into())
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphAddChildGraphNode(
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

#[entry_point(node = "4.5")]
fn hipGraphChildGraphNodeGetGraph(
    _: Call,
    node: Handle<Node>,
    child: Out<Handle<Graph>>,
) -> Result {
    get(node, child, |task| match &task.work {
        Work::Child(graph) => Some(graph.handle),
        _ => None,
    })
}
