//! Graphs: work that is described once and launched many times.
//!
//! A [`Graph`] is what the application edits, or what a [`capture`] fills. An [`Exec`] is a flat copy
//! of one, with a schedule that spreads its branches over streams. A launch puts the same work in
//! those streams that the plain calls would, with runs of kernels laid out beforehand.

pub mod capture;
pub mod destructors;
mod dot;
mod exec;
mod flat;
mod memory;
mod schedule;
mod user_object;
mod work;

use std::sync::{Arc, Weak};

use hashlink::{LinkedHashMap, LinkedHashSet};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

pub use exec::{EXECS, Exec, Mismatch};
pub use user_object::{USER_OBJECTS, UserObject};
pub use work::{KernelWork, NodeKind, Task, Work};

use self::memory::{Memory, Past};
use self::user_object::References;
use crate::Status;
use crate::error::{Result, ensure, error};
use crate::handles::{Handle, Table, Tag};

pub static GRAPHS: Table<Graph> = Table::new(Tag::Graph, "graph", Status::InvalidValue);
static NODES: Table<Node> = Table::new(Tag::Node, "graph node", Status::InvalidValue);

/// Graphs within graphs are copied and flattened recursively.
const DEEPEST_NESTING: u32 = 1000;

pub struct Graph {
    pub handle: Handle<Self>,
    /// Whether a node of another graph owns it.
    is_embedded: bool,
    state: Mutex<State>,
}

/// What a node's handle leads to. The rest is its graph's.
pub struct Node {
    graph: Weak<Graph>,
}

#[derive(Default)]
struct State {
    /// In the order of their creation.
    vertices: LinkedHashMap<Handle<Node>, Vertex, FxBuildHasher>,
    nodes_made: u64,
    edge_count: usize,
    root_count: usize,
    /// In a clone, the node that each of the original's became.
    clones: FxHashMap<Handle<Node>, Handle<Node>>,
    objects: Vec<References>,
    last_exec: Weak<Exec>,
    memory: Memory,
}

/// In the order in which the edges were made.
type Neighbours = LinkedHashSet<Handle<Node>, FxBuildHasher>;

#[derive(Clone)]
struct Vertex {
    task: Task,
    /// How many nodes the graph had made before it.
    serial: u64,
    dependencies: Neighbours,
    dependents: Neighbours,
    past: Past,
}

/// The first items of a list, and the length of all of it.
pub struct Listing<T> {
    pub first: Vec<T>,
    pub length: usize,
}

impl<T> Listing<T> {
    fn new(items: impl Iterator<Item = T>, length: usize, limit: usize) -> Self {
        Self { first: items.take(limit.min(length)).collect(), length }
    }
}

impl State {
    fn vertex(&mut self, node: Handle<Node>) -> Result<&mut Vertex> {
        self.vertices.get_mut(&node).ok_or_else(|| error!(InvalidValue, "{node} is not a node of this graph"))
    }

    fn has_edge(&mut self, from: Handle<Node>, to: Handle<Node>) -> Result<bool> {
        self.vertex(from)?;
        Ok(self.vertex(to)?.dependencies.contains(&from))
    }

    fn link(&mut self, from: Handle<Node>, to: Handle<Node>) {
        self.vertices[&from].dependents.insert(to);
        let dependencies = &mut self.vertices[&to].dependencies;
        self.root_count -= usize::from(dependencies.is_empty());
        dependencies.insert(from);
        self.edge_count += 1;
    }

    fn unlink(&mut self, from: Handle<Node>, to: Handle<Node>) {
        if self.vertices[&from].dependents.remove(&to) {
            let dependencies = &mut self.vertices[&to].dependencies;
            dependencies.remove(&from);
            self.root_count += usize::from(dependencies.is_empty());
            self.edge_count -= 1;
        }
    }

    fn check_nodes(&mut self, nodes: &[Handle<Node>]) -> Result {
        nodes.iter().try_for_each(|&node| self.vertex(node).map(drop))?;
        let mut distinct: Vec<_> = nodes.iter().map(|node| node.0).collect();
        distinct.sort_unstable();
        distinct.dedup();
        ensure!(distinct.len() == nodes.len(), InvalidValue, "a node is listed twice");
        Ok(())
    }

