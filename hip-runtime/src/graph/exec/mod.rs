//! An instantiated graph.
//!
//! A launch may wait for memory, so it does not hold the lock of the nodes. It has a
//! [`Launcher`] with its own copy of them, which only other launches of the same exec wait for.

mod launch;

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use coxa_core::work::Marker;
use parking_lot::Mutex;

use self::launch::{Launcher, Submission, lay_out};
use super::definition::{Graph, NODES, Node, Owner, Task, Work};
use super::flat::{Entry, Flat};
use super::operation::NodeKind;
use super::schedule::{NodeShape, Schedule};
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::memory::Plan;
use crate::runtime::Runtime;
use crate::status::Status;
use crate::stream::Stream;

pub static EXECS: Table<Exec> = Table::new(Tag::Exec, "executable graph", Status::InvalidValue);

pub struct Exec {
    pub flags: u64,
    runtime: &'static Runtime,
    schedule: Schedule,
    /// Whether a node may wait for something that the caller does after the launch.
    may_need_caller: bool,
    manages_memory: bool,
    /// Its graph has a weak reference to this.
    alive: Arc<()>,
    /// Whether the launcher has yet to learn of a change.
    is_changed: AtomicBool,
    /// It is taken before `state`, and held for a whole launch.
    launcher: Mutex<Launcher>,
    state: Mutex<State>,
}

struct State {
    flat: Flat,
    /// Each node's index in `flat`.
    index_of: HashMap<Handle<Node>, usize>,
    /// The step of the schedule that each entry is in.
    step_of: Vec<usize>,
    /// The steps that the launcher must lay out anew.
    changed_steps: BTreeSet<usize>,
    /// The plans that the launcher must take in place of its own.
    new_plans: Option<Vec<Arc<Plan>>>,
    /// What updates have replaced, and a launch may still use.
    replaced: Vec<Flat>,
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
fn check_replacement(
    runtime: &Runtime,
    old: &Task,
    new: &Task,
) -> std::result::Result<(), Mismatch> {
    match (&old.work, &new.work) {
        _ if old.kind() != new.kind() => Err(Mismatch::NodeType),
        (Work::Kernel(_), _) if old.work.device() != new.work.device() => {
            Err(Mismatch::FunctionDevice)
        }
        (Work::Copy(old), Work::Copy(new)) if !old.goes_like(new, runtime) => {
            Err(Mismatch::Parameters)
        }
        (Work::Allocate(old), Work::Allocate(new)) if old.device.index() != new.device.index() => {
            Err(Mismatch::Unsupported)
        }
        _ => Ok(()),
    }
}

impl Exec {
    /// A failure comes with the node that is to blame, if there is one.
    pub fn instantiate(
        runtime: &'static Runtime,
        graph: &Graph,
        home: usize,
        flags: u64,
    ) -> std::result::Result<Handle<Self>, (Error, Handle<Node>)> {
        let flat = Flat::of(graph);
        let shapes: Vec<_> = flat
            .entries
            .iter()
            .map(
                |Entry {
                     task: Task { work, .. },
                     dependencies,
                     ..
                 }| NodeShape {
                    dependencies,
                    device: work.device(),
                    may_wait: work.may_wait(),
                },
            )
            .collect();
        let schedule = Schedule::of(&shapes, home).map_err(|index| {
            (
                error!(InvalidValue, "the graph has a cycle"),
                flat.entries[index].node,
            )
        })?;
        let mut step_of = vec![0; flat.entries.len()];
        for (index, step) in schedule.steps.iter().enumerate() {
            for &node in &step.nodes {
                step_of[node] = index;
            }
        }
        let has_any =
            |is_it: fn(&Work) -> bool| flat.entries.iter().any(|entry| is_it(&entry.task.work));
        let launcher = Launcher {
            runtime,
            submissions: schedule.steps.iter().map(|_| Vec::new()).collect(),
            plans: Vec::new(),
            streams: schedule
                .streams
                .iter()
                .map(|device| {
                    runtime
                        .devices
                        .get(device.unwrap_or(home))
                        .new_streams
                        .graph_branch()
                })
                .collect(),
            has_only_kernels: !has_any(|work| {
                !matches!(work, Work::Kernel(_) | Work::Empty | Work::Child(_))
            }),
            last_launch: None,
            has_written_pageable: false,
        };
        let may_need_caller = has_any(|work| work.may_wait() || matches!(work, Work::Host(..)));
        let manages_memory = has_any(|work| matches!(work, Work::Allocate(_) | Work::Free(_)));
        let state = State {
            index_of: flat
                .entries
                .iter()
                .enumerate()
                .map(|(index, entry)| (entry.node, index))
                .collect(),
            new_plans: Some(flat.plans()),
            flat,
            step_of,
            changed_steps: (0..schedule.steps.len()).collect(),
            replaced: Vec::new(),
        };
        let exec = Arc::new(Self {
            flags,
            runtime,
            schedule,
            may_need_caller,
            manages_memory,
            alive: Arc::default(),
            is_changed: AtomicBool::new(true),
            launcher: Mutex::new(launcher),
            state: Mutex::new(state),
        });
        exec.register(graph).map_err(|error| (error, Handle::NULL))
    }

