//! What the calls for all kinds of node share.
//!
//! Each takes the node's task as a closure, because HIP checks the handles before the parameters.

pub use crate::api::types::graph::Nodes;
pub use crate::graph::{EXECS, Exec, GRAPHS, Graph, Node, NodeKind, Task, Work};

use crate::api::prelude::*;
use crate::graph::kernel_node::inherit_attributes;

/// # Safety
///
/// Unless it is null, `after` must have `count` elements.
pub unsafe fn add(
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    task: impl FnOnce() -> Result<Task>,
) -> Result {
    node.fill(|| {
        let graph = GRAPHS.get(graph)?;
        // SAFETY: the caller's promise. `node` may point into the array, but is written only after
        // this.
        let dependencies = unsafe { after.get(count, "the dependencies") }?;
        graph.add(dependencies, task()?)
    })
}

pub fn set(node: Handle<Node>, task: impl FnOnce() -> Result<Task>) -> Result {
    let graph = Graph::of(node)?;
    let old = graph.task(node)?;
    graph.set_task(node, inherit_attributes(&old, task()?)?)
}

pub fn set_in_exec(
    exec: Handle<Exec>,
    node: Handle<Node>,
    task: impl FnOnce() -> Result<Task>,
) -> Result {
    let exec = EXECS.get(exec)?;
    let old = exec.task(node)?;
    // A copy cannot change its direction here, so an unknown one gets the same code as any other
    // change.
    let new = task().map_err(|error| match error.status() {
        Status::InvalidMemcpyDirection => error.with_status(Status::InvalidValue),
        _ => error,
    })?;
    exec.set_task(node, inherit_attributes(&old, new)?)
}

/// Answers with what `read` makes of a node's task. It gives `None` for a node of another kind.
pub fn get<T>(node: Handle<Node>, answer: Out<T>, read: impl FnOnce(&Task) -> Option<T>) -> Result {
    answer.check()?;
    let task = Graph::of(node)?.task(node)?;
    answer.set(read(&task).ok_or_else(|| task.wrong_kind())?)
}