    /// An allocation belongs to one node, and must stay ordered before its uses.
    fn refuse_if_managing_memory(&self, action: &str) -> Result {
        ensure!(
            self.memory.layout.is_empty(),
            NotSupported,
            "a graph that allocates or frees memory cannot {action}"
        );
        Ok(())
    }
}

impl Graph {
    pub fn create() -> Result<Arc<Self>> {
        Self::register(false)
    }

    fn register(is_embedded: bool) -> Result<Arc<Self>> {
        GRAPHS.get(GRAPHS.insert(|handle| Arc::new(Self { handle, is_embedded, state: Mutex::default() }))?)
    }

    /// The graph that a node is in.
    pub fn of(node: Handle<Node>) -> Result<Arc<Self>> {
        NODES.get(node)?.graph.upgrade().ok_or_else(|| error!(InvalidValue, "the node's graph is destroyed"))
    }

    pub fn destroy(&self) -> Result {
        ensure!(!self.is_embedded, InvalidValue, "a child graph goes with the node that holds it");
        ensure!(!capture::is_filling(self), InvalidValue, "a stream is being captured into the graph");
        self.discard();
        Ok(())
    }

    fn discard(&self) {
        GRAPHS.remove(self.handle).ok();
        let state = std::mem::take(&mut *self.state.lock());
        for (node, vertex) in state.vertices {
            NODES.remove(node).ok();
            vertex.task.discard();
        }
    }

    pub fn add(self: &Arc<Self>, dependencies: &[Handle<Node>], task: Task) -> Result<Handle<Node>> {
        let mut state = self.state.lock();
        let added = state.check_nodes(dependencies).and_then(|()| {
            let node = NODES.add(Node { graph: Arc::downgrade(self) })?;
            let past =
                state.plan_memory(dependencies, &task.work).inspect_err(|_| drop(NODES.remove(node)))?;
            Ok((node, past))
        });
        let (node, past) = added.inspect_err(|_| task.discard())?;
        let vertex = Vertex {
            task,
            serial: state.nodes_made,
            dependencies: Neighbours::default(),
            dependents: Neighbours::default(),
            past,
        };
        state.vertices.insert(node, vertex);
        state.nodes_made += 1;
        state.root_count += 1;
        dependencies.iter().for_each(|&dependency| state.link(dependency, node));
        Ok(node)
    }

    pub fn remove(&self, node: Handle<Node>) -> Result {
        let mut state = self.state.lock();
        state.refuse_if_managing_memory("lose nodes")?;
        let Vertex { task, dependencies, dependents, .. } = state.vertex(node)?.clone();
        dependencies.into_iter().for_each(|from| state.unlink(from, node));
        dependents.into_iter().for_each(|to| state.unlink(node, to));
        state.vertices.remove(&node);
        state.root_count -= 1;
        drop(state);
        task.discard();
        NODES.remove(node).map(drop)
    }

    /// Adds all the edges or none. A cycle is found when the graph is instantiated.
    pub fn add_edges(&self, from: &[Handle<Node>], to: &[Handle<Node>]) -> Result {
        let mut state = self.state.lock();
        for (done, (&source, &target)) in from.iter().zip(to).enumerate() {
            let is_new = state.has_edge(source, target).and_then(|exists| {
                ensure!(source != target, InvalidValue, "node {source} cannot depend on itself");
                ensure!(!exists, InvalidValue, "node {target} depends on {source} already");
                Ok(())
            });
            is_new.inspect_err(|_| (0..done).for_each(|edge| state.unlink(from[edge], to[edge])))?;
            state.link(source, target);
        }
        if !state.memory.layout.is_empty() {
            from.iter().zip(to).for_each(|(&from, &to)| state.spread_past(from, to));
        }
        Ok(())
    }

    pub fn remove_edges(&self, from: &[Handle<Node>], to: &[Handle<Node>]) -> Result {
        let mut state = self.state.lock();
        state.refuse_if_managing_memory("lose edges")?;
        for (&from, &to) in from.iter().zip(to) {
            ensure!(state.has_edge(from, to)?, InvalidValue, "node {to} does not depend on {from}");
        }
        from.iter().zip(to).for_each(|(&from, &to)| state.unlink(from, to));
        Ok(())
    }

