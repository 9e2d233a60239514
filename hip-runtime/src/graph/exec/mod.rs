//! An instantiated graph.

mod launch;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use self::launch::{Piece, lay_out};
use super::flat::{Entry, Flat};
use super::schedule::{Schedule, Shape};
use super::{Graph, NODES, Node, NodeKind, Task, Work};
use crate::Status;
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

pub static EXECS: Table<Exec> = Table::new(Tag::Exec, "executable graph", Status::InvalidValue);

pub struct Exec {
    pub flags: u64,
    state: Mutex<State>,
}

struct State {
    flat: Flat,
    index_of: HashMap<Handle<Node>, usize>,
    schedule: Schedule,
    /// For each step, what it submits; `None` until its first launch, and after a change.
    pieces: Vec<Option<Vec<Piece>>>,
    step_of: Vec<usize>,
    /// The streams of the lanes. Lane 0 needs its own only for a launch from another device.
    streams: Vec<Arc<Stream>>,
    last_launch: Option<(Arc<Stream>, Marker)>,
    has_written_pageable: bool,
}

/// `hipGraphExecUpdateResult`: why a graph cannot update an exec.
#[derive(Clone, Copy, Debug)]
pub enum Mismatch {
    Topology = 2,
    NodeType = 3,
    Parameters = 5,
    Unsupported = 6,
    FunctionDevice = 7,
}

/// Whether new work can take the place of old in a schedule.
fn check_replacement(runtime: &Runtime, old: &Task, new: &Task) -> std::result::Result<(), Mismatch> {
    match (&old.work, &new.work) {
        _ if old.kind() != new.kind() => Err(Mismatch::NodeType),
        (Work::Kernel(_), _) if old.work.device() != new.work.device() => Err(Mismatch::FunctionDevice),
        (Work::Copy(old), Work::Copy(new)) if !old.goes_like(new, runtime) => Err(Mismatch::Parameters),
        (Work::Allocate(old), Work::Allocate(new)) if old.device.index() != new.device.index() => {
            Err(Mismatch::Unsupported)
        }
        _ => Ok(()),
    }
}

impl Exec {
    /// A failure comes with the node that is to blame, if there is one.
    pub fn instantiate(
        runtime: &Runtime,
        graph: &Graph,
        home: usize,
        flags: u64,
    ) -> std::result::Result<Handle<Self>, (Error, Handle<Node>)> {
        let flat = Flat::of(graph);
        let shapes: Vec<_> = flat
            .entries
            .iter()
            .map(|Entry { task: Task { work, .. }, dependencies, .. }| Shape {
                dependencies,
                device: work.device(),
                may_wait: work.may_wait(),
            })
            .collect();
        let schedule = Schedule::of(&shapes, home)
            .map_err(|index| (error!(InvalidValue, "the graph has a cycle"), flat.entries[index].node))?;
        let mut step_of = vec![0; flat.entries.len()];
        for (index, step) in schedule.steps.iter().enumerate() {
            step.nodes.iter().for_each(|&node| step_of[node] = index);
        }
        let state = State {
            index_of: flat.entries.iter().enumerate().map(|(index, entry)| (entry.node, index)).collect(),
            flat,
            pieces: schedule.steps.iter().map(|_| None).collect(),
            step_of,
            streams: schedule
                .lanes
                .iter()
                .map(|lane| Stream::inner(&runtime.devices[lane.unwrap_or(home)]))
                .collect(),
            schedule,
            last_launch: None,
            has_written_pageable: false,
        };
        let exec = Arc::new(Self { flags, state: Mutex::new(state) });
        exec.register(graph).map_err(|error| (error, Handle::NULL))
    }

    fn register(self: Arc<Self>, graph: &Graph) -> Result<Handle<Self>> {
        let mut source = graph.state.lock();
        if source.last_exec.strong_count() != 0 {
            source.refuse_if_managing_memory("have two instances at once")?;
        }
        source.last_exec = Arc::downgrade(&self);
        EXECS.insert(|_| self)
    }

    /// What its last launch uses, user objects included, goes when that is done.
    pub fn destroy(runtime: &'static Runtime, handle: Handle<Self>) -> Result {
        let exec = EXECS.remove(handle)?;
        let mut state = exec.state.lock();
        let used = std::mem::take(&mut state.flat);
        (state.index_of, state.schedule.steps) = Default::default();
        let last_launch = state.last_launch.take();
        drop(state);
        keep_until(runtime, last_launch, used);
        Ok(())
    }

    /// Lays out now what the next launch would.
    pub fn prepare(&self, runtime: &Runtime) {
        let State { flat, schedule, pieces, .. } = &mut *self.state.lock();
        for (step, pieces) in schedule.steps.iter().zip(pieces) {
            pieces.get_or_insert_with(|| lay_out(runtime, &flat.entries, &step.nodes));
        }
    }

    /// Launches of one exec run one after another, whatever their streams.
    pub fn launch(&self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        let was_held = stream.is_held();
        let mut state = self.state.lock();
        state.submit(runtime, stream)?;
        // As after hipMemcpyAsync, pageable memory has been written when the call returns, unless the
        // caller itself may be what the work waits for.
        let must_wait =
            std::mem::take(&mut state.has_written_pageable) && !was_held && !state.may_need_caller();
        let end = state.last_launch.as_ref().filter(|_| must_wait).map(|(_, marker)| marker.clone());
        drop(state);
        stream.wait_on_host(end)
    }

