//! Which frees a node comes after, so that an allocation node can reuse their addresses.
//!
//! Walking the edges would cost more with every node. So free nodes are put on *chains*, in each of
//! which a free comes after the one before, as in a stream. A node then keeps a vector clock: its
//! last free on each chain. A graph that manages memory cannot lose nodes or edges, so what a node
//! is known to come after stays true.

use std::sync::Arc;

use crate::error::Result;
use crate::memory::{Layout, PlannedAllocation, VectorClock};
use crate::stream::LogicalTime;

/// The only cost of forgetting a chain is a missed chance to reuse addresses.
const CHAINS_REMEMBERED: usize = 256;

/// The frees that a node comes after. Most nodes share the clock of one of their dependencies.
#[derive(Clone, Default)]
pub(super) struct FreesBefore(Option<Arc<VectorClock>>);

impl FreesBefore {
    /// Adds those of another node, and returns whether any was new.
    pub fn merge(&mut self, other: &Self) -> bool {
        let Some(other) = &other.0 else { return false };
        let Some(own) = &mut self.0 else {
            self.0 = Some(other.clone());
            return true;
        };
        let is_known =
            |(chain, frees): (&u64, &u64)| own.get(chain).is_some_and(|known| known >= frees);
        if Arc::ptr_eq(own, other) || other.iter().all(is_known) {
            return false;
        }
        for (&chain, &frees) in other.iter() {
            self.add(LogicalTime {
                stream: chain,
                frees,
            });
        }
        true
    }

    fn add(&mut self, time: LogicalTime) {
        let clock = Arc::make_mut(self.0.get_or_insert_default());
        let known = clock.entry(time.stream).or_default();
        *known = time.frees.max(*known);
        // Dropping the older half at once keeps the cost of an addition constant on average.
        if clock.len() > 2 * CHAINS_REMEMBERED {
            let mut times: Vec<_> = clock.values().copied().collect();
            let (_, &mut oldest_kept, _) = times.select_nth_unstable(CHAINS_REMEMBERED);
            clock.retain(|_, frees| *frees >= oldest_kept);
        }
    }
}

/// One graph's chains of frees, and the addresses that they let it choose.
#[derive(Default)]
pub(super) struct FreeOrder {
    pub layout: Layout,
    /// The number of each chain's last free.
    chain_ends: Vec<u64>,
    /// How many frees the graph has.
    frees: u64,
}

impl FreeOrder {
    pub fn has_frees(&self) -> bool {
        self.frees > 0
    }

    /// Gives a new allocation node its address.
    pub fn allocate(&mut self, planned: &PlannedAllocation, before: &FreesBefore) -> Result {
        self.layout
            .place(planned, before.0.as_deref().unwrap_or(&VectorClock::new()))
    }

    /// Notes a new free node, and adds that free to the node's own clock.
    pub fn free(&mut self, address: u64, before: &mut FreesBefore) -> Result {
        let continued = self.chain_to_continue(before);
        let chain = continued.unwrap_or(self.chain_ends.len());
        let time = LogicalTime {
            stream: chain as u64,
            frees: self.frees + 1,
        };
        self.layout.free(address, time)?;
        self.frees = time.frees;
        match continued {
            Some(chain) => self.chain_ends[chain] = time.frees,
            None => self.chain_ends.push(time.frees),
        }
        before.add(time);
        Ok(())
    }

    /// Of the chains whose last free a node comes after, the one that was added to last.
    fn chain_to_continue(&self, before: &FreesBefore) -> Option<usize> {
        let clock = before.0.as_ref()?;
        let ended_before = clock
            .iter()
            .filter(|&(&chain, &frees)| self.chain_ends[chain as usize] == frees);
        ended_before
            .max_by_key(|&(_, frees)| frees)
            .map(|(&chain, _)| chain as usize)
    }
}
