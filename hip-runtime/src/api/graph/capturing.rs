//! Capturing a stream's work into a graph.

use super::*;
use crate::thread_state::CaptureMode as Mode;

const MODES: [Mode; 3] = [Mode::Global, Mode::ThreadLocal, Mode::Relaxed];

fn mode_of(code: u32) -> Result<Mode> {
    MODES
        .get(code as usize)
        .copied()
        .ok_or_else(|| error!(InvalidValue, "{} is not a hipStreamCaptureMode", code as i32))
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipStreamBeginCapture_spt)]
fn hipStreamBeginCapture(hip: Call, stream: Handle<Stream>, mode: u32) -> Result {
    capture::begin(&hip.stream(stream)?, mode_of(mode)?, None)
}

#[entry_point(node = "6.1", sonames = [6, 7])]
fn hipStreamBeginCaptureToGraph(
    hip: Call,
    stream: Handle<Stream>,
    graph: Handle<Graph>,
    after: Nodes,
    edge_data: Address,
    count: usize,
    mode: u32,
) -> Result {
    ensure!(edge_data == 0, NotSupported, "edges have no data on AMD GPUs");
    let into = (GRAPHS.get(graph)?, after.get(count, "the dependencies")?);
    capture::begin(&hip.stream(stream)?, mode_of(mode)?, Some(into))
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipStreamEndCapture_spt)]
fn hipStreamEndCapture(hip: Call, stream: Handle<Stream>, graph: Out<Handle<Graph>>) -> Result {
    let stream = hip.stream(stream)?;
    graph.check()?;
    let ended = capture::end(&stream);
    // Another stream or thread may yet end the capture, perhaps into the same variable.
    let goes_on = |error: &crate::error::Error| {
        matches!(
            error.status(),
            Status::StreamCaptureUnmatched | Status::StreamCaptureWrongThread | Status::IllegalState
        )
    };
    if !ended.as_ref().is_err_and(goes_on) {
        graph.offer(*ended.as_ref().unwrap_or(&Handle::NULL));
    }
    ended.map(drop)
}

#[entry_point(node = "4.3")]
#[entry_point(node = "5.3", name = hipStreamIsCapturing_spt)]
fn hipStreamIsCapturing(hip: Call, stream: Handle<Stream>, status: Out<u32>) -> Result {
    describe(hip, stream, status, |_| {})
}

fn describe(
    hip: Call<'_>,
    stream: Handle<Stream>,
    status: Out<u32>,
    details: impl FnOnce(capture::CaptureInfo<'_>),
) -> Result {
    status.fill(|| {
        capture::info(&*hip.stream(stream)?, |report| match report {
            None => 0,
            Some(report) if report.is_invalidated => 2,
            Some(report) => {
                details(report);
                1
            }
        })
    })
}

#[entry_point(node = "4.5")]
#[entry_point(node = "5.3", name = hipStreamGetCaptureInfo_spt)]
fn hipStreamGetCaptureInfo(hip: Call, stream: Handle<Stream>, status: Out<u32>, id: Out<u64>) -> Result {
    describe(hip, stream, status, |report| id.offer(report.id))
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
    describe(hip, stream, status, |report| {
        id.offer(report.id);
        graph.offer(report.graph);
        tail.offer(Array::of(report.tail));
        count.offer(report.tail.len());
    })
}

#[entry_point(node = "4.5")]
fn hipStreamUpdateCaptureDependencies(
    hip: Call,
    stream: Handle<Stream>,
    nodes: Nodes,
    count: usize,
    flags: c_uint,
) -> Result {
    ensure!(flags <= 1, InvalidValue, "the flags {flags:#x} are unknown");
    let update = if flags == 0 { capture::TailUpdate::Add } else { capture::TailUpdate::Replace };
    capture::set_tail(&*hip.stream(stream)?, nodes.get(count, "the dependencies")?, update)
}

#[entry_point(node = "5.0")]
fn hipThreadExchangeStreamCaptureMode(Query { thread, .. }: Query, mode: InOut<u32>) -> Result {
    mode.write(thread.capture_mode.replace(mode_of(mode.read("the mode")?)?) as u32);
    Ok(())
}
