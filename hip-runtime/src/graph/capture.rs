//! Stream capture: work that is put in a capturing stream becomes nodes instead of running.
//!
//! All captures are in one list under one lock. While the list is empty, as it nearly always is, a
//! call pays one load to find that out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::ThreadId;

use parking_lot::Mutex;

use super::{Graph, Node, Task};
use crate::error::{Error, Result, ensure, error};
use crate::event::Event;
use crate::handles::Handle;
use crate::stream::{Role, Stream};

static CAPTURES: Mutex<Vec<Capture>> = Mutex::new(Vec::new());
static IS_ANY: AtomicBool = AtomicBool::new(false);

/// `hipStreamCaptureMode`: whose calls that could synchronise are refused meanwhile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Global,
    ThreadLocal,
    Relaxed,
}

struct Capture {
    id: u64,
    mode: Mode,
    thread: ThreadId,
    graph: Arc<Graph>,
    /// False if the application gave the graph.
    owns_graph: bool,
    /// The stream that began it comes first.
    members: Vec<Member>,
    /// What each event that was recorded in it stands for.
    events: HashMap<Handle<Event>, Vec<Handle<Node>>>,
    /// The first error, after which the capture can only be ended.
    spoiled_by: Option<Error>,
}

struct Member {
    stream: Arc<Stream>,
    /// What its next node will depend on.
    tail: Vec<Handle<Node>>,
    last_own: Option<Handle<Node>>,
}

/// What the application may ask about a capturing stream.
pub struct Report<'a> {
    pub id: u64,
    pub is_spoiled: bool,
    pub graph: Handle<Graph>,
    /// Stays where it is until the stream's next call.
    pub tail: &'a [Handle<Node>],
}

impl Capture {
    fn spoil(&mut self, error: Error) -> Error {
        self.spoiled_by.get_or_insert_with(|| error.clone());
        error
    }

    fn check_unspoiled(&self) -> Result {
        match &self.spoiled_by {
            Some(cause) => Err(error!(StreamCaptureInvalidated, "the capture has failed: {cause}")),
            None => Ok(()),
        }
    }

    fn check_joined(&self) -> Result {
        let (mut unvisited, mut joined) = (self.members[0].tail.clone(), HashSet::new());
        while let Some(node) = unvisited.pop().filter(|_| self.members.len() > 1) {
            if joined.insert(node) {
                unvisited.extend(self.graph.dependencies(node).unwrap_or_default());
            }
        }
        match self.members[1..]
            .iter()
            .find(|member| member.last_own.is_some_and(|own| !joined.contains(&own)))
        {
            Some(Member { stream, .. }) => Err(error!(
                StreamCaptureUnjoined,
                "{stream} has work that the capturing stream has not waited for"
            )),
            None => Ok(()),
        }
    }
}

impl Member {
    fn depend_on(&mut self, nodes: &[Handle<Node>]) {
        for node in nodes {
            if !self.tail.contains(node) {
                self.tail.push(*node);
            }
        }
    }
}

#[inline]
pub fn is_any() -> bool {
    IS_ANY.load(Relaxed)
}

pub(super) fn is_filling(graph: &Graph) -> bool {
    is_any() && CAPTURES.lock().iter().any(|capture| capture.graph.handle == graph.handle)
}

/// The capture that a stream is in, and its place among the members.
fn position(captures: &[Capture], stream: &Stream) -> Option<(usize, usize)> {
    captures.iter().enumerate().find_map(|(index, capture)| {
        Some((index, capture.members.iter().position(|member| member.stream.id == stream.id)?))
    })
}

/// A capture that the null stream would have to wait for.
fn behind_null<'a>(captures: &'a mut [Capture], stream: &Stream) -> Option<(&'a mut Capture, Error)> {
    let blocks = |member: &Member| {
        member.stream.role == Role::Blocking && member.stream.device_index() == stream.device_index()
    };
    let capture = captures
        .iter_mut()
        .find(|capture| stream.role == Role::Null && capture.members.iter().any(blocks))?;
    Some((
        capture,
        error!(StreamCaptureImplicit, "the null stream would wait for a stream that is being captured"),
    ))
}

/// The same as [`position`], for a call that would put work in the stream.
fn enter<'a>(captures: &'a mut [Capture], stream: &Stream) -> Result<Option<(&'a mut Capture, usize)>> {
    if let Some((capture, error)) = behind_null(captures, stream) {
        return Err(capture.spoil(error));
    }
    let Some((index, member)) = position(captures, stream) else { return Ok(None) };
    captures[index].check_unspoiled()?;
    Ok(Some((&mut captures[index], member)))
}

/// Starts capturing into a new graph, or into a given one after some of its nodes.
pub fn begin(stream: &Arc<Stream>, mode: Mode, into: Option<(Arc<Graph>, &[Handle<Node>])>) -> Result {
    static LAST_ID: AtomicU64 = AtomicU64::new(0);
    ensure!(stream.role != Role::Null, StreamCaptureUnsupported, "the null stream cannot be captured");
    let mut captures = CAPTURES.lock();
    ensure!(position(&captures, stream).is_none(), IllegalState, "{stream} is being captured already");
    let owns_graph = into.is_none();
    let (graph, tail) = into.map_or_else(|| Graph::create().map(|graph| (graph, &[][..])), Ok)?;
    graph.state.lock().check_nodes(tail)?;
    captures.push(Capture {
        id: LAST_ID.fetch_add(1, Relaxed) + 1,
        mode,
        thread: std::thread::current().id(),
        graph,
        owns_graph,
        members: vec![Member { stream: stream.clone(), tail: tail.to_vec(), last_own: None }],
        events: HashMap::new(),
        spoiled_by: None,
    });
    IS_ANY.store(true, Relaxed);
    Ok(())
}

