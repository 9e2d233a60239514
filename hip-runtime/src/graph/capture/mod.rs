//! Stream capture: work that is put in a capturing stream becomes nodes instead of running.
//!
//! While there is no capture, as is nearly always the case, a call pays one load to find that out.

mod record;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::GpuSet;
use rustc_hash::FxHashMap;

pub use table::is_any;

use self::record::{Capture, Tail};
use self::table::{CAPTURES, may_affect_event, may_affect_stream};
use super::definition::{Graph, Node, Task};
use crate::error::{Error, Result, ensure, error};
use crate::event::Event;
use crate::handles::Handle;
use crate::stream::{Role, Stream};
use crate::thread_state::CaptureMode;

/// Whether [`set_tail`] keeps the nodes that the next one would have depended on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TailUpdate {
    Add,
    Replace,
}

/// What the application may ask about a capturing stream.
pub struct CaptureInfo<'a> {
    pub id: u64,
    pub is_invalidated: bool,
    pub graph: Handle<Graph>,
    /// What the stream's next node will depend on. The slice stays where it is until the stream's
    /// next call.
    pub tail: &'a [Handle<Node>],
}

fn not_captured(stream: &Stream) -> Error {
    error!(IllegalState, "{stream} is not being captured")
}

/// Starts capturing into a new graph, or into a given one after some of its nodes.
pub fn begin(
    stream: &Arc<Stream>,
    mode: CaptureMode,
    into: Option<(Arc<Graph>, &[Handle<Node>])>,
) -> Result {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    ensure!(
        stream.role != Role::Null,
        StreamCaptureUnsupported,
        "the null stream cannot be captured"
    );
    let mut captures = CAPTURES.lock();
    ensure!(
        captures.of_stream(stream).is_none(),
        IllegalState,
        "{stream} is being captured already"
    );
    let owns_graph = into.is_none();
    let (graph, tail) = into.map_or_else(|| Graph::create().map(|graph| (graph, &[][..])), Ok)?;
    graph.lock().dag.check_nodes(tail)?;
    let id = LAST_ID.fetch_add(1, Relaxed) + 1;
    captures.insert(Capture {
        id,
        mode,
        thread: std::thread::current().id(),
        graph,
        owns_graph,
        members: Vec::new(),
        devices: GpuSet::EMPTY,
        blocked_devices: GpuSet::EMPTY,
        events: FxHashMap::default(),
        invalidated_by: None,
    });
    captures.add_member(id, stream);
    if let Some((capture, member)) = captures.of_stream(stream) {
        capture.members[member].tail.extend(tail);
    }
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Handle<Graph>> {
    let mut captures = CAPTURES.lock();
    let (capture, member) = captures
        .of_stream(stream)
        .ok_or_else(|| not_captured(stream))?;
    ensure!(
        member == 0,
        StreamCaptureUnmatched,
        "the capture began in {}",
        capture.members[0].stream
    );
    ensure!(
        capture.mode == CaptureMode::Relaxed || capture.thread == std::thread::current().id(),
        StreamCaptureWrongThread,
        "only a relaxed capture can be ended by another thread than the one that began it"
    );
    let id = capture.id;
    let capture = captures.remove(id).ok_or_else(|| not_captured(stream))?;
    drop(captures);
    let outcome = capture.check_valid().and_then(|()| capture.check_joined());
    if outcome.is_err() && capture.owns_graph {
        capture.graph.discard();
    }
    outcome.map(|()| capture.graph.handle)
}

/// Drops the captures that some streams began, as those streams are destroyed.
pub fn abandon(is_destroyed: impl Fn(&Stream) -> bool) {
    if is_any() {
        let mut captures = CAPTURES.lock();
        let affected = captures
            .by_id
            .values()
            .filter(|capture| is_destroyed(&capture.members[0].stream));
        let ids: Vec<_> = affected.map(|capture| capture.id).collect();
        let ended: Vec<_> = ids
            .into_iter()
            .filter_map(|id| captures.remove(id))
            .collect();
        drop(captures);
        for capture in ended.iter().filter(|capture| capture.owns_graph) {
            capture.graph.discard();
        }
    }
}

/// Makes a node of some work and returns true, if the stream is capturing. Otherwise the caller
/// submits the work.
#[inline]
pub fn takes(stream: &Stream, task: impl FnOnce() -> Result<Task>) -> Result<bool> {
    if is_any() {
        add(stream, task)
    } else {
        Ok(false)
    }
}

#[cold]
fn add(stream: &Stream, task: impl FnOnce() -> Result<Task>) -> Result<bool> {
    if !may_affect_stream(stream) || CAPTURES.lock().enter(stream)?.is_none() {
        return Ok(false);
    }
    // The task is made without the lock, since that may take other locks. So the capture may end
    // meanwhile.
    let task = task()?;
    let mut captures = CAPTURES.lock();
    let Some((capture, member)) = captures.of_stream(stream) else {
        drop(captures);
        task.discard();
        return Ok(false);
    };
    let member = &mut capture.members[member];
    let node = capture.graph.add(member.tail.nodes(), task)?;
    member.tail = Tail::of(node);
    member.last_own = Some(node);
    Ok(true)
}

/// Lets an event stand for the stream's nodes so far and returns true, if the stream is capturing.
#[inline]
pub fn takes_record(stream: &Stream, event: &Event) -> Result<bool> {
    if is_any() {
        record(stream, event)
    } else {
        Ok(false)
    }
}

#[cold]
fn record(stream: &Stream, event: &Event) -> Result<bool> {
    if !may_affect_stream(stream) && !may_affect_event(event) {
        return Ok(false);
    }
    let mut captures = CAPTURES.lock();
    captures.forget_event(event.handle);
    let Some((capture, member)) = captures.enter(stream)? else {
        return Ok(false);
    };
    capture
        .events
        .insert(event.handle, capture.members[member].tail.clone());
    let id = capture.id;
    captures.add_event(id, event.handle);
    Ok(true)
}

/// Makes a stream join the capture that an event was recorded in and returns true, if there is one.
pub fn takes_wait(stream: &Arc<Stream>, event: &Event) -> Result<bool> {
    if !is_any() || !(may_affect_stream(stream) || may_affect_event(event)) {
        return Ok(false);
    }
    let mut captures = CAPTURES.lock();
    let own_id = captures.of_stream(stream).map(|(capture, _)| capture.id);
    let Some(capture) = captures.of_event(event) else {
        return captures.enter(stream).map(|_| false);
    };
    capture.check_valid()?;
    let id = capture.id;
    let awaited = capture.events[&event.handle].clone();
    match own_id {
        Some(own_id) if own_id == id => {}
        Some(_) => {
            return Err(
                capture.invalidate(error!(StreamCaptureMerge, "{stream} is in another capture"))
            );
        }
        None if stream.role == Role::Null => {
            return Err(capture.invalidate(error!(
                StreamCaptureImplicit,
                "the null stream cannot join a capture"
            )));
        }
        None => captures.add_member(id, stream),
    }
    if let Some((capture, member)) = captures.of_stream(stream) {
        capture.members[member].tail.join(&awaited);
    }
    Ok(true)
}

/// Changes what a capturing stream's next node will depend on.
pub fn set_tail(stream: &Stream, nodes: &[Handle<Node>], update: TailUpdate) -> Result {
    // The nodes are copied, because the application may pass the very slice that `info` gave it.
    let nodes = nodes.to_vec();
    let mut captures = CAPTURES.lock();
    let (capture, member) = captures
        .of_stream(stream)
        .ok_or_else(|| not_captured(stream))?;
    capture.check_valid()?;
    nodes
        .iter()
        .try_for_each(|&node| capture.graph.lock().dag.vertex(node).map(drop))?;
    let member = &mut capture.members[member];
    if update == TailUpdate::Replace {
        member.tail = Arc::default();
        member.last_own = None;
    }
    member.tail.extend(&nodes);
    Ok(())
}

/// Lets `read` see the capture that a stream is in, if it is in one.
pub fn info<T>(stream: &Stream, read: impl FnOnce(Option<CaptureInfo<'_>>) -> T) -> Result<T> {
    if !is_any() || !may_affect_stream(stream) {
        return Ok(read(None));
    }
    let mut captures = CAPTURES.lock();
    if let Some((_, error)) = captures.behind_null(stream) {
        return Err(error.expected());
    }
    Ok(read(captures.of_stream(stream).map(|(capture, member)| {
        CaptureInfo {
            id: capture.id,
            is_invalidated: capture.invalidated_by.is_some(),
            graph: capture.graph.handle,
            tail: capture.members[member].tail.nodes(),
        }
    })))
}

/// Fails, and invalidates the captures that `is_affected` picks, if there are any.
#[cold]
fn refuse(is_affected: impl Fn(&Capture) -> bool, error: impl Fn() -> Error) -> Result {
    let mut captures = CAPTURES.lock();
    let mut outcome = Ok(());
    for capture in captures
        .by_id
        .values_mut()
        .filter(|capture| is_affected(capture))
    {
        outcome = Err(capture.invalidate(error()));
    }
    outcome
}

/// Fails if the stream is capturing. It is for calls that no node can stand for.
pub fn refuse_on_stream(stream: &Stream) -> Result {
    if !is_any() || !may_affect_stream(stream) {
        return Ok(());
    }
    CAPTURES
        .lock()
        .enter(stream)?
        .map_or(Ok(()), |(capture, _)| {
            Err(capture.invalidate(error!(
                StreamCaptureUnsupported,
                "{stream} is being captured, and this call cannot be"
            )))
        })
}

/// Fails if any stream of the device is capturing. It is for calls that wait for a whole device.
pub fn refuse_on_device(device: usize) -> Result {
    if !is_any() {
        return Ok(());
    }
    refuse(
        |capture| capture.devices.contains(device),
        || {
            error!(
                StreamCaptureUnsupported,
                "a stream of device {device} is being captured"
            )
        },
    )
}

/// Fails if the event was last recorded in a capture. It is for calls that ask when an event
/// happens.
pub fn refuse_on_event(event: &Event) -> Result {
    if !is_any() || !may_affect_event(event) {
        return Ok(());
    }
    refuse(
        |capture| capture.events.contains_key(&event.handle),
        || {
            error!(
                CapturedEvent,
                "event {} was last recorded in a capture", event.handle
            )
        },
    )
}

/// Fails if a capture forbids this thread, which is in `mode`, the calls that take effect at once
/// instead of in each launch.
pub fn refuse_unless_relaxed(mode: CaptureMode) -> Result {
    if !is_any() || mode == CaptureMode::Relaxed {
        return Ok(());
    }
    let thread = std::thread::current().id();
    refuse(
        |capture| {
            let is_own = capture.mode != CaptureMode::Relaxed && capture.thread == thread;
            is_own || (capture.mode == CaptureMode::Global && mode == CaptureMode::Global)
        },
        || {
            error!(
                StreamCaptureUnsupported,
                "during a capture this call needs hipStreamCaptureModeRelaxed"
            )
        },
    )
}
