//! A graph as the application builds and edits it.

use std::any::Any;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use super::dag::{Dag, Listing};
use super::free_order::{FreeOrder, FreesBefore};
use super::operation::{NodeKind, Operation};
use super::user_object::{References, UserObject};
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;

pub static GRAPHS: Table<Graph> = Table::new(Tag::Graph, "graph", Status::InvalidValue);
pub(super) static NODES: Table<Node> = Table::new(Tag::Node, "graph node", Status::InvalidValue);

/// Graphs within graphs are copied and flattened recursively, so their depth is limited to what a
/// stack holds.
const DEEPEST_NESTING: u32 = 1000;
/// A new edge tells at most this many of the nodes behind it which frees they now come after. The
/// only cost for the others is a missed chance to reuse addresses.
const NODES_TOLD_OF_EDGE: usize = 256;

/// What a node does.
pub type Work = Operation<Arc<Graph>>;

/// Work, with the C structure that described it, which the application can read back.
#[derive(Clone)]
pub struct Task {
    pub work: Work,
    description: Option<Arc<dyn Any + Send + Sync>>,
}

impl From<Work> for Task {
    fn from(work: Work) -> Self {
        Self {
            work,
            description: None,
        }
    }
}

impl Task {
    pub fn described(work: Work, description: impl Any + Send + Sync) -> Self {
        Self {
            work,
            description: Some(Arc::new(description)),
        }
    }

    pub fn description<T: Any>(&self) -> Result<&T> {
        let found = self
            .description
            .as_ref()
            .and_then(|description| description.downcast_ref());
        found.ok_or_else(|| self.wrong_kind())
    }

    pub fn wrong_kind(&self) -> Error {
        error!(
            InvalidValue,
            "this call is not for a node of type {:?}",
            self.kind()
        )
    }

    pub fn kind(&self) -> NodeKind {
        self.work.kind()
    }

    /// The task itself, if it is of this kind.
    pub fn expect(&self, kind: NodeKind) -> Result<&Self> {
        if self.kind() == kind {
            Ok(self)
        } else {
            Err(self.wrong_kind())
        }
    }

    /// Ends the handles of its child graph, if it has one, because no node holds the task any more.
    pub fn discard(&self) {
        if let Work::Child(child) = &self.work {
            child.discard();
        }
    }
}

/// Who destroys a graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    Application,
    /// It is a child graph, and goes with the node that holds it.
    Node,
}

pub struct Graph {
    pub handle: Handle<Self>,
    owner: Owner,
    state: Mutex<State>,
}

/// What a node's handle leads to. Everything else about the node is in its graph.
pub struct Node {
    graph: Weak<Graph>,
}

#[derive(Clone)]
pub(super) struct NodeData {
    pub task: Task,
    frees_before: FreesBefore,
}

#[derive(Default)]
pub(super) struct State {
    pub dag: Dag<Handle<Node>, NodeData>,
    pub objects: Vec<References>,
    /// How many captures are adding nodes to it.
    pub captures: usize,
    /// It is alive for as long as the last exec that was made of the graph is.
    pub last_exec: Weak<()>,
    /// In a clone, the node that each of the original's became.
    clones: FxHashMap<Handle<Node>, Handle<Node>>,
    free_order: FreeOrder,
}

impl State {
    /// An allocation belongs to one node, and must stay ordered before its uses. So some actions
    /// are refused.
    pub fn refuse_if_managing_memory(&self, action: &str) -> Result {
        ensure!(
            self.free_order.layout.is_empty(),
            NotSupported,
            "a graph that allocates or frees memory cannot {action}"
        );
        Ok(())
    }

    /// Gives a new allocation node its address, or notes a new free. Returns the frees that the
    /// node comes after.
    fn plan_memory(&mut self, dependencies: &[Handle<Node>], work: &Work) -> Result<FreesBefore> {
        let mut frees_before = FreesBefore::default();
        if self.free_order.has_frees() {
            for dependency in dependencies {
                frees_before.merge(&self.dag.vertices[dependency].value.frees_before);
            }
        }
        match work {
            Work::Allocate(planned) => self.free_order.allocate(planned, &frees_before)?,
            Work::Free(address) => self.free_order.free(*address, &mut frees_before)?,
            _ => {}
        }
        Ok(frees_before)
    }

