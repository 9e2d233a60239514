//! Which frees a node comes after, so that an allocation node can reuse their addresses.
//!
//! Walking the edges would cost more with every node. So free nodes are put on *chains*, each of which
//! is ordered like a stream, and a node keeps the last free that it follows on each chain. A graph that
//! manages memory cannot lose nodes or edges, so what a node is known to follow stays true.

use std::sync::Arc;

use super::{Node, State, Work};
use crate::error::Result;
use crate::handles::Handle;
use crate::memory::{Horizon, Layout};
use crate::stream::Moment;

/// Forgetting a chain only costs a chance to reuse addresses.
const CHAINS_REMEMBERED: usize = 256;
/// How many nodes learn of a new edge before them. The others only miss such a chance.
const NODES_TOLD: usize = 256;

/// The frees that a node comes after. Most nodes share it with a dependency.
#[derive(Clone, Default)]
pub(super) struct Past(Option<Arc<Horizon>>);

impl Past {
    /// Adds another node's, and says whether any of that was new.
    fn merge(&mut self, other: &Self) -> bool {
        let Some(other) = &other.0 else { return false };
        let Some(own) = &mut self.0 else {
            self.0 = Some(other.clone());
            return true;
        };
        let is_known = |(chain, frees): (&u64, &u64)| own.get(chain).is_some_and(|known| known >= frees);
        if Arc::ptr_eq(own, other) || other.iter().all(is_known) {
            return false;
        }
        for (&stream, &frees) in other.iter() {
            self.add(Moment { stream, frees });
        }
        true
    }

    fn add(&mut self, moment: Moment) {
        let horizon = Arc::make_mut(self.0.get_or_insert_default());
        let known = horizon.entry(moment.stream).or_default();
        *known = moment.frees.max(*known);
        if horizon.len() > 2 * CHAINS_REMEMBERED {
            let mut ages: Vec<_> = horizon.values().copied().collect();
            let (_, &mut oldest_kept, _) = ages.select_nth_unstable(CHAINS_REMEMBERED);
            horizon.retain(|_, frees| *frees >= oldest_kept);
        }
    }
}

#[derive(Default)]
pub(super) struct Memory {
    pub layout: Layout,
    /// The number of each chain's last free.
    chain_ends: Vec<u64>,
    frees: u64,
}

impl Memory {
    fn free(&mut self, address: u64, past: &mut Past) -> Result {
        let known = past.0.iter().flat_map(|horizon| horizon.iter());
        let ends = known.filter(|&(&chain, &frees)| self.chain_ends[chain as usize] == frees);
        let continued = ends.max_by_key(|&(_, frees)| frees).map(|(&chain, _)| chain);
        let moment =
            Moment { stream: continued.unwrap_or(self.chain_ends.len() as u64), frees: self.frees + 1 };
        self.layout.free(address, moment)?;
        self.frees = moment.frees;
        match continued {
            Some(chain) => self.chain_ends[chain as usize] = moment.frees,
            None => self.chain_ends.push(moment.frees),
        }
        past.add(moment);
        Ok(())
    }
}

impl State {
    /// Plans the memory of a new node, and returns its past.
    pub(super) fn plan_memory(&mut self, dependencies: &[Handle<Node>], work: &Work) -> Result<Past> {
        let mut past = Past::default();
        if self.memory.frees > 0 {
            for dependency in dependencies {
                past.merge(&self.vertices[dependency].past);
            }
        }
        match work {
            Work::Allocate(memory) => {
                self.memory.layout.place(memory, past.0.as_deref().unwrap_or(&Horizon::new()))?;
            }
            Work::Free(address) => self.memory.free(*address, &mut past)?,
            _ => {}
        }
        Ok(past)
    }

    /// Tells the nodes behind a new edge what they now come after.
    pub(super) fn spread_past(&mut self, from: Handle<Node>, to: Handle<Node>) {
        let past = self.vertices[&from].past.clone();
        let mut untold = vec![to];
        let mut budget = NODES_TOLD;
        while let Some(node) = untold.pop() {
            let vertex = &mut self.vertices[&node];
            if vertex.past.merge(&past) {
                untold.extend(vertex.dependents.iter().take(budget));
                budget = budget.saturating_sub(vertex.dependents.len());
            }
        }
    }
}
