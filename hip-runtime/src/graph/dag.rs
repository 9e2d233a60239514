//! Nodes and edges, in the order of their creation. Nothing here knows what a node does.
//!
//! The edges may form a cycle, which is found only when the graph is instantiated.

use std::fmt::Display;
use std::hash::Hash;

use hashlink::{LinkedHashMap, LinkedHashSet};
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::error::{Result, ensure, error};

/// A node's value and its edges. `K` is what names a node.
#[derive(Clone)]
pub struct Vertex<K: Hash + Eq, T> {
    pub value: T,
    /// How many nodes the graph had made before it.
    pub serial: u64,
    pub dependencies: LinkedHashSet<K, FxBuildHasher>,
    pub dependents: LinkedHashSet<K, FxBuildHasher>,
}

#[derive(Clone)]
pub struct Dag<K: Hash + Eq, T> {
    pub vertices: LinkedHashMap<K, Vertex<K, T>, FxBuildHasher>,
    nodes_made: u64,
    edge_count: usize,
    /// How many nodes have no dependency.
    root_count: usize,
}

/// The first items of a list, and the length of all of it.
pub struct Listing<T> {
    pub first: Vec<T>,
    pub length: usize,
}

impl<T> Listing<T> {
    fn new(items: impl Iterator<Item = T>, length: usize, limit: usize) -> Self {
        Self {
            first: items.take(limit.min(length)).collect(),
            length,
        }
    }
}

impl<K: Hash + Eq, T> Default for Dag<K, T> {
    fn default() -> Self {
        Self {
            vertices: LinkedHashMap::default(),
            nodes_made: 0,
            edge_count: 0,
            root_count: 0,
        }
    }
}

impl<K: Copy + Hash + Eq + Display, T> Dag<K, T> {
    pub fn vertex(&mut self, node: K) -> Result<&mut Vertex<K, T>> {
        self.vertices
            .get_mut(&node)
            .ok_or_else(|| error!(InvalidValue, "{node} is not a node of this graph"))
    }

    /// Checks that some nodes are in the graph, and that none is listed twice.
    pub fn check_nodes(&mut self, nodes: &[K]) -> Result {
        for &node in nodes {
            self.vertex(node)?;
        }
        let is_distinct =
            nodes.len() < 2 || nodes.iter().collect::<FxHashSet<_>>().len() == nodes.len();
        ensure!(is_distinct, InvalidValue, "a node is listed twice");
        Ok(())
    }

    /// Adds a node whose dependencies have been [checked](Self::check_nodes).
    pub fn add(&mut self, node: K, value: T, dependencies: &[K]) {
        let vertex = Vertex {
            value,
            serial: self.nodes_made,
            dependencies: LinkedHashSet::default(),
            dependents: LinkedHashSet::default(),
        };
        self.vertices.insert(node, vertex);
        self.nodes_made += 1;
        self.root_count += 1;
        for &dependency in dependencies {
            self.link(dependency, node);
        }
    }

    /// Removes a node with its edges, and returns its value.
    pub fn remove(&mut self, node: K) -> Result<T> {
        for from in self.vertex(node)?.dependencies.clone() {
            self.unlink(from, node);
        }
        for to in self.vertex(node)?.dependents.clone() {
            self.unlink(node, to);
        }
        self.root_count -= 1;
        Ok(self
            .vertices
            .remove(&node)
            .expect("it was just found")
            .value)
    }

    fn has_edge(&mut self, from: K, to: K) -> Result<bool> {
        self.vertex(from)?;
        Ok(self.vertex(to)?.dependencies.contains(&from))
    }

    /// Adds an edge that is known to be new, between nodes that are known to exist.
    pub fn link(&mut self, from: K, to: K) {
        self.vertices[&from].dependents.insert(to);
        let dependencies = &mut self.vertices[&to].dependencies;
        if dependencies.is_empty() {
            self.root_count -= 1;
        }
        dependencies.insert(from);
        self.edge_count += 1;
    }

    fn unlink(&mut self, from: K, to: K) {
        if !self.vertices[&from].dependents.remove(&to) {
            return;
        }
        let dependencies = &mut self.vertices[&to].dependencies;
        dependencies.remove(&from);
        if dependencies.is_empty() {
            self.root_count += 1;
        }
        self.edge_count -= 1;
    }

    /// Adds all the edges or none.
    pub fn add_edges(&mut self, from: &[K], to: &[K]) -> Result {
        for (added, (&source, &target)) in from.iter().zip(to).enumerate() {
            if let Err(error) = self.check_new_edge(source, target) {
                for edge in 0..added {
                    self.unlink(from[edge], to[edge]);
                }
                return Err(error);
            }
            self.link(source, target);
        }
        Ok(())
    }

    fn check_new_edge(&mut self, from: K, to: K) -> Result {
        let exists = self.has_edge(from, to)?;
        ensure!(
            from != to,
            InvalidValue,
            "node {from} cannot depend on itself"
        );
        ensure!(!exists, InvalidValue, "node {to} depends on {from} already");
        Ok(())
    }

    /// Removes all the edges or none.
    pub fn remove_edges(&mut self, from: &[K], to: &[K]) -> Result {
        for (&from, &to) in from.iter().zip(to) {
            ensure!(
                self.has_edge(from, to)?,
                InvalidValue,
                "node {to} does not depend on {from}"
            );
        }
        for (&from, &to) in from.iter().zip(to) {
            self.unlink(from, to);
        }
        Ok(())
    }

    /// Like the other listings, it gives at most `limit` items.
    pub fn nodes(&self, limit: usize) -> Listing<K> {
        Listing::new(self.vertices.keys().copied(), self.vertices.len(), limit)
    }

    pub fn roots(&self, limit: usize) -> Listing<K> {
        let roots = self
            .vertices
            .iter()
            .filter(|(_, vertex)| vertex.dependencies.is_empty());
        Listing::new(roots.map(|(&node, _)| node), self.root_count, limit)
    }

    pub fn edges(&self, limit: usize) -> Listing<(K, K)> {
        let edges = self
            .vertices
            .iter()
            .flat_map(|(&from, vertex)| vertex.dependents.iter().map(move |&to| (from, to)));
        Listing::new(edges, self.edge_count, limit)
    }

    pub fn dependencies(&mut self, node: K, limit: usize) -> Result<Listing<K>> {
        let dependencies = &self.vertex(node)?.dependencies;
        Ok(Listing::new(
            dependencies.iter().copied(),
            dependencies.len(),
            limit,
        ))
    }

    pub fn dependents(&mut self, node: K, limit: usize) -> Result<Listing<K>> {
        let dependents = &self.vertex(node)?.dependents;
        Ok(Listing::new(
            dependents.iter().copied(),
            dependents.len(),
            limit,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_edge_leaves_none_of_its_call_and_the_counts_stay_right() {
        let mut dag = Dag::default();
        dag.add(1, (), &[]);
        dag.add(2, (), &[1]);
        dag.add(3, (), &[]);
        assert!(dag.add_edges(&[2, 1], &[3, 2]).is_err());
        assert_eq!(
            (dag.edges(9).first, dag.roots(9).first),
            (vec![(1, 2)], vec![1, 3])
        );
        dag.remove(1).unwrap();
        assert_eq!((dag.edges(9).length, dag.roots(9).first), (0, vec![2, 3]));
    }
}