    fn register(self: Arc<Self>, graph: &Graph) -> Result<Handle<Self>> {
        let mut source = graph.lock();
        if source.last_exec.strong_count() != 0 {
            source.refuse_if_managing_memory("have two instances at once")?;
        }
        source.last_exec = Arc::downgrade(&self.alive);
        EXECS.insert(|_| self)
    }

    pub fn destroy(handle: Handle<Self>) -> Result {
        EXECS.remove(handle).map(drop)
    }

    /// Lays out now what the next launch would.
    pub fn prepare(&self) {
        if let Some(mut launcher) = self.launcher.try_lock() {
            self.refresh(&mut launcher);
        }
    }

    /// Brings the launcher up to date with the nodes.
    #[cold]
    fn refresh(&self, launcher: &mut Launcher) {
        let mut state = self.state.lock();
        self.is_changed.store(false, Relaxed);
        let mut in_use = Vec::new();
        for step in std::mem::take(&mut state.changed_steps) {
            let nodes = &self.schedule.steps[step].nodes;
            let new = lay_out(self.runtime, &state.flat.entries, nodes);
            let old = std::mem::replace(&mut launcher.submissions[step], new);
            in_use.extend(old.into_iter().filter(Submission::has_memory));
        }
        if let Some(plans) = state.new_plans.take() {
            launcher.plans = plans;
        }
        let replaced = std::mem::take(&mut state.replaced);
        drop(state);
        if !replaced.is_empty() || !in_use.is_empty() {
            keep_until(
                self.runtime,
                launcher.last_launch.clone(),
                (replaced, in_use),
            );
        }
    }

    /// Lets go of what an update has replaced. If a launch is being submitted, that is left to the
    /// next launch.
    fn release_replaced(&self) {
        let Some(launcher) = self.launcher.try_lock() else {
            return;
        };
        let last_launch = launcher.last_launch.clone();
        let replaced = std::mem::take(&mut self.state.lock().replaced);
        drop(launcher);
        keep_until(self.runtime, last_launch, replaced);
    }

    /// Launches of one exec run one after another, whatever their streams.
    ///
    /// # Safety
    ///
    /// As for [`Work::submit`], for every node.
    pub unsafe fn launch(&self, stream: &Arc<Stream>) -> Result {
        let was_held = stream.waits_for_host();
        let mut launcher = self.launcher.lock();
        if self.is_changed.load(Relaxed) {
            self.refresh(&mut launcher);
        }
        // SAFETY: the caller's promise.
        unsafe { launcher.submit(&self.schedule, stream) }?;
        // As after hipMemcpyAsync, pageable memory has been written when the call returns, unless
        // the caller itself may be what the work waits for.
        let must_wait = std::mem::take(&mut launcher.has_written_pageable)
            && !was_held
            && !self.may_need_caller;
        let end = launcher
            .last_launch
            .as_ref()
            .filter(|_| must_wait)
            .map(|(_, marker)| marker.clone());
        drop(launcher);
        Ok(stream.wait_on_host(end.as_ref())?)
    }

    /// A child graph that does what a launch would, for a launch in a capturing stream.
    pub fn to_graph(&self) -> Result<Arc<Graph>> {
        ensure!(
            !self.manages_memory,
            NotSupported,
            "a graph that allocates or frees memory cannot be launched in a capture"
        );
        let state = self.state.lock();
        let graph = Graph::create_for(Owner::Node)?;
        let mut nodes = vec![Handle::NULL; state.flat.entries.len()];
        for &index in self.schedule.steps.iter().flat_map(|step| &step.nodes) {
            let Entry {
                task,
                dependencies,
                is_enabled,
                ..
            } = &state.flat.entries[index];
            let runs = *is_enabled && task.kind() != NodeKind::Graph;
            let task = if runs {
                task.clone()
            } else {
                Work::Empty.into()
            };
            let dependencies: Vec<_> = dependencies.iter().map(|&from| nodes[from]).collect();
            nodes[index] = graph
                .add(&dependencies, task)
                .inspect_err(|_| graph.discard())?;
        }
        graph.lock().objects = state.flat.objects.clone();
        Ok(graph)
    }

    pub fn task(&self, node: Handle<Node>) -> Result<Task> {
        let state = self.state.lock();
        Ok(state.flat.entries[state.index(node)?].task.clone())
    }

