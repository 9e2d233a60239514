//! Making graphs, and reading and editing their shape.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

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
fn list(array: Nodes, count: Option<&mut usize>, nodes: Vec<Handle<Node>>) -> Result {
    let (count, length) = (required(count, "the count")?, nodes.len());
    let padded = nodes.into_iter().chain(std::iter::repeat(Handle::NULL));
    *count = if array.is_null() { length } else { array.write(*count, "the array", padded)?.min(length) };
    Ok(())
}

pub extern "C" fn hipGraphGetNodes(graph: Handle<Graph>, nodes: Nodes, count: Option<&mut usize>) -> Status {
    call(|_| list(nodes, count, GRAPHS.get(graph)?.nodes()))
}

pub extern "C" fn hipGraphGetRootNodes(
    graph: Handle<Graph>,
    nodes: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| list(nodes, count, GRAPHS.get(graph)?.roots()))
}

pub extern "C" fn hipGraphNodeGetDependencies(
    node: Handle<Node>,
    nodes: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| list(nodes, count, Graph::of(node)?.dependencies(node)?))
}

pub extern "C" fn hipGraphNodeGetDependentNodes(
    node: Handle<Node>,
    nodes: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| list(nodes, count, Graph::of(node)?.dependents(node)?))
}

pub extern "C" fn hipGraphGetEdges(
    graph: Handle<Graph>,
    from: Nodes,
    to: Nodes,
    count: Option<&mut usize>,
) -> Status {
    call(|_| {
        ensure!(from.is_null() == to.is_null(), InvalidValue, "only one of the two arrays is null");
        let (sources, targets) = GRAPHS.get(graph)?.edges().into_iter().unzip();
        list(from, count.as_deref().copied().as_mut(), sources)?;
        list(to, count, targets)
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
