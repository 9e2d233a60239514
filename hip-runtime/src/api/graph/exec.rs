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

pub extern "C" fn hipGraphInstantiate(
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    culprit: Out<Handle<Node>>,
    log: Array<u8>,
    capacity: usize,
) -> Status {
    call(|hip| {
        instantiate(hip, exec, graph, 0, culprit).inspect_err(|error| {
            log.write_text(capacity.try_into().unwrap_or(i32::MAX), &error.to_string()).ok();
        })
    })
}

pub extern "C" fn hipGraphInstantiateWithFlags(
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    flags: u64,
) -> Status {
    call(|hip| {
        ensure!(
            flags & !(AUTO_FREE | NODE_PRIORITY) == 0,
            InvalidValue,
            "this call does not take the flags {flags:#x}"
        );
        instantiate(hip, exec, graph, flags, Out::none())
    })
}

/// `hipGraphInstantiateParams`.
#[repr(C)]
pub struct InstantiateParameters {
    culprit: Handle<Node>,
    flags: u64,
    result: u32,
    upload_stream: Handle<Stream>,
}

pub extern "C" fn hipGraphInstantiateWithParams(
    exec: Out<Handle<Exec>>,
    graph: Handle<Graph>,
    parameters: Option<&mut InstantiateParameters>,
) -> Status {
    call(|hip| {
        let InstantiateParameters { culprit, flags, result, upload_stream } =
            required(parameters, "the parameters")?;
        *culprit = Handle::NULL;
        let checked = if *flags & UPLOAD == 0 { Ok(()) } else { hip.stream(*upload_stream).map(drop) };
        let outcome =
            checked.and_then(|()| instantiate(hip, exec, graph, *flags & !UPLOAD, Out::to(culprit)));
        // Success, some error, or a bad structure.
        *result = u32::from(outcome.is_err()) + u32::from(!culprit.is_null());
        outcome
    })
}

pub extern "C" fn hipGraphExecGetFlags(exec: Handle<Exec>, flags: Out<u64>) -> Status {
    call(|_| flags.set(EXECS.get(exec)?.flags))
}

pub extern "C" fn hipGraphExecDestroy(exec: Handle<Exec>) -> Status {
    call(|_| Exec::destroy(exec))
}

pub extern "C" fn hipGraphLaunch(exec: Handle<Exec>, stream: Handle<Stream>) -> Status {
    call(|hip| {
        let (exec, stream) = (EXECS.get(exec)?, hip.stream(stream)?);
        let is_captured = capture::takes(&stream, || Ok(Work::Child(exec.to_graph()?).into()))?;
        if is_captured { Ok(()) } else { exec.launch(&stream) }
    })
}

pub extern "C" fn hipGraphUpload(exec: Handle<Exec>, stream: Handle<Stream>) -> Status {
    call(|hip| {
        let exec = EXECS.get(exec)?;
        hip.stream(stream).map(|_| exec.prepare())
    })
}

pub extern "C" fn hipGraphExecUpdate(
    exec: Handle<Exec>,
    graph: Handle<Graph>,
    culprit: Out<Handle<Node>>,
    result: Out<u32>,
) -> Status {
    call(|hip| {
        let (exec, graph) = (EXECS.get(exec)?, GRAPHS.get(graph)?);
        culprit.check().and(result.check())?;
        let outcome = exec.update(hip.runtime, &graph);
        let (code, node) =
            outcome.map_or_else(|(mismatch, node)| (mismatch as u32, node), |()| (0, Handle::NULL));
        culprit.offer(node);
        result.offer(code);
        // Programs try an update first, and instantiate anew if it fails.
        outcome.map_err(|(why, _): (Mismatch, _)| {
            error!(GraphExecUpdateFailure, "the graphs differ: {why:?}").expected()
        })
    })
}

pub extern "C" fn hipGraphNodeGetEnabled(
    exec: Handle<Exec>,
    node: Handle<Node>,
    is_enabled: Out<c_uint>,
) -> Status {
    call(|_| is_enabled.set(EXECS.get(exec)?.is_enabled(node)?.into()))
}

pub extern "C" fn hipGraphNodeSetEnabled(
    exec: Handle<Exec>,
    node: Handle<Node>,
    is_enabled: c_uint,
) -> Status {
    call(|_| EXECS.get(exec)?.set_enabled(node, is_enabled != 0))
}
