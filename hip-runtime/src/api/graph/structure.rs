//! Making graphs, and reading and editing their shape.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;
use crate::graph::Listing;

pub extern "C" fn hipGraphCreate(graph: Out<Handle<Graph>>, flags: c_uint) -> Status {
    call(|_| {
        no_flags(flags)?;
        graph.fill(|| Ok(Graph::create()?.handle))
    })
}

pub extern "C" fn hipGraphDestroy(graph: Handle<Graph>) -> Status {
    let is_stale = |error: crate::error::Error| {
        if graph.is_null() { error } else { error.with_status(Status::IllegalState) }
    };
    call(|_| GRAPHS.get(graph).map_err(is_stale)?.destroy())
}

pub extern "C" fn hipGraphClone(clone: Out<Handle<Graph>>, graph: Handle<Graph>) -> Status {
    call(|_| clone.fill(|| Ok(GRAPHS.get(graph)?.duplicate()?.handle)))
}

pub extern "C" fn hipGraphNodeFindInClone(
    found: Out<Handle<Node>>,
    original: Handle<Node>,
    clone: Handle<Graph>,
) -> Status {
    call(|_| found.fill(|| GRAPHS.get(clone)?.find_clone(original)))
}

pub extern "C" fn hipGraphDestroyNode(node: Handle<Node>) -> Status {
    call(|_| Graph::of(node)?.remove(node))
}

pub extern "C" fn hipGraphAddDependencies(
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: usize,
) -> Status {
    call(|_| GRAPHS.get(graph)?.add_edges(from.get(count, "`from`")?, to.get(count, "`to`")?))
}

pub extern "C" fn hipGraphRemoveDependencies(
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: usize,
) -> Status {
    call(|_| GRAPHS.get(graph)?.remove_edges(from.get(count, "`from`")?, to.get(count, "`to`")?))
}

/// `count` gives the room in the array, which is padded with nulls, and takes the number of nodes in
/// it. With a null array it takes the number that there are.
fn list(
    array: Nodes,
    count: Option<&mut usize>,
    nodes: impl FnOnce(usize) -> Result<Listing<Handle<Node>>>,
) -> Result {
    let count = required(count, "the count")?;
    let Listing { first, length } = nodes(if array.is_null() { 0 } else { *count })?;
    let padded = first.into_iter().chain(std::iter::repeat(Handle::NULL));
    *count = if array.is_null() { length } else { array.write(*count, "the array", padded)?.min(length) };
    Ok(())
}

pub extern "C" fn hipGraphGetNodes(graph: Handle<Graph>, nodes: Nodes, count: Option<&mut usize>) -> Status {
    call(|_| list(nodes, count, |limit| Ok(GRAPHS.get(graph)?.nodes(limit))))
}

pub extern "C" fn hipGraphGetRootNodes(
    graph: Handle<Graph>,
    nodes: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| list(nodes, count, |limit| Ok(GRAPHS.get(graph)?.roots(limit))))
}

pub extern "C" fn hipGraphNodeGetDependencies(
    node: Handle<Node>,
    nodes: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| list(nodes, count, |limit| Graph::of(node)?.dependencies(node, limit)))
}

pub extern "C" fn hipGraphNodeGetDependentNodes(
    node: Handle<Node>,
    nodes: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| list(nodes, count, |limit| Graph::of(node)?.dependents(node, limit)))
}

pub extern "C" fn hipGraphGetEdges(
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| {
        ensure!(from.is_null() == to.is_null(), InvalidValue, "only one of the two arrays is null");
        let mut room = *required(count.as_deref(), "the count")?;
        let Listing { first, length } = GRAPHS.get(graph)?.edges(if from.is_null() { 0 } else { room });
        let (sources, targets) = first.into_iter().unzip();
        list(from, Some(&mut room), |_| Ok(Listing { first: sources, length }))?;
        list(to, count, |_| Ok(Listing { first: targets, length }))
    })
}

/// Any flag asks for parameters, and gets those of all nodes.
pub extern "C" fn hipGraphDebugDotPrint(graph: Handle<Graph>, path: Text, flags: c_uint) -> Status {
    call(|_| {
        let (graph, path) =
            (GRAPHS.get(graph)?, OsStr::from_bytes(path.get_even_empty("the path")?.to_bytes()));
        std::fs::write(path, graph.to_dot(flags != 0))
            .map_err(|cause| error!(OperatingSystem, "cannot write {path:?}: {cause}"))
    })
}
