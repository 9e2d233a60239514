//! Instantiating, updating and launching graphs.

use super::*;
use crate::graph::Mismatch;

const AUTO_FREE: u64 = 1;
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;
const NODE_PRIORITY: u64 = 8;

/// A launch reuses what the last one left allocated, so freeing it first needs no work.
fn instantiate(
    hip: Call<'_>,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    flags: u64,
    culprit: Out<Handle<Node>>,
) -> Result {
    ensure!(
        flags & !(AUTO_FREE | DEVICE_LAUNCH | NODE_PRIORITY) == 0,
        InvalidValue,
        "the flags {flags:#x} are unknown"
    );
    ensure!(flags & DEVICE_LAUNCH == 0, NotSupported, "a kernel cannot launch a graph");
    exec.fill(|| {
        Exec::instantiate(hip.runtime, &*GRAPHS.get(graph)?, hip.current().index(), flags).map_err(
            |(error, node)| {
                culprit.offer(node);
                error
            },
        )
    })
}

#[entry_point(node = "4.3")]
fn hipGraphInstantiate(
    hip: Call,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    culprit: Out<Handle<Node>>,
    log: Array<u8>,
    capacity: usize,
) -> Result {
    instantiate(hip, exec, graph, 0, culprit).inspect_err(|error| {
        log.write_text(capacity.try_into().unwrap_or(i32::MAX), &error.to_string()).ok();
    })
}

#[entry_point(node = "4.5")]
fn hipGraphInstantiateWithFlags(
    hip: Call,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    flags: u64,
) -> Result {
    ensure!(
        flags & !(AUTO_FREE | NODE_PRIORITY) == 0,
        InvalidValue,
        "this call does not take the flags {flags:#x}"
    );
    instantiate(hip, exec, graph, flags, Out::none())
}

/// `hipGraphInstantiateParams`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct InstantiateParameters {
    culprit: Handle<Node>,
    flags: u64,
    result: u32,
    upload_stream: Handle<Stream>,
}

#[entry_point(node = "6.1", sonames = [6, 7])]
fn hipGraphInstantiateWithParams(
    hip: Call,
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    parameters: InOut<InstantiateParameters>,
) -> Result {
    let mut copy = parameters.read("the parameters")?;
    let InstantiateParameters { culprit, flags, result, upload_stream } = &mut copy;
    *culprit = Handle::NULL;
    let checked = if *flags & UPLOAD == 0 { Ok(()) } else { hip.stream(*upload_stream).map(drop) };
    let outcome = checked.and_then(|()| instantiate(hip, exec, graph, *flags & !UPLOAD, Out::to(culprit)));
    // Success, some error, or a bad structure.
    *result = u32::from(outcome.is_err()) + u32::from(!culprit.is_null());
    parameters.write(copy);
    outcome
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
fn hipGraphLaunch(hip: Call, exec: Handle<Exec>, stream: Handle<Stream>) -> Result {
    let (exec, stream) = (EXECS.get(exec)?, hip.stream(stream)?);
    let is_captured = capture::takes(&stream, || Ok(Work::Child(exec.to_graph()?).into()))?;
    // SAFETY: HIP's contract leaves that to the application.
    if is_captured { Ok(()) } else { unsafe { exec.launch(&stream) } }
}

#[entry_point(node = "5.3")]
fn hipGraphUpload(hip: Call, exec: Handle<Exec>, stream: Handle<Stream>) -> Result {
    let exec = EXECS.get(exec)?;
    hip.stream(stream).map(|_| exec.prepare())
}

#[entry_point(node = "4.5")]
fn hipGraphExecUpdate(
    _: Call,
    exec: Handle<Exec>,
    graph: Handle<Graph>,
    culprit: Out<Handle<Node>>,
    result: Out<u32>,
) -> Result {
    let (exec, graph) = (EXECS.get(exec)?, GRAPHS.get(graph)?);
    culprit.check().and(result.check())?;
    let outcome = exec.update(&graph);
    let (code, node) =
        outcome.map_or_else(|(mismatch, node)| (mismatch as u32, node), |()| (0, Handle::NULL));
    culprit.offer(node);
    result.offer(code);
    // Programs try an update first, and instantiate anew if it fails.
    outcome.map_err(|(why, _): (Mismatch, _)| {
        error!(GraphExecUpdateFailure, "the graphs differ: {why:?}").expected()
    })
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
fn hipGraphNodeSetEnabled(_: Call, exec: Handle<Exec>, node: Handle<Node>, is_enabled: c_uint) -> Result {
    EXECS.get(exec)?.set_enabled(node, is_enabled != 0)
}
