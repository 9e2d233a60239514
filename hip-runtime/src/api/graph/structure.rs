//! Making graphs, and reading and editing their shape.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::nodes::*;
use crate::api::prelude::*;
use crate::graph::{Detail, Listing, to_dot};

#[entry_point(node = "4.3")]
fn hipGraphCreate(_: Call, graph: Out<Handle<Graph>>, flags: c_uint) -> Result {
    no_flags(flags)?;
    graph.fill(|| Ok(Graph::create()?.handle))
}

#[entry_point(node = "4.3")]
fn hipGraphDestroy(_: Call, graph: Handle<Graph>) -> Result {
    let is_stale = |error: Error| {
        if graph.is_null() {
            error
        } else {
            error.with_status(Status::IllegalState)
        }
    };
    GRAPHS.get(graph).map_err(is_stale)?.destroy()
}

#[entry_point(node = "4.5")]
fn hipGraphClone(_: Call, clone: Out<Handle<Graph>>, graph: Handle<Graph>) -> Result {
    clone.fill(|| Ok(GRAPHS.get(graph)?.duplicate()?.handle))
}

#[entry_point(node = "4.5")]
fn hipGraphNodeFindInClone(
    _: Call,
    found: Out<Handle<Node>>,
    original: Handle<Node>,
    clone: Handle<Graph>,
) -> Result {
    found.fill(|| GRAPHS.get(clone)?.find_clone(original))
}

#[entry_point(node = "4.5")]
fn hipGraphDestroyNode(_: Call, node: Handle<Node>) -> Result {
    Graph::of(node)?.remove(node)
}

#[entry_point(node = "4.4")]
unsafe fn hipGraphAddDependencies(
    _: Call,
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: usize,
) -> Result {
    GRAPHS
        .get(graph)?
        .add_edges(from.get(count, "`from`")?, to.get(count, "`to`")?)
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphRemoveDependencies(
    _: Call,
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: usize,
) -> Result {
    GRAPHS
        .get(graph)?
        .remove_edges(from.get(count, "`from`")?, to.get(count, "`to`")?)
}

#[entry_point(node = "4.4")]
unsafe fn hipGraphGetNodes(
    _: Call,
    graph: Handle<Graph>,
    nodes: Nodes,
    count: InOut<usize>,
) -> Result {
    list(nodes, count, |limit| Ok(GRAPHS.get(graph)?.nodes(limit)))
}

#[entry_point(node = "4.4")]
unsafe fn hipGraphGetRootNodes(
    _: Call,
    graph: Handle<Graph>,
    nodes: Nodes,
    count: InOut<usize>,
) -> Result {
    list(nodes, count, |limit| Ok(GRAPHS.get(graph)?.roots(limit)))
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphNodeGetDependencies(
    _: Call,
    node: Handle<Node>,
    nodes: Nodes,
    count: InOut<usize>,
) -> Result {
    list(nodes, count, |limit| {
        Graph::of(node)?.dependencies(node, limit)
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphNodeGetDependentNodes(
    _: Call,
    node: Handle<Node>,
    nodes: Nodes,
    count: InOut<usize>,
) -> Result {
    list(nodes, count, |limit| {
        Graph::of(node)?.dependents(node, limit)
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipGraphGetEdges(
    _: Call,
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: InOut<usize>,
) -> Result {
    ensure!(
        from.is_null() == to.is_null(),
        InvalidValue,
        "only one of the two arrays is null"
    );
    let room = count.read("the count")?;
    let graph = GRAPHS.get(graph)?;
    if from.is_null() {
        count.write(graph.edges(0).length);
        return Ok(());
    }
    let edges = graph.edges(room);
    from.write(
        room,
        "the array",
        padded(edges.first.iter().map(|&(source, _)| source)),
    )?;
    to.write(
        room,
        "the array",
        padded(edges.first.iter().map(|&(_, target)| target)),
    )?;
    count.write(edges.length.min(room));
    Ok(())
}

/// Lists nodes in HIP's two steps. With a null array, `count` gets the number of nodes. Otherwise
/// it gives the room in the array, and gets the number that were written. `nodes` is told how many
/// are wanted.
///
/// # Safety
///
/// Unless it is null, `array` must have the room that `count` gives.
unsafe fn list(
    array: Nodes,
    count: InOut<usize>,
    nodes: impl FnOnce(usize) -> Result<Listing<Handle<Node>>>,
) -> Result {
    let room = count.read("the count")?;
    if array.is_null() {
        count.write(nodes(0)?.length);
        return Ok(());
    }
    let Listing { first, length } = nodes(room)?;
    // SAFETY: the caller's promise.
    unsafe { array.write(room, "the array", padded(first)) }?;
    count.write(length.min(room));
    Ok(())
}

/// The rest of an array is set to null.
fn padded(nodes: impl IntoIterator<Item = Handle<Node>>) -> impl Iterator<Item = Handle<Node>> {
    nodes.into_iter().chain(std::iter::repeat(Handle::NULL))
}

/// HIP has a flag for the parameters of each kind of node. Here any flag prints those of all nodes.
#[entry_point(node = "5.3")]
fn hipGraphDebugDotPrint(hip: Call, graph: Handle<Graph>, path: Text, flags: c_uint) -> Result {
    let graph = GRAPHS.get(graph)?;
    let path = OsStr::from_bytes(path.get_even_empty("the path")?.to_bytes());
    let detail = if flags == 0 {
        Detail::Titles
    } else {
        Detail::Parameters
    };
    std::fs::write(path, to_dot(hip.runtime, &graph, detail))
        .map_err(|cause| error!(OperatingSystem, "cannot write {path:?}: {cause}"))
}
