//! A graph and its child graphs as one list.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::definition::{Graph, Node, Task, Work};
use super::user_object::References;
use crate::handles::Handle;
use crate::memory::Plan;

/// A graph's nodes in the order of their creation.
///
/// A node that holds a child graph becomes three things: an entry that does nothing and starts the
/// child, the child's own entries, and an empty entry with no handle that ends it.
#[derive(Default)]
pub(super) struct Flat {
    pub entries: Vec<Entry>,
    pub objects: Vec<References>,
}

pub(super) struct Entry {
    pub node: Handle<Node>,
    pub task: Task,
    /// The indices of the entries that it waits for, in rising order.
    pub dependencies: Vec<usize>,
    /// The entry that its dependents wait for: itself, or the one that ends its child graph.
    pub last: usize,
    pub is_enabled: bool,
}

impl Flat {
    pub fn of(graph: &Graph) -> Self {
        let mut flat = Self::default();
        flat.append(graph, None);
        flat
    }

    /// The plans that its allocations are in.
    pub fn plans(&self) -> Vec<Arc<Plan>> {
        let mut plans: Vec<Arc<Plan>> = Vec::new();
        for entry in &self.entries {
            if let Work::Allocate(memory) = &entry.task.work
                && let Some(plan) = memory.plan()
                && !plans.iter().any(|other| Arc::ptr_eq(other, plan))
            {
                plans.push(plan.clone());
            }
        }
        plans
    }

    fn push(&mut self, node: Handle<Node>, task: Task, dependencies: Vec<usize>) {
        self.entries.push(Entry {
            node,
            task,
            dependencies,
            last: self.entries.len(),
            is_enabled: true,
        });
    }

    /// Appends a graph, which is the child of the entry `holder` if there is one. Returns the
    /// entries that end it.
    fn append(&mut self, graph: &Graph, holder: Option<usize>) -> Vec<usize> {
        let state = graph.lock();
        self.objects.extend(state.objects.iter().cloned());
        let mut places = FxHashMap::default();
        for (&node, vertex) in &state.dag.vertices {
            let place = self.entries.len();
            self.push(node, vertex.value.task.clone(), Vec::new());
            if let Work::Child(child) = &vertex.value.task.work {
                let ends = self.append(child, Some(place));
                self.entries[place].last = self.entries.len();
                self.push(
                    Handle::NULL,
                    Work::Empty.into(),
                    if ends.is_empty() { vec![place] } else { ends },
                );
            }
            places.insert(node, place);
        }
        let mut ends = Vec::new();
        for (node, vertex) in &state.dag.vertices {
            let place = places[node];
            let sources = vertex.dependencies.iter();
            let mut dependencies: Vec<_> = sources
                .map(|from| self.entries[places[from]].last)
                .collect();
            if vertex.dependencies.is_empty() {
                dependencies.extend(holder);
            }
            dependencies.sort_unstable();
            self.entries[place].dependencies = dependencies;
            if vertex.dependents.is_empty() {
                ends.push(self.entries[place].last);
            }
        }
        ends
    }
}
