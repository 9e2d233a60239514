//! Making graphs, and reading and editing their shape.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;
use crate::graph::{Detail, Listing, to_dot};

#[entry_point(node = "4.3")]
fn hipGraphCreate(_: Call, graph: Out<Handle<Graph>>, flags: c_uint) -> Result {
    no_flags(flags)?;
    graph.fill(|| Ok(Graph::create()?.handle))
}

#[entry_point(node = "4.3")]
fn hipGraphDestroy(_: Call, graph: Handle<Graph>) -> Result {
    let is_stale = |error: crate::error::Error| {
        if graph.is_null() { error } else { error.with_status(Status::IllegalState) }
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
fn hipGraphAddDependencies(_: Call, graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) -> Result {
    GRAPHS.get(graph)?.add_edges(from.get(count, "`from`")?, to.get(count, "`to`")?)
}

#[entry_point(node = "4.5")]
fn hipGraphRemoveDependencies(_: Call, graph: Handle<Graph>, from: Nodes, to: Nodes, count: usize) -> Result {
    GRAPHS.get(graph)?.remove_edges(from.get(count, "`from`")?, to.get(count, "`to`")?)
}

/// `count` gives the room in the array, which is padded with nulls, and takes the number of nodes in
/// it. With a null array it takes the number that there are.
fn list(
    array: Nodes,
    count: InOut<usize>,
    nodes: impl FnOnce(usize) -> Result<Listing<Handle<Node>>>,
) -> Result {
    let room = count.read("the count")?;
    let Listing { first, length } = nodes(if array.is_null() { 0 } else { room })?;
    let padded = first.into_iter().chain(std::iter::repeat(Handle::NULL));
    count.write(if array.is_null() { length } else { array.write(room, "the array", padded)?.min(length) });
    Ok(())
}

#[entry_point(node = "4.4")]
fn hipGraphGetNodes(_: Call, graph: Handle<Graph>, nodes: Nodes, count: InOut<usize>) -> Result {
    list(nodes, count, |limit| Ok(GRAPHS.get(graph)?.nodes(limit)))
}

#[entry_point(node = "4.4")]
fn hipGraphGetRootNodes(_: Call, graph: Handle<Graph>, nodes: Nodes, count: InOut<usize>) -> Result {
    list(nodes, count, |limit| Ok(GRAPHS.get(graph)?.roots(limit)))
}

#[entry_point(node = "4.5")]
fn hipGraphNodeGetDependencies(_: Call, node: Handle<Node>, nodes: Nodes, count: InOut<usize>) -> Result {
    list(nodes, count, |limit| Graph::of(node)?.dependencies(node, limit))
}

#[entry_point(node = "4.5")]
fn hipGraphNodeGetDependentNodes(_: Call, node: Handle<Node>, nodes: Nodes, count: InOut<usize>) -> Result {
    list(nodes, count, |limit| Graph::of(node)?.dependents(node, limit))
}

#[entry_point(node = "4.5")]
fn hipGraphGetEdges(_: Call, graph: Handle<Graph>, from: Nodes, to: Nodes, count: InOut<usize>) -> Result {
    ensure!(from.is_null() == to.is_null(), InvalidValue, "only one of the two arrays is null");
    let room = count.read("the count")?;
    let Listing { first, length } = GRAPHS.get(graph)?.edges(if from.is_null() { 0 } else { room });
    let (sources, targets): (Vec<_>, _) = first.into_iter().unzip();
    if !from.is_null() {
        from.write(room, "the array", sources.into_iter().chain(std::iter::repeat(Handle::NULL)))?;
    }
    list(to, count, |_| Ok(Listing { first: targets, length }))
}

/// Any flag asks for parameters, and gets those of all nodes.
#[entry_point(node = "5.3")]
fn hipGraphDebugDotPrint(_: Call, graph: Handle<Graph>, path: Text, flags: c_uint) -> Result {
    let (graph, path) = (GRAPHS.get(graph)?, OsStr::from_bytes(path.get_even_empty("the path")?.to_bytes()));
    let detail = if flags == 0 { Detail::Titles } else { Detail::Parameters };
    std::fs::write(path, to_dot(&graph, detail))
        .map_err(|cause| error!(OperatingSystem, "cannot write {path:?}: {cause}"))
}
