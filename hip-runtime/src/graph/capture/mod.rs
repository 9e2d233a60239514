//! Stream capture: work that is put in a capturing stream becomes nodes instead of running.
//!
//! While there is no capture, as is nearly always the case, a call pays one load to find that out.

mod record;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::FxHashMap;

pub use table::is_any;

use self::record::{Capture, Tail};
use self::table::{CAPTURES, may_affect_event, may_affect_stream};
use super::{Graph, Node, Task};
use crate::error::{Error, Result, ensure, error};
use crate::event::Event;
use crate::handles::Handle;
use crate::stream::{Role, Stream};

/// `hipStreamCaptureMode`: whose calls that could synchronise are refused meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

/// What the application may ask about a capturing stream.
pub struct Report<'a> {
    pub id: u64,
    pub is_spoiled: bool,
    pub graph: Handle<Graph>,
    /// Stays where it is until the stream's next call.
    pub tail: &'a [Handle<Node>],
}

pub(super) fn is_filling(graph: &Graph) -> bool {
    is_any() && CAPTURES.lock().by_id.values().any(|capture| capture.graph.handle == graph.handle)
}

fn not_captured(stream: &Stream) -> Error {
    error!(IllegalState, "{stream} is not being captured")
}

/// Starts capturing into a new graph, or into a given one after some of its nodes.
pub fn begin(stream: &Arc<Stream>, mode: Mode, into: Option<(Arc<Graph>, &[Handle<Node>])>) -> Result {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    ensure!(stream.role != Role::Null, StreamCaptureUnsupported, "the null stream cannot be captured");
    let mut captures = CAPTURES.lock();
    ensure!(captures.of_stream(stream).is_none(), IllegalState, "{stream} is being captured already");
    let owns_graph = into.is_none();
    let (graph, tail) = into.map_or_else(|| Graph::create().map(|graph| (graph, &[][..])), Ok)?;
    graph.state.lock().check_nodes(tail)?;
    let id = LAST_ID.fetch_add(1, Relaxed) + 1;
    captures.insert(Capture {
        id,
        mode,
        thread: std::thread::current().id(),
        graph,
        owns_graph,
        members: Vec::new(),
        devices: 0,
        blocked_devices: 0,
        events: FxHashMap::default(),
        spoiled_by: None,
    });
    captures.add_member(id, stream);
    if let Some((capture, member)) = captures.of_stream(stream) {
        capture.members[member].tail.extend(tail);
    }
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Handle<Graph>> {
    let mut captures = CAPTURES.lock();
    let (capture, member) = captures.of_stream(stream).ok_or_else(|| not_captured(stream))?;
    ensure!(member == 0, StreamCaptureUnmatched, "the capture began in {}", capture.members[0].stream);
    ensure!(
        capture.mode == Mode::Relaxed || capture.thread == std::thread::current().id(),
        StreamCaptureWrongThread,
        "only a relaxed capture can be ended by another thread than the one that began it"
    );
    let id = capture.id;
    let capture = captures.remove(id).ok_or_else(|| not_captured(stream))?;
    drop(captures);
    let outcome = capture.check_unspoiled().and_then(|()| capture.check_joined());
    if outcome.is_err() && capture.owns_graph {
        capture.graph.discard();
    }
    outcome.map(|()| capture.graph.handle)
}

/// Drops the captures that some streams began, as those streams are destroyed.
pub fn abandon(is_doomed: impl Fn(&Stream) -> bool) {
    if is_any() {
        let mut captures = CAPTURES.lock();
        let doomed = captures.by_id.values().filter(|capture| is_doomed(&capture.members[0].stream));
        let ids: Vec<_> = doomed.map(|capture| capture.id).collect();
        let ended: Vec<_> = ids.into_iter().filter_map(|id| captures.remove(id)).collect();
        drop(captures);
        ended.iter().filter(|capture| capture.owns_graph).for_each(|capture| capture.graph.discard());
    }
}

/// Makes a node of some work if the stream is capturing, and says whether it did.
#[inline]
pub fn takes(stream: &Stream, task: impl FnOnce() -> Result<Task>) -> Result<bool> {
    if is_any() { add(stream, task) } else { Ok(false) }
}

#[cold]
fn add(stream: &Stream, task: impl FnOnce() -> Result<Task>) -> Result<bool> {
    if !may_affect_stream(stream) || CAPTURES.lock().enter(stream)?.is_none() {
        return Ok(false);
    }
    // Without the lock, since this may take others. So another thread may end the capture meanwhile.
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

/// Lets an event stand for a capturing stream's work so far, and says whether the stream was one.
#[inline]
pub fn takes_record(stream: &Stream, event: &Event) -> Result<bool> {
    if is_any() { record(stream, event) } else { Ok(false) }
}

#[cold]
fn record(stream: &Stream, event: &Event) -> Result<bool> {
    if !may_affect_stream(stream) && !may_affect_event(event) {
        return Ok(false);
    }
    let mut captures = CAPTURES.lock();
    captures.forget_event(event.handle);
    let Some((capture, member)) = captures.enter(stream)? else { return Ok(false) };
    capture.events.insert(event.handle, capture.members[member].tail.clone());
    let id = capture.id;
    captures.add_event(id, event.handle);
    Ok(true)
}

/// Makes a stream join an event's capture, and says whether the event was in one.
pub fn takes_wait(stream: &Arc<Stream>, event: &Event) -> Result<bool> {
    if !is_any() || !may_affect_stream(stream) && !may_affect_event(event) {
        return Ok(false);
    }
    let mut captures = CAPTURES.lock();
    let own_id = captures.of_stream(stream).map(|(capture, _)| capture.id);
    let Some(capture) = captures.of_event(event) else { return captures.enter(stream).map(|_| false) };
    capture.check_unspoiled()?;
    let id = capture.id;
    let awaited = capture.events[&event.handle].clone();
    match own_id {
        Some(own_id) if own_id == id => {}
        Some(_) => return Err(capture.spoil(error!(StreamCaptureMerge, "{stream} is in another capture"))),
        None if stream.role == Role::Null => {
            return Err(capture.spoil(error!(StreamCaptureImplicit, "the null stream cannot join a capture")));
        }
        None => captures.add_member(id, stream),
    }
    if let Some((capture, member)) = captures.of_stream(stream) {
        capture.members[member].tail.join(&awaited);
    }
    Ok(true)
}

/// Changes what a capturing stream's next node will depend on.
pub fn set_tail(stream: &Stream, nodes: &[Handle<Node>], keep_old: bool) -> Result {
    // The list may be the tail itself, as the application was told it.
    let nodes = nodes.to_vec();
    let mut captures = CAPTURES.lock();
    let (capture, member) = captures.of_stream(stream).ok_or_else(|| not_captured(stream))?;
    capture.check_unspoiled()?;
    nodes.iter().try_for_each(|&node| capture.graph.state.lock().vertex(node).map(drop))?;
    let member = &mut capture.members[member];
    if !keep_old {
        member.tail = Arc::default();
        member.last_own = None;
    }
    member.tail.extend(&nodes);
    Ok(())
}

pub fn report<T>(stream: &Stream, read: impl FnOnce(Option<Report<'_>>) -> T) -> Result<T> {
    if !is_any() || !may_affect_stream(stream) {
        return Ok(read(None));
    }
    let mut captures = CAPTURES.lock();
    if let Some((_, error)) = captures.behind_null(stream) {
        return Err(error.expected());
    }
    Ok(read(captures.of_stream(stream).map(|(capture, member)| Report {
        id: capture.id,
        is_spoiled: capture.spoiled_by.is_some(),
        graph: capture.graph.handle,
        tail: capture.members[member].tail.nodes(),
    })))
}

/// Fails, and spoils the captures that `is_affected` picks, if there are any.
#[cold]
fn refuse(is_affected: impl Fn(&Capture) -> bool, error: impl Fn() -> Error) -> Result {
    let mut captures = CAPTURES.lock();
    let spoiled = captures
        .by_id
        .values_mut()
        .filter(|capture| is_affected(capture))
        .map(|capture| capture.spoil(error()));
    spoiled.reduce(|first, _| first).map_or(Ok(()), Err)
}

/// For calls on a stream that no node can stand for.
#[inline]
pub fn refuse_on_stream(stream: &Stream) -> Result {
    if !is_any() || !may_affect_stream(stream) {
        return Ok(());
    }
    CAPTURES.lock().enter(stream)?.map_or(Ok(()), |(capture, _)| {
        Err(capture
            .spoil(error!(StreamCaptureUnsupported, "{stream} is being captured, and this call cannot be")))
    })
}

/// For calls that wait for a whole device.
#[inline]
pub fn refuse_on_device(device: usize) -> Result {
    if !is_any() {
        return Ok(());
    }
    refuse(
        |capture| capture.devices >> device & 1 != 0,
        || error!(StreamCaptureUnsupported, "a stream of device {device} is being captured"),
    )
}

/// For calls that ask when an event happens.
#[inline]
pub fn refuse_on_event(event: &Event) -> Result {
    if !is_any() || !may_affect_event(event) {
        return Ok(());
    }
    refuse(
        |capture| capture.events.contains_key(&event.handle),
        || error!(CapturedEvent, "event {} was last recorded in a capture", event.handle),
    )
}

/// For calls that take effect at once and not in each launch, made by a thread in `mode`.
#[inline]
pub fn refuse_unless_relaxed(mode: Mode) -> Result {
    if !is_any() || mode == Mode::Relaxed {
        return Ok(());
    }
    let thread = std::thread::current().id();
    refuse(
        |capture| {
            capture.mode != Mode::Relaxed && capture.thread == thread
                || capture.mode == Mode::Global && mode == Mode::Global
        },
        || error!(StreamCaptureUnsupported, "during a capture this call needs hipStreamCaptureModeRelaxed"),
    )
}