    /// Like the other listings, it gives at most `limit` items.
    pub fn nodes(&self, limit: usize) -> Listing<Handle<Node>> {
        let state = self.state.lock();
        Listing::new(state.vertices.keys().copied(), state.vertices.len(), limit)
    }

    pub fn roots(&self, limit: usize) -> Listing<Handle<Node>> {
        let state = self.state.lock();
        let roots = state.vertices.iter().filter(|(_, vertex)| vertex.dependencies.is_empty());
        Listing::new(roots.map(|(&node, _)| node), state.root_count, limit)
    }

    pub fn edges(&self, limit: usize) -> Listing<(Handle<Node>, Handle<Node>)> {
        let state = self.state.lock();
        let from_each = state.vertices.iter();
        let edges = from_each.flat_map(|(&from, vertex)| vertex.dependents.iter().map(move |&to| (from, to)));
        Listing::new(edges, state.edge_count, limit)
    }

    pub fn dependencies(&self, node: Handle<Node>, limit: usize) -> Result<Listing<Handle<Node>>> {
        let mut state = self.state.lock();
        let dependencies = &state.vertex(node)?.dependencies;
        Ok(Listing::new(dependencies.iter().copied(), dependencies.len(), limit))
    }

    pub fn dependents(&self, node: Handle<Node>, limit: usize) -> Result<Listing<Handle<Node>>> {
        let mut state = self.state.lock();
        let dependents = &state.vertex(node)?.dependents;
        Ok(Listing::new(dependents.iter().copied(), dependents.len(), limit))
    }

    pub fn task(&self, node: Handle<Node>) -> Result<Task> {
        Ok(self.state.lock().vertex(node)?.task.clone())
    }

    /// Gives a node other work of its kind.
    pub fn set_task(&self, node: Handle<Node>, task: Task) -> Result {
        let mut state = self.state.lock();
        let replaced = state.vertex(node).and_then(|vertex| {
            vertex.task.expect(task.kind())?;
            Ok(std::mem::replace(&mut vertex.task, task.clone()))
        });
        drop(state);
        replaced.inspect_err(|_| task.discard())?.discard();
        Ok(())
    }

    pub fn duplicate(&self) -> Result<Arc<Self>> {
        self.copy(false, 0)
    }

    /// A copy for a child graph node to own.
    pub fn embed(&self) -> Result<Arc<Self>> {
        self.copy(true, 1)
    }

    fn copy(&self, is_embedded: bool, depth: u32) -> Result<Arc<Self>> {
        ensure!(depth <= DEEPEST_NESTING, NotSupported, "graphs nest at most {DEEPEST_NESTING} deep");
        let state = self.state.lock();
        state.refuse_if_managing_memory("be cloned or made a child")?;
        let (vertices, objects) = (state.vertices.clone(), state.objects.clone());
        drop(state);
        let (copy, mut clones) = (Self::register(is_embedded)?, FxHashMap::default());
        let copied = vertices.iter().try_for_each(|(&node, vertex)| {
            let task = match &vertex.task.work {
                Work::Child(child) => Work::Child(child.copy(true, depth + 1)?).into(),
                _ => vertex.task.clone(),
            };
            copy.add(&[], task).map(|clone| clones.extend([(node, clone)]))
        });
        copied.inspect_err(|_| copy.discard())?;
        let mut state = copy.state.lock();
        for (node, vertex) in &vertices {
            vertex.dependencies.iter().for_each(|from| state.link(clones[from], clones[node]));
        }
        (state.clones, state.objects) = (clones, objects);
        drop(state);
        Ok(copy)
    }

    /// The node that one of the original's became in this clone.
    pub fn find_clone(&self, original: Handle<Node>) -> Result<Handle<Node>> {
        NODES.get(original)?;
        let state = self.state.lock();
        let found = state.clones.get(&original).filter(|&clone| state.vertices.contains_key(clone));
        found.copied().ok_or_else(|| error!(InvalidValue, "the graph has no clone of node {original}"))
    }
}
