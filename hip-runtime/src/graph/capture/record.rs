//! One capture: its streams, its events, and what their next nodes will depend on.

use std::collections::BinaryHeap;
use std::sync::Arc;
use std::thread::ThreadId;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Mode;
use crate::error::{Error, Result, error};
use crate::event::Event;
use crate::graph::{Graph, Node};
use crate::handles::Handle;
use crate::stream::{Role, Stream};

/// Distinct nodes, in the order in which they were added. Events share it with their stream.
#[derive(Clone, Default)]
pub struct Tail {
    nodes: Vec<Handle<Node>>,
    /// The same nodes, once any was added to the first.
    index: FxHashSet<Handle<Node>>,
}

impl Tail {
    pub fn of(node: Handle<Node>) -> Arc<Self> {
        Arc::new(Self { nodes: vec![node], index: FxHashSet::default() })
    }

    pub fn nodes(&self) -> &[Handle<Node>] {
        &self.nodes
    }

    pub fn extend(self: &mut Arc<Self>, nodes: &[Handle<Node>]) {
        let tail = Arc::make_mut(self);
        if tail.index.is_empty() {
            tail.index.extend(&tail.nodes);
        }
        tail.nodes.extend(nodes.iter().filter(|&&node| tail.index.insert(node)));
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
    pub last_own: Option<Handle<Node>>,
}

pub struct Capture {
    pub id: u64,
    pub mode: Mode,
    pub thread: ThreadId,
    pub graph: Arc<Graph>,
    /// False if the application gave the graph.
    pub owns_graph: bool,
    /// The stream that began it comes first.
    pub members: Vec<Member>,
    /// The devices that it has streams of, as bits.
    pub devices: u64,
    /// The same for its streams that the null stream waits for.
    pub blocked_devices: u64,
    /// What each event that was recorded in it stands for.
    pub events: FxHashMap<Handle<Event>, Arc<Tail>>,
    /// The first error, after which the capture can only be ended.
    pub spoiled_by: Option<Error>,
}

impl Capture {
    /// Returns the stream's place among the members.
    pub fn add_member(&mut self, stream: &Arc<Stream>) -> usize {
        self.devices |= 1 << stream.device_index();
        if stream.role == Role::Blocking {
            self.blocked_devices |= 1 << stream.device_index();
        }
        self.members.push(Member { stream: stream.clone(), tail: Arc::default(), last_own: None });
        self.members.len() - 1
    }

    pub fn spoil(&mut self, error: Error) -> Error {
        self.spoiled_by.get_or_insert_with(|| error.clone());
        error
    }

    pub fn check_unspoiled(&self) -> Result {
        match &self.spoiled_by {
            Some(cause) => Err(error!(StreamCaptureInvalidated, "the capture has failed: {cause}")),
            None => Ok(()),
        }
    }

    /// It walks back from the newest nodes, so that those which the graph had before the capture are
    /// visited only if a stream has not been joined.
    pub fn check_joined(&self) -> Result {
        let others = &self.members[1..];
        let mut unjoined: FxHashSet<_> = others.iter().filter_map(|member| member.last_own).collect();
        let graph = self.graph.state.lock();
        let with_age = |node: &Handle<Node>| Some((graph.vertices.get(node)?.serial, node.0));
        let mut unvisited: BinaryHeap<_> = self.members[0].tail.nodes().iter().filter_map(with_age).collect();
        let mut visited = FxHashSet::default();
        while !unjoined.is_empty()
            && let Some((_, bits)) = unvisited.pop()
        {
            let node = Handle::from_bits(bits);
            if visited.insert(node) {
                unjoined.remove(&node);
                unvisited.extend(graph.vertices[&node].dependencies.iter().filter_map(with_age));
            }
        }
        match others.iter().find(|member| member.last_own.is_some_and(|own| unjoined.contains(&own))) {
            Some(Member { stream, .. }) => Err(error!(
                StreamCaptureUnjoined,
                "{stream} has work that the capturing stream has not waited for"
            )),
            None => Ok(()),
        }
    }
}