    /// Tells the nodes behind a new edge which frees they now come after.
    fn spread_frees(&mut self, from: Handle<Node>, to: Handle<Node>) {
        let frees = self.dag.vertices[&from].value.frees_before.clone();
        let mut untold = vec![to];
        let mut budget = NODES_TOLD_OF_EDGE;
        while let Some(node) = untold.pop() {
            let vertex = &mut self.dag.vertices[&node];
            if vertex.value.frees_before.merge(&frees) {
                untold.extend(vertex.dependents.iter().take(budget));
                budget = budget.saturating_sub(vertex.dependents.len());
            }
        }
    }
}

impl Graph {
    pub fn create() -> Result<Arc<Self>> {
        Self::create_for(Owner::Application)
    }

    pub(super) fn create_for(owner: Owner) -> Result<Arc<Self>> {
        GRAPHS.get(GRAPHS.insert(|handle| {
            Arc::new(Self {
                handle,
                owner,
                state: Mutex::default(),
            })
        })?)
    }

    /// The graph that a node is in.
    pub fn of(node: Handle<Node>) -> Result<Arc<Self>> {
        NODES
            .get(node)?
            .graph
            .upgrade()
            .ok_or_else(|| error!(InvalidValue, "the node's graph is destroyed"))
    }

    /// The lock is taken after that of the captures, and a parent graph's before its child's.
    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    pub fn destroy(&self) -> Result {
        ensure!(
            self.owner == Owner::Application,
            InvalidValue,
            "a child graph goes with the node that holds it"
        );
        ensure!(
            self.lock().captures == 0,
            InvalidValue,
            "a stream is being captured into the graph"
        );
        self.discard();
        Ok(())
    }

    /// Ends the handles of the graph, of its nodes and of its child graphs.
    pub(super) fn discard(&self) {
        GRAPHS.remove(self.handle).ok();
        let state = std::mem::take(&mut *self.lock());
        for (node, vertex) in state.dag.vertices {
            NODES.remove(node).ok();
            vertex.value.task.discard();
        }
    }

    /// Adds a node. If that fails, the task is discarded.
    pub fn add(
        self: &Arc<Self>,
        dependencies: &[Handle<Node>],
        task: Task,
    ) -> Result<Handle<Node>> {
        let mut state = self.lock();
        let (node, frees_before) = self
            .new_node(&mut state, dependencies, &task.work)
            .inspect_err(|_| task.discard())?;
        state
            .dag
            .add(node, NodeData { task, frees_before }, dependencies);
        Ok(node)
    }

    fn new_node(
        self: &Arc<Self>,
        state: &mut State,
        dependencies: &[Handle<Node>],
        work: &Work,
    ) -> Result<(Handle<Node>, FreesBefore)> {
        state.dag.check_nodes(dependencies)?;
        let node = NODES.add(Node {
            graph: Arc::downgrade(self),
        })?;
        let frees_before = state
            .plan_memory(dependencies, work)
            .inspect_err(|_| drop(NODES.remove(node)))?;
        Ok((node, frees_before))
    }

    pub fn remove(&self, node: Handle<Node>) -> Result {
        let mut state = self.lock();
        state.refuse_if_managing_memory("lose nodes")?;
        let removed = state.dag.remove(node)?;
        drop(state);
        removed.task.discard();
        NODES.remove(node).map(drop)
    }

    /// Adds all the edges or none.
    pub fn add_edges(&self, from: &[Handle<Node>], to: &[Handle<Node>]) -> Result {
        let mut state = self.lock();
        state.dag.add_edges(from, to)?;
        if state.free_order.has_frees() {
            for (&from, &to) in from.iter().zip(to) {
                state.spread_frees(from, to);
            }
        }
        Ok(())
    }

    pub fn remove_edges(&self, from: &[Handle<Node>], to: &[Handle<Node>]) -> Result {
        let mut state = self.lock();
        state.refuse_if_managing_memory("lose edges")?;
        state.dag.remove_edges(from, to)
    }

    /// Like the other listings, it gives at most `limit` items.
    pub fn nodes(&self, limit: usize) -> Listing<Handle<Node>> {
        self.lock().dag.nodes(limit)
    }

    pub fn roots(&self, limit: usize) -> Listing<Handle<Node>> {
        self.lock().dag.roots(limit)
    }