    /// The work of its enabled nodes with their dependencies, to put in another graph.
    pub fn to_graph(&self) -> Result<Arc<Graph>> {
        let (state, graph) = (self.state.lock(), Graph::register(true)?);
        let copied = (|| {
            let mut nodes = vec![Handle::NULL; state.flat.entries.len()];
            for &index in state.schedule.steps.iter().flat_map(|step| &step.nodes) {
                let Entry { task, dependencies, is_enabled, .. } = &state.flat.entries[index];
                let runs = *is_enabled && task.kind() != NodeKind::Graph;
                let dependencies: Vec<_> = dependencies.iter().map(|&from| nodes[from]).collect();
                nodes[index] =
                    graph.add(&dependencies, if runs { task.clone() } else { Work::Empty.into() })?;
            }
            let mut copy = graph.state.lock();
            copy.objects = state.flat.objects.clone();
            copy.refuse_if_managing_memory("be launched in a capture")
        })();
        copied.inspect_err(|_| graph.discard()).map(|()| graph)
    }

    pub fn task(&self, node: Handle<Node>) -> Result<Task> {
        let state = self.state.lock();
        Ok(state.flat.entries[state.index(node)?].task.clone())
    }

    /// Changes one node for later launches.
    pub fn set_task(&self, runtime: &Runtime, node: Handle<Node>, task: Task) -> Result {
        let mut state = self.state.lock();
        let index = state.index(node)?;
        check_replacement(runtime, state.flat.entries[index].task.expect(task.kind())?, &task).map_err(
            |_| {
                error!(
                    InvalidValue,
                    "an instantiated node cannot change its device or the direction of its copy"
                )
            },
        )?;
        state.entry_to_change(index).task = task;
        Ok(())
    }

    /// Takes the parameters of a graph that has the shape of a node's child graph.
    pub fn set_child(&self, runtime: &'static Runtime, node: Handle<Node>, child: &Graph) -> Result {
        let new = Flat::of(child);
        let mut state = self.state.lock();
        let holder = state.index(node)?;
        let entry = &state.flat.entries[holder];
        entry.task.expect(NodeKind::Graph)?;
        let range = holder + 1..entry.last;
        let replaced = state.adopt(runtime, range, new.entries).map_err(|(mismatch, _)| {
            error!(Unknown, "the new child graph differs from the old: {mismatch:?}")
        })?;
        state.flat.objects.extend(new.objects);
        let last_launch = state.last_launch.clone();
        drop(state);
        keep_until(runtime, last_launch, replaced);
        Ok(())
    }

    /// Takes the parameters of a graph of the same shape. Nodes are paired in the order of their creation.
    pub fn update(
        &self,
        runtime: &'static Runtime,
        graph: &Graph,
    ) -> std::result::Result<(), (Mismatch, Handle<Node>)> {
        let new = Flat::of(graph);
        let mut state = self.state.lock();
        let all = 0..state.flat.entries.len();
        let replaced = (
            state.adopt(runtime, all, new.entries)?,
            std::mem::replace(&mut state.flat.objects, new.objects),
        );
        let last_launch = state.last_launch.clone();
        drop(state);
        keep_until(runtime, last_launch, replaced);
        Ok(())
    }

    pub fn is_enabled(&self, node: Handle<Node>) -> Result<bool> {
        let state = self.state.lock();
        Ok(state.flat.entries[state.switchable(node)?].is_enabled)
    }

    pub fn set_enabled(&self, node: Handle<Node>, is_enabled: bool) -> Result {
        let mut state = self.state.lock();
        let index = state.switchable(node)?;
        state.entry_to_change(index).is_enabled = is_enabled;
        Ok(())
    }
}

fn keep_until<T: Send + Sync + 'static>(
    runtime: &'static Runtime,
    end: Option<(Arc<Stream>, Marker)>,
    used: T,
) {
    let Some((stream, marker)) = end.filter(|(_, marker)| !marker.is_complete()) else { return };
    runtime.keep_until(&stream, Some(marker), used).ok();
}

impl State {
    fn index(&self, node: Handle<Node>) -> Result<usize> {
        NODES.get(node)?;
        let found = self.index_of.get(&node).copied();
        found.ok_or_else(|| error!(InvalidValue, "node {node} was not in the graph when it was instantiated"))
    }

    fn switchable(&self, node: Handle<Node>) -> Result<usize> {
        let index = self.index(node)?;
        let kind = self.flat.entries[index].task.kind();
        let can_switch = matches!(kind, NodeKind::Kernel | NodeKind::Memcpy | NodeKind::Memset);
        ensure!(
            can_switch,
            InvalidValue,
            "only kernels, copies and fills can be disabled, not a {kind:?} node"
        );
        Ok(index)
    }

    fn entry_to_change(&mut self, index: usize) -> &mut Entry {
        self.pieces[self.step_of[index]] = None;
        &mut self.flat.entries[index]
    }

    /// Gives the entries in `range` the tasks of `new`, all or none, and returns the old tasks.
    fn adopt(
        &mut self,
        runtime: &Runtime,
        range: Range<usize>,
        new: Vec<Entry>,
    ) -> std::result::Result<Vec<Task>, (Mismatch, Handle<Node>)> {
        if range.len() != new.len() {
            return Err((Mismatch::Topology, Handle::NULL));
        }
        for (old, new) in self.flat.entries[range.clone()].iter().zip(&new) {
            let within = old.dependencies.iter().filter_map(|from| from.checked_sub(range.start));
            let is_alike = within.eq(new.dependencies.iter().copied()) && old.last - range.start == new.last;
            let checked = check_replacement(runtime, &old.task, &new.task);
            checked.and(is_alike.then_some(()).ok_or(Mismatch::Topology)).map_err(|why| (why, new.node))?;
        }
        let swap =
            |(index, new): (usize, Entry)| std::mem::replace(&mut self.entry_to_change(index).task, new.task);
        Ok(range.zip(new).map(swap).collect())
    }
}
