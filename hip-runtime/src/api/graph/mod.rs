//! Graphs. Each kind of node has a function that turns its C parameters into a [`Task`]; adding a
//! node, changing it, and changing it in an instantiated graph are then the same for all kinds.

/// Defines the calls that add a node, set its parameters, and set them in an instantiated graph.
macro_rules! node_calls {
    ($($add:ident, $set:ident, $set_in_exec:ident: |$hip:pat_param, $($name:ident: $type:ty),*| $task:expr;)*) => {$(
        pub extern "C" fn $add(node: Out<Handle<Node>>, graph: Handle<Graph>, after: Nodes, count: usize, $($name: $type),*) -> Status {
            call(|$hip| add(node, graph, after, count, || $task))
        }

        pub extern "C" fn $set(node: Handle<Node>, $($name: $type),*) -> Status {
            call(|$hip| set(node, || $task))
        }

        pub extern "C" fn $set_in_exec(exec: Handle<Exec>, node: Handle<Node>, $($name: $type),*) -> Status {
            call(|hip| {
                let $hip = hip;
                set_in_exec(hip, exec, node, || $task)
            })
        }
    )*};
}

mod allocation_nodes;
mod any_node;
mod capturing;
mod copy_nodes;
mod exec;
mod kernel_nodes;
mod other_nodes;
mod structure;
mod user_object;

pub use {
    allocation_nodes::*, any_node::*, capturing::*, copy_nodes::*, exec::*, kernel_nodes::*, other_nodes::*,
    structure::*, user_object::*,
};

use super::prelude::*;
use crate::graph::{EXECS, Exec, GRAPHS, Graph, Node, NodeKind, Task, Work};

type Nodes = Array<Handle<Node>>;

impl Call<'_> {
    /// Puts work in a stream, or in the graph that the stream is captured into.
    pub(super) fn submit(&self, stream: Handle<Stream>, task: Task) -> Result {
        let stream = self.stream(stream)?;
        if capture::takes(&stream, || Ok(task.clone()))? {
            Ok(())
        } else {
            task.work.submit(self.runtime, &stream)
        }
    }
}

fn add(
    node: Out<Handle<Node>>,
    graph: Handle<Graph>,
    after: Nodes,
    count: usize,
    task: impl FnOnce() -> Result<Task>,
) -> Result {
    node.fill(|| GRAPHS.get(graph)?.add(after.get(count, "the dependencies")?, task()?))
}

fn set(node: Handle<Node>, task: impl FnOnce() -> Result<Task>) -> Result {
    let graph = Graph::of(node)?;
    graph.set_task(node, keep_attributes(&graph.task(node)?, task()?)?)
}

fn set_in_exec(
    hip: Call<'_>,
    exec: Handle<Exec>,
    node: Handle<Node>,
    task: impl FnOnce() -> Result<Task>,
) -> Result {
    let exec = EXECS.get(exec)?;
    let old = exec.task(node)?;
    // An unknown direction is a change of direction like any other.
    let new = task().map_err(|error| match error.status() {
        Status::InvalidMemcpyDirection => error.with_status(Status::InvalidValue),
        _ => error,
    })?;
    exec.set_task(&hip, node, keep_attributes(&old, new)?)
}

/// Answers with something of a node's, which must be of the kind that the call is for.
fn get<T>(
    node: Handle<Node>,
    kind: NodeKind,
    answer: Out<T>,
    read: impl FnOnce(&Task) -> Result<T>,
) -> Result {
    answer.fill(|| read(Graph::of(node)?.task(node)?.expect(kind)?))
}
