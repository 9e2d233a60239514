//! Graphs. Each kind of node has a function that turns its C parameters into a [`Task`]; adding a
//! node, changing it, and changing it in an instantiated graph are then the same for all kinds.

pub mod allocation_nodes;
pub mod any_node;
pub mod capturing;
pub mod copy_nodes;
pub mod exec;
pub mod kernel_nodes;
pub mod other_nodes;
pub mod structure;
pub mod user_object;

use allocation_nodes::add_allocation;
pub(super) use allocation_nodes::{allocation_task, free_task};
use copy_nodes::{copy_task, memset_task};
pub(super) use copy_nodes::{fill_task, transfer_task};
pub(super) use kernel_nodes::launch_task;
use kernel_nodes::{keep_attributes, kernel_task};
use other_nodes::{child_task, event_task, host_task, semaphores_task};

use crate::api::prelude::*;
use crate::graph::{EXECS, Exec, GRAPHS, Graph, Node, NodeKind, Task, Work};

type Nodes = Array<Handle<Node>>;

impl Call<'_> {
    /// Puts work in a stream, or in the graph that the stream is captured into.
    pub(super) fn submit(&self, stream: Handle<Stream>, task: Task) -> Result {
        let stream = self.stream(stream)?;
        if capture::takes(&stream, || Ok(task.clone()))? {
            Ok(())
        } else {
            // SAFETY: HIP's contract leaves that to the application.
            unsafe { task.work.submit(self.runtime, &stream) }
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
    _: Call<'_>,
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
    exec.set_task(node, keep_attributes(&old, new)?)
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