    pub fn edges(&self, limit: usize) -> Listing<(Handle<Node>, Handle<Node>)> {
        self.lock().dag.edges(limit)
    }

    pub fn dependencies(&self, node: Handle<Node>, limit: usize) -> Result<Listing<Handle<Node>>> {
        self.lock().dag.dependencies(node, limit)
    }

    pub fn dependents(&self, node: Handle<Node>, limit: usize) -> Result<Listing<Handle<Node>>> {
        self.lock().dag.dependents(node, limit)
    }

    pub fn task(&self, node: Handle<Node>) -> Result<Task> {
        Ok(self.lock().dag.vertex(node)?.value.task.clone())
    }

    /// Gives a node other work of its kind. Whichever task it does not keep is discarded.
    pub fn set_task(&self, node: Handle<Node>, mut task: Task) -> Result {
        let outcome = self.swap_task(node, &mut task);
        task.discard();
        outcome
    }

    fn swap_task(&self, node: Handle<Node>, task: &mut Task) -> Result {
        let mut state = self.lock();
        let own = &mut state.dag.vertex(node)?.value.task;
        own.expect(task.kind())?;
        std::mem::swap(own, task);
        Ok(())
    }

    /// A copy for the application to own.
    pub fn duplicate(&self) -> Result<Arc<Self>> {
        self.copy(Owner::Application, 0)
    }

    /// A copy for a child graph node to own.
    pub fn embed(&self) -> Result<Arc<Self>> {
        self.copy(Owner::Node, 1)
    }

    fn copy(&self, owner: Owner, depth: u32) -> Result<Arc<Self>> {
        ensure!(
            depth <= DEEPEST_NESTING,
            NotSupported,
            "graphs nest at most {DEEPEST_NESTING} deep"
        );
        let state = self.lock();
        state.refuse_if_managing_memory("be cloned or made a child")?;
        let original = state.dag.clone();
        let objects = state.objects.clone();
        drop(state);

        let copy = Self::create_for(owner)?;
        let clones = copy
            .add_copies_of_nodes(&original, depth)
            .inspect_err(|_| copy.discard())?;
        let mut state = copy.lock();
        for (node, vertex) in &original.vertices {
            for from in &vertex.dependencies {
                state.dag.link(clones[from], clones[node]);
            }
        }
        state.clones = clones;
        state.objects = objects;
        drop(state);
        Ok(copy)
    }

    /// Copies the nodes without their edges, and returns the node that each became.
    fn add_copies_of_nodes(
        self: &Arc<Self>,
        original: &Dag<Handle<Node>, NodeData>,
        depth: u32,
    ) -> Result<FxHashMap<Handle<Node>, Handle<Node>>> {
        let mut clones = FxHashMap::default();
        for (&node, vertex) in &original.vertices {
            let task = match &vertex.value.task.work {
                Work::Child(child) => Work::Child(child.copy(Owner::Node, depth + 1)?).into(),
                _ => vertex.value.task.clone(),
            };
            clones.insert(node, self.add(&[], task)?);
        }
        Ok(clones)
    }

    /// The node that one of the original's became in this clone.
    pub fn find_clone(&self, original: Handle<Node>) -> Result<Handle<Node>> {
        NODES.get(original)?;
        let state = self.lock();
        let found = state
            .clones
            .get(&original)
            .filter(|&clone| state.dag.vertices.contains_key(clone));
        found
            .copied()
            .ok_or_else(|| error!(InvalidValue, "the graph has no clone of node {original}"))
    }

    /// Takes over `count` references that a user object has already.
    pub fn adopt(&self, object: Arc<UserObject>, count: u64) {
        let objects = &mut self.lock().objects;
        match objects
            .iter_mut()
            .find(|held| held.object.handle == object.handle)
        {
            Some(held) => held.count += count,
            None => objects.push(References { object, count }),
        }
    }

    /// Gives up at most `count` of the references that it has to a user object.
    pub fn release(&self, object: &UserObject, count: u64) -> Result {
        let mut state = self.lock();
        let mut released = 0;
        if let Some(held) = state
            .objects
            .iter_mut()
            .find(|held| held.object.handle == object.handle)
        {
            released = count.min(held.count);
            held.count -= released;
        }
        state.objects.retain(|held| held.count != 0);
        drop(state);
        object.release(released)
    }
}
