//! Capturing a stream's work into a graph.

use super::nodes::*;
use crate::api::prelude::*;
use crate::api::types::graph::{capture_mode, capture_status, dependency_update};
use crate::graph::capture::{self, CaptureInfo, TailUpdate};
use crate::thread_state::CaptureMode;

fn mode_of(code: u32) -> Result<CaptureMode> {
    match code {
        capture_mode::GLOBAL => Ok(CaptureMode::Global),
        capture_mode::THREAD_LOCAL => Ok(CaptureMode::ThreadLocal),
        capture_mode::RELAXED => Ok(CaptureMode::Relaxed),
        _ => Err(error!(
            InvalidValue,
            "{} is not a hipStreamCaptureMode", code as i32
        )),
    }
}

fn code_of(mode: CaptureMode) -> u32 {
    match mode {
        CaptureMode::Global => capture_mode::GLOBAL,
        CaptureMode::ThreadLocal => capture_mode::THREAD_LOCAL,
        CaptureMode::Relaxed => capture_mode::RELAXED,
    }
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipStreamBeginCapture_spt)]
fn hipStreamBeginCapture(hip: Call, stream: Handle<Stream>, mode: u32) -> Result {
    capture::begin(&hip.stream(stream)?, mode_of(mode)?, None)
}

#[entry_point(node = "6.1", sonames = [6, 7])]
unsafe fn hipStreamBeginCaptureToGraph(
    hip: Call,
    stream: Handle<Stream>,
    graph: Handle<Graph>,
    after: Nodes,
    edge_data: Address,
    count: usize,
    mode: u32,
) -> Result {
    ensure!(
        edge_data == 0,
        NotSupported,
        "edges have no data on AMD GPUs"
    );
    let into = (GRAPHS.get(graph)?, after.get(count, "the dependencies")?);
    capture::begin(&hip.stream(stream)?, mode_of(mode)?, Some(into))
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipStreamEndCapture_spt)]
fn hipStreamEndCapture(hip: Call, stream: Handle<Stream>, graph: Out<Handle<Graph>>) -> Result {
    let stream = hip.stream(stream)?;
    graph.check()?;
    let error = match capture::end(&stream) {
        Ok(captured) => return graph.set(captured),
        Err(error) => error,
    };
    // After these errors another stream or thread may yet end the capture, perhaps into the same
    // variable.
    let may_go_on = matches!(
        error.status(),
        Status::StreamCaptureUnmatched | Status::StreamCaptureWrongThread | Status::IllegalState
    );
    if !may_go_on {
        graph.offer(Handle::NULL);
    }
    Err(error)
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipStreamIsCapturing_spt)]
fn hipStreamIsCapturing(hip: Call, stream: Handle<Stream>, status: Out<u32>) -> Result {
    describe(hip, stream, status, |_| {})
}

#[entry_point(node = "4.5")]
#[entry_point(node = "5.3", name = hipStreamGetCaptureInfo_spt)]
fn hipStreamGetCaptureInfo(
    hip: Call,
    stream: Handle<Stream>,
    status: Out<u32>,
    id: Out<u64>,
) -> Result {
    describe(hip, stream, status, |info| id.offer(info.id))
}

#[entry_point(node = "4.5")]
#[entry_point(node = "5.3", name = hipStreamGetCaptureInfo_v2_spt)]
fn hipStreamGetCaptureInfo_v2(
    hip: Call,
    stream: Handle<Stream>,
    status: Out<u32>,
    id: Out<u64>,
    graph: Out<Handle<Graph>>,
    tail: Out<Nodes>,
    count: Out<usize>,
) -> Result {
    ensure!(
        tail.is_null() || !count.is_null(),
        InvalidValue,
        "the dependencies are asked for without their count"
    );
    describe(hip, stream, status, |info| {
        id.offer(info.id);
        graph.offer(info.graph);
        tail.offer(Array::of(info.tail));
        count.offer(info.tail.len());
    })
}

/// Stores a stream's capture status, and shows an active capture to `details`.
fn describe(
    hip: Call<'_>,
    stream: Handle<Stream>,
    status: Out<u32>,
    details: impl FnOnce(CaptureInfo<'_>),
) -> Result {
    status.fill(|| {
        capture::info(&*hip.stream(stream)?, |info| match info {
            None => capture_status::NONE,
            Some(info) if info.is_invalidated => capture_status::INVALIDATED,
            Some(info) => {
                details(info);
                capture_status::ACTIVE
            }
        })
    })
}

#[entry_point(node = "4.5")]
unsafe fn hipStreamUpdateCaptureDependencies(
    hip: Call,
    stream: Handle<Stream>,
    nodes: Nodes,
    count: usize,
    flags: c_uint,
) -> Result {
    let update = match flags {
        dependency_update::ADD => TailUpdate::Add,
        dependency_update::SET => TailUpdate::Replace,
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    capture::set_tail(
        &*hip.stream(stream)?,
        nodes.get(count, "the dependencies")?,
        update,
    )
}

#[entry_point(node = "5.0")]
fn hipThreadExchangeStreamCaptureMode(Query { thread, .. }: Query, mode: InOut<u32>) -> Result {
    let new = mode_of(mode.read("the mode")?)?;
    mode.write(code_of(thread.capture_mode.replace(new)));
    Ok(())
}