pub fn end(stream: &Stream) -> Result<Handle<Graph>> {
    let mut captures = CAPTURES.lock();
    let (index, member) =
        position(&captures, stream).ok_or_else(|| error!(IllegalState, "{stream} is not being captured"))?;
    let capture = &captures[index];
    ensure!(member == 0, StreamCaptureUnmatched, "the capture began in {}", capture.members[0].stream);
    ensure!(
        capture.mode == Mode::Relaxed || capture.thread == std::thread::current().id(),
        StreamCaptureWrongThread,
        "only a relaxed capture can be ended by another thread than the one that began it"
    );
    let capture = captures.swap_remove(index);
    IS_ANY.store(!captures.is_empty(), Relaxed);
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
        let ended: Vec<_> =
            captures.extract_if(.., |capture| is_doomed(&capture.members[0].stream)).collect();
        IS_ANY.store(!captures.is_empty(), Relaxed);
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
    let mut captures = CAPTURES.lock();
    let Some((capture, member)) = enter(&mut captures, stream)? else { return Ok(false) };
    let member = &mut capture.members[member];
    let node = capture.graph.add(&member.tail, task()?)?;
    (member.tail, member.last_own) = (vec![node], Some(node));
    Ok(true)
}

/// Lets an event stand for a capturing stream's work so far, and says whether the stream was one.
#[inline]
pub fn takes_record(stream: &Stream, event: &Event) -> Result<bool> {
    if !is_any() {
        return Ok(false);
    }
    let mut captures = CAPTURES.lock();
    captures.iter_mut().for_each(|capture| drop(capture.events.remove(&event.handle)));
    let Some((capture, member)) = enter(&mut captures, stream)? else { return Ok(false) };
    capture.events.insert(event.handle, capture.members[member].tail.clone());
    Ok(true)
}

/// Makes a stream join an event's capture, and says whether the event was in one.
pub fn takes_wait(stream: &Arc<Stream>, event: &Event) -> Result<bool> {
    if !is_any() {
        return Ok(false);
    }
    let mut captures = CAPTURES.lock();
    let place = position(&captures, stream);
    let Some(index) = captures.iter().position(|capture| capture.events.contains_key(&event.handle)) else {
        return enter(&mut captures, stream).map(|_| false);
    };
    let capture = &mut captures[index];
    capture.check_unspoiled()?;
    let member = match place {
        Some((own, member)) if own == index => member,
        Some(_) => return Err(capture.spoil(error!(StreamCaptureMerge, "{stream} is in another capture"))),
        None if stream.role == Role::Null => {
            return Err(capture.spoil(error!(StreamCaptureImplicit, "the null stream cannot join a capture")));
        }
        None => {
            capture.members.push(Member { stream: stream.clone(), tail: Vec::new(), last_own: None });
            capture.members.len() - 1
        }
    };
    capture.members[member].depend_on(&capture.events[&event.handle]);
    Ok(true)
}

/// Changes what a capturing stream's next node will depend on.
pub fn set_tail(stream: &Stream, nodes: &[Handle<Node>], keep_old: bool) -> Result {
    // The list may be the tail itself, as the application was told it.
    let nodes = nodes.to_vec();
    let mut captures = CAPTURES.lock();
    let (index, member) =
        position(&captures, stream).ok_or_else(|| error!(IllegalState, "{stream} is not being captured"))?;
    let capture = &mut captures[index];
    capture.check_unspoiled()?;
    nodes.iter().try_for_each(|&node| capture.graph.state.lock().vertex(node).map(drop))?;
    let member = &mut capture.members[member];
    if !keep_old {
        (member.tail, member.last_own) = (Vec::new(), None);
    }
    member.depend_on(&nodes);
    Ok(())
}

pub fn report<T>(stream: &Stream, read: impl FnOnce(Option<Report<'_>>) -> T) -> Result<T> {
    if !is_any() {
        return Ok(read(None));
    }
    let mut captures = CAPTURES.lock();
    if let Some((_, error)) = behind_null(&mut captures, stream) {
        return Err(error.expected());
    }
    Ok(read(position(&captures, stream).map(|(index, member)| {
        let Capture { id, spoiled_by, graph, members, .. } = &captures[index];
        Report { id: *id, is_spoiled: spoiled_by.is_some(), graph: graph.handle, tail: &members[member].tail }
    })))
}

/// Fails, and spoils the captures that `is_affected` picks, if there are any.
#[cold]
fn refuse(is_affected: impl Fn(&Capture) -> bool, error: impl Fn() -> Error) -> Result {
    let mut captures = CAPTURES.lock();
    let spoiled =
        captures.iter_mut().filter(|capture| is_affected(capture)).map(|capture| capture.spoil(error()));
    spoiled.reduce(|first, _| first).map_or(Ok(()), Err)
}

/// For calls on a stream that no node can stand for.
#[inline]
pub fn refuse_on_stream(stream: &Stream) -> Result {
    if !is_any() {
        return Ok(());
    }
    let mut captures = CAPTURES.lock();
    enter(&mut captures, stream)?.map_or(Ok(()), |(capture, _)| {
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
        |capture| capture.members.iter().any(|member| member.stream.device_index() == device),
        || error!(StreamCaptureUnsupported, "a stream of device {device} is being captured"),
    )
}

/// For calls that ask when an event happens.
#[inline]
pub fn refuse_on_event(event: &Event) -> Result {
    if !is_any() {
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
