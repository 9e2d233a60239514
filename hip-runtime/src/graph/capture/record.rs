//! One capture: its streams, its events, and what their next nodes will depend on.

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::thread::ThreadId;

use coxa_core::GpuSet;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, Result, error};
use crate::event::Event;
use crate::graph::definition::{Graph, Node};
use crate::handles::Handle;
use crate::stream::{Role, Stream};
use crate::thread_state::CaptureMode;

/// The nodes that a stream's next node will depend on, each once, in the order in which they were
/// added. An event shares it with the stream that recorded it.
#[derive(Clone, Default)]
pub struct Tail {
    nodes: Vec<Handle<Node>>,
    /// The same nodes as a set. It is filled only when the tail is first extended, which most
    /// never are.
    index: FxHashSet<Handle<Node>>,
}

impl Tail {
    pub fn of(node: Handle<Node>) -> Arc<Self> {
        Arc::new(Self {
            nodes: vec![node],
            index: FxHashSet::default(),
        })
    }

    pub fn nodes(&self) -> &[Handle<Node>] {
        &self.nodes
    }

    pub fn extend(self: &mut Arc<Self>, nodes: &[Handle<Node>]) {
        let tail = Arc::make_mut(self);
        if tail.index.is_empty() {
            tail.index.extend(&tail.nodes);
        }
        tail.nodes
            .extend(nodes.iter().filter(|&&node| tail.index.insert(node)));
    }

    pub fn join(self: &mut Arc<Self>, other: &Arc<Self>) {
        if self.nodes.is_empty() {
            *self = other.clone();
        } else if !Arc::ptr_eq(self, other) {
            self.extend(&other.nodes);
        }
    }
}

pub struct Member {
    pub stream: Arc<Stream>,
    /// What its next node will depend on.
    pub tail: Arc<Tail>,
    /// The last node that was captured from this stream itself.
    pub last_own: Option<Handle<Node>>,
}

pub struct Capture {
    pub id: u64,
    pub mode: CaptureMode,
    pub thread: ThreadId,
    pub graph: Arc<Graph>,
    /// False if the application gave the graph.
    pub owns_graph: bool,
    /// The stream that began it comes first.
    pub members: Vec<Member>,
    /// The devices that it has streams of.
    pub devices: GpuSet,
    /// The same for its streams that the null stream waits for.
    pub blocked_devices: GpuSet,
    /// What each event that was recorded in it stands for.
    pub events: FxHashMap<Handle<Event>, Arc<Tail>>,
    /// The first error, after which the capture can only be ended.
    pub invalidated_by: Option<Error>,
}

impl Capture {
    /// Returns the stream's place among the members.
    pub fn add_member(&mut self, stream: &Arc<Stream>) -> usize {
        self.devices.insert(stream.device_index());
        if stream.role == Role::Blocking {
            self.blocked_devices.insert(stream.device_index());
        }
        self.members.push(Member {
            stream: stream.clone(),
            tail: Arc::default(),
            last_own: None,
        });
        self.members.len() - 1
    }

    pub fn invalidate(&mut self, error: Error) -> Error {
        self.invalidated_by.get_or_insert_with(|| error.clone());
        error
    }

    pub fn check_valid(&self) -> Result {
        match &self.invalidated_by {
            Some(cause) => Err(error!(
                StreamCaptureInvalidated,
                "the capture has failed: {cause}"
            )),
            None => Ok(()),
        }
    }

    /// Checks that the first stream has waited for the last node of every other.
    ///
    /// It walks back from the newest nodes. So it visits the nodes that the graph had before the
    /// capture only if some stream has not been joined.
    pub fn check_joined(&self) -> Result {
        let others = &self.members[1..];
        let mut unjoined: FxHashSet<_> =
            others.iter().filter_map(|member| member.last_own).collect();
        let state = self.graph.lock();
        let graph = &state.dag;
        let with_age = |node: &Handle<Node>| Some((graph.vertices.get(node)?.serial, node.0));
        let mut unvisited: BinaryHeap<_> = self.members[0]
            .tail
            .nodes()
            .iter()
            .filter_map(with_age)
            .collect();
        let mut visited = FxHashSet::default();
        while !unjoined.is_empty()
            && let Some((_, bits)) = unvisited.pop()
        {
            let node = Handle::from_bits(bits);
            if visited.insert(node) {
                unjoined.remove(&node);
                unvisited.extend(
                    graph.vertices[&node]
                        .dependencies
                        .iter()
                        .filter_map(with_age),
                );
            }
        }
        match others
            .iter()
            .find(|member| member.last_own.is_some_and(|own| unjoined.contains(&own)))
        {
            Some(Member { stream, .. }) => Err(error!(
                StreamCaptureUnjoined,
                "{stream} has work that the capturing stream has not waited for"
            )),
            None => Ok(()),
        }
    }
}
