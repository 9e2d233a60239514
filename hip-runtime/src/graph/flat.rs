//! A graph and its child graphs as one list.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::user_object::References;
use super::{Graph, Node, Task, Work};
use crate::handles::Handle;
use crate::memory::Plan;

/// A graph's nodes in the order of their creation. A child graph's follow the node that holds it,
/// which runs before them; an empty node with no handle comes after them all.
#[derive(Default)]
pub(super) struct Flat {
    pub entries: Vec<Entry>,
    pub objects: Vec<References>,
}

pub(super) struct Entry {
    pub node: Handle<Node>,
    pub task: Task,
    /// Sorted.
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
        self.entries.push(Entry { node, task, dependencies, last: self.entries.len(), is_enabled: true });
    }

    /// Returns the entries that end the graph.
    fn append(&mut self, graph: &Graph, holder: Option<usize>) -> Vec<usize> {
        let state = graph.state.lock();
        self.objects.extend(state.objects.iter().cloned());
        let mut places = FxHashMap::default();
        for (&node, vertex) in &state.vertices {
            let place = self.entries.len();
            self.push(node, vertex.task.clone(), Vec::new());
            if let Work::Child(child) = &vertex.task.work {
                let ends = self.append(child, Some(place));
                self.entries[place].last = self.entries.len();
                self.push(Handle::NULL, Work::Empty.into(), if ends.is_empty() { vec![place] } else { ends });
            }
            places.insert(node, place);
        }
        let mut ends = Vec::new();
        for (node, vertex) in &state.vertices {
            let place = places[node];
            let sources = vertex.dependencies.iter();
            let mut dependencies: Vec<_> = sources.map(|from| self.entries[places[from]].last).collect();
            dependencies.extend(holder.filter(|_| vertex.dependencies.is_empty()));
            dependencies.sort_unstable();
            self.entries[place].dependencies = dependencies;
            ends.extend(vertex.dependents.is_empty().then_some(self.entries[place].last));
        }
        ends
    }
}