    /// Changes one node for later launches.
    pub fn set_task(&self, node: Handle<Node>, task: Task) -> Result {
        let mut state = self.state.lock();
        let index = state.index(node)?;
        check_replacement(
            self.runtime,
            state.flat.entries[index].task.expect(task.kind())?,
            &task,
        )
        .map_err(|_| {
            error!(
                InvalidValue,
                "an instantiated node cannot change its device or the direction of its copy"
            )
        })?;
        state.entry_to_change(index).task = task;
        self.is_changed.store(true, Relaxed);
        Ok(())
    }

    /// Takes the parameters of a graph that has the shape of a node's child graph.
    pub fn set_child(&self, node: Handle<Node>, child: &Graph) -> Result {
        let new = Flat::of(child);
        let mut state = self.state.lock();
        let holder = state.index(node)?;
        let entry = &state.flat.entries[holder];
        entry.task.expect(NodeKind::Graph)?;
        let range = holder + 1..entry.last;
        let replaced = state
            .adopt(self.runtime, range, new.entries)
            .map_err(|(mismatch, _)| {
                error!(
                    Unknown,
                    "the new child graph differs from the old: {mismatch:?}"
                )
            })?;
        state.flat.objects.extend(new.objects);
        state.replaced.push(Flat {
            entries: replaced,
            objects: Vec::new(),
        });
        self.is_changed.store(true, Relaxed);
        drop(state);
        self.release_replaced();
        Ok(())
    }

    /// Takes the parameters of a graph of the same shape. Nodes are paired in the order of their
    /// creation.
    pub fn update(&self, graph: &Graph) -> std::result::Result<(), (Mismatch, Handle<Node>)> {
        let new = Flat::of(graph);
        let mut state = self.state.lock();
        let all = 0..state.flat.entries.len();
        let entries = state.adopt(self.runtime, all, new.entries)?;
        let objects = std::mem::replace(&mut state.flat.objects, new.objects);
        state.new_plans = Some(state.flat.plans());
        state.replaced.push(Flat { entries, objects });
        self.is_changed.store(true, Relaxed);
        drop(state);
        self.release_replaced();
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
        self.is_changed.store(true, Relaxed);
        Ok(())
    }
}

impl Drop for Exec {
    /// What its last launch uses, user objects included, goes when that is done.
    fn drop(&mut self) {
        let state = self.state.get_mut();
        let launcher = self.launcher.get_mut();
        let mut used = std::mem::take(&mut state.replaced);
        used.push(std::mem::take(&mut state.flat));
        keep_until(
            self.runtime,
            launcher.last_launch.take(),
            (used, std::mem::take(&mut launcher.submissions)),
        );
    }
}

/// Drops `used` once a launch has ended.
fn keep_until<T: Send + Sync + 'static>(
    runtime: &'static Runtime,
    end: Option<(Arc<Stream>, Marker)>,
    used: T,
) {
    let Some((stream, marker)) = end.filter(|(_, marker)| !marker.is_complete()) else {
        return;
    };
    runtime
        .core
        .completions
        .keep_until(stream.timeline(), marker, used)
        .ok();
}

impl State {
    fn index(&self, node: Handle<Node>) -> Result<usize> {
        NODES.get(node)?;
        let found = self.index_of.get(&node).copied();
        found.ok_or_else(|| {
            error!(
                InvalidValue,
                "node {node} was not in the graph when it was instantiated"
            )
        })
    }

    /// The index of a node that can be enabled and disabled.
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
        self.changed_steps.insert(self.step_of[index]);
        &mut self.flat.entries[index]
    }

    /// Gives the entries in `range` the tasks of `new`, all or none, and returns `new` with the old
    /// tasks.
    fn adopt(
        &mut self,
        runtime: &Runtime,
        range: Range<usize>,
        mut new: Vec<Entry>,
    ) -> std::result::Result<Vec<Entry>, (Mismatch, Handle<Node>)> {
        if range.len() != new.len() {
            return Err((Mismatch::Topology, Handle::NULL));
        }
        for (old, new) in self.flat.entries[range.clone()].iter().zip(&new) {
            let within = old
                .dependencies
                .iter()
                .filter_map(|from| from.checked_sub(range.start));
            let is_alike =
                within.eq(new.dependencies.iter().copied()) && old.last - range.start == new.last;
            check_replacement(runtime, &old.task, &new.task).map_err(|why| (why, new.node))?;
            if !is_alike {
                return Err((Mismatch::Topology, new.node));
            }
        }
        for (index, entry) in range.zip(&mut new) {
            std::mem::swap(&mut self.entry_to_change(index).task, &mut entry.task);
        }
        Ok(new)
    }
}
