//! Instantiating, updating and launching graphs.

use super::nodes::*;
use crate::api::prelude::*;
use crate::api::types::graph::instantiate_flag::{
    AUTO_FREE_ON_LAUNCH, DEVICE_LAUNCH, UPLOAD, USE_NODE_PRIORITY,
};
use crate::api::types::graph::{InstantiateParameters, UPDATE_SUCCESS, instantiate_result};
use crate::enqueue;

#[entry_point(node = "4.3")]
unsafe fn hipGraphInstantiate(
    hip: Call,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    culprit: Out<Handle<Node>>,
    log: Array<u8>,
    capacity: usize,
) -> Result {
    let outcome = instantiate(hip, exec, graph, 0, culprit);
    if let Err(error) = &outcome {
        // The log is optional.
        log.write_text(capacity.try_into().unwrap_or(i32::MAX), &error.to_string())
            .ok();
    }
    outcome
}

#[entry_point(node = "4.5")]
fn hipGraphInstantiateWithFlags(
    hip: Call,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    flags: u64,
) -> Result {
    ensure!(
        flags & !(AUTO_FREE_ON_LAUNCH | USE_NODE_PRIORITY) == 0,
        InvalidValue,
        "this call does not take the flags {flags:#x}"
    );
    instantiate(hip, exec, graph, flags, Out::none())
}

#[entry_point(node = "6.1", sonames = [6, 7])]
fn hipGraphInstantiateWithParams(
    hip: Call,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    given: InOut<InstantiateParameters>,
) -> Result {
    let mut parameters = given.read("the parameters")?;
    parameters.culprit = Handle::NULL;
    let attempt = || {
        if parameters.flags & UPLOAD != 0 {
            hip.stream(parameters.upload_stream)?;
        }
        instantiate(
            hip,
            exec,
            graph,
            parameters.flags & !UPLOAD,
            Out::to(&mut parameters.culprit),
        )
    };
    let outcome = attempt();
    parameters.result = match outcome {
        Ok(()) => instantiate_result::SUCCESS,
        Err(_) if parameters.culprit.is_null() => instantiate_result::ERROR,
        Err(_) => instantiate_result::INVALID_STRUCTURE,
    };
    given.write(parameters);
    outcome
}

/// `culprit` gets the node that is to blame for an error.
///
/// `AUTO_FREE_ON_LAUNCH` needs no work, since a launch reuses whatever the last one left allocated.
fn instantiate(
    hip: Call<'_>,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    flags: u64,
    culprit: Out<Handle<Node>>,
) -> Result {
    ensure!(
        flags & !(AUTO_FREE_ON_LAUNCH | DEVICE_LAUNCH | USE_NODE_PRIORITY) == 0,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    ensure!(
        flags & DEVICE_LAUNCH == 0,
        NotSupported,
        "a kernel cannot launch a graph"
    );
    exec.check()?;
    match Exec::instantiate(
        hip.runtime,
        &*GRAPHS.get(graph)?,
        hip.current().index(),
        flags,
    ) {
        Ok(instantiated) => exec.set(instantiated),
        Err((error, node)) => {
            culprit.offer(node);
            Err(error)
        }
    }
}

#[entry_point(node = "6.2", sonames = [6, 7])]
fn hipGraphExecGetFlags(_: Call, exec: Handle<Exec>, flags: Out<u64>) -> Result {
    flags.set(EXECS.get(exec)?.flags)
}

#[entry_point(node = "4.3")]
fn hipGraphExecDestroy(_: Call, exec: Handle<Exec>) -> Result {
    Exec::destroy(exec)
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipGraphLaunch_spt)]
unsafe fn hipGraphLaunch(hip: Call, exec: Handle<Exec>, stream: Handle<Stream>) -> Result {
    let exec = EXECS.get(exec)?;
    enqueue::graph(&hip.stream(stream)?, &exec)
}

#[entry_point(node = "5.3")]
fn hipGraphUpload(hip: Call, exec: Handle<Exec>, stream: Handle<Stream>) -> Result {
    let exec = EXECS.get(exec)?;
    hip.stream(stream)?;
    exec.prepare();
    Ok(())
}

#[entry_point(node = "4.5")]
fn hipGraphExecUpdate(
    _: Call,
    exec: Handle<Exec>,
    graph: Handle<Graph>,
    culprit: Out<Handle<Node>>,
    result: Out<u32>,
) -> Result {
    let exec = EXECS.get(exec)?;
    let graph = GRAPHS.get(graph)?;
    culprit.check()?;
    result.check()?;
    if let Err((mismatch, node)) = exec.update(&graph) {
        culprit.offer(node);
        result.offer(mismatch as u32);
        // Programs try an update first, and instantiate anew if it fails.
        return Err(error!(GraphExecUpdateFailure, "the graphs differ: {mismatch:?}").expected());
    }
    culprit.offer(Handle::NULL);
    result.set(UPDATE_SUCCESS)
}

#[entry_point(node = "5.3")]
fn hipGraphNodeGetEnabled(
    _: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    is_enabled: Out<c_uint>,
) -> Result {
    is_enabled.set(EXECS.get(exec)?.is_enabled(node)?.into())
}

#[entry_point(node = "5.3")]
fn hipGraphNodeSetEnabled(
    _: Call,
    exec: Handle<Exec>,
    node: Handle<Node>,
    is_enabled: c_uint,
) -> Result {
    EXECS.get(exec)?.set_enabled(node, is_enabled != 0)
}
