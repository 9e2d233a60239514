//! What an allocation node will allocate, and the allocation that a launch makes of that.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use coxa_core::memory::heap::Piece;
use coxa_core::memory::ranges::Span;
use coxa_core::memory::{Allocation, Backing, Kind, Suballocation};
use coxa_core::work::Marker;
use hsa_backend::Gpu;

use super::plan::Plan;
use super::plans::Plans;
use crate::device::Device;
use crate::error::{Result, ensure, error};
use crate::stream::Stream;

/// What an allocation node allocates at each launch.
pub struct PlannedAllocation {
    pub device: &'static Device,
    pub size: u64,
    pub(super) plans: &'static Plans,
    /// The other devices that may use it.
    peers: Vec<&'static Device>,
    /// Its plan and its address, once its node is in a graph.
    pub(super) place: OnceLock<(Arc<Plan>, u64)>,
}

impl PlannedAllocation {
    pub fn new(plans: &'static Plans, size: u64, peers: Vec<&'static Device>) -> Result<Arc<Self>> {
        ensure!(size != 0, InvalidValue, "a graph cannot allocate 0 bytes");
        let device = plans.device;
        let total = device.gpu.node().vram.size;
        ensure!(
            size <= total,
            OutOfMemory,
            "{size} bytes were asked for, and the GPU has {total}"
        );
        Ok(Arc::new(Self {
            device,
            size,
            plans,
            peers,
            place: OnceLock::new(),
        }))
    }

    /// It is 0 until its node is in a graph.
    pub fn address(&self) -> u64 {
        self.place.get().map_or(0, |&(_, address)| address)
    }

    pub fn plan(&self) -> Option<&Arc<Plan>> {
        self.place.get().map(|(plan, _)| plan)
    }

    /// Makes the allocation, in a launch that has [entered](Plan::enter) its plan. Whatever an
    /// earlier launch left allocated at these addresses is taken over.
    pub fn allocate(&self, stream: &Stream) -> Result {
        let Some((plan, address)) = self.place.get().cloned() else {
            return Err(error!(InvalidValue, "the node is in no graph"));
        };
        let memory = self.device.core.memory;
        if memory
            .allocations
            .find(address)
            .is_some_and(|left| left.address == address && left.size == self.size)
        {
            return Ok(());
        }
        let span = address..address + self.size;
        let leftovers = self
            .plans
            .ledger()
            .entry(plan.id)
            .live_allocations_in(&span);
        for leftover in leftovers {
            stream.keep_for_tool(memory.allocations, leftover);
            if let Ok(allocation) = memory
                .allocations
                .remove(leftover, |kind| kind == Kind::Graph)
                && let Some(of_graph) = allocation.suballocation::<GraphAllocation>()
            {
                of_graph.free_now();
            }
        }
        let id = self.plans.ledger().add_live(plan.id, span.clone());
        let of_graph = GraphAllocation {
            plan,
            span,
            id,
            is_freed: AtomicBool::new(false),
        };
        for peer in &self.peers {
            of_graph.map_on(peer.gpu)?;
        }
        let backing = Backing::Suballocation(Box::new(of_graph));
        memory.publish(Allocation::new(
            address,
            self.size,
            Kind::Graph,
            self.device.index(),
            backing,
        ))?;
        Ok(())
    }
}

/// A graph's allocation from the launch that makes it until its free. The ledger calls it *live*
/// meanwhile.
pub struct GraphAllocation {
    plan: Arc<Plan>,
    span: Span,
    /// Tells it from a later allocation at the same address.
    id: u64,
    is_freed: AtomicBool,
}

impl GraphAllocation {
    pub(super) fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Frees it, and keeps the memory in place until a marker of `stream` is complete.
    pub fn free_at(&self, stream: &Stream, marker: Marker) {
        self.free(Some((stream.id, marker)));
    }

    /// Frees it when no work uses it, or when a launch keeps the memory in place.
    pub(super) fn free_now(&self) {
        self.free(None);
    }

    fn free(&self, last_use: Option<(u64, Marker)>) {
        if self.is_freed.swap(true, Relaxed) {
            return;
        }
        let mut ledger = self.plan.plans.ledger_to_change();
        if let Some((stream_id, marker)) = last_use {
            ledger.use_until(self.plan.id, stream_id, marker);
        }
        ledger.remove_live(self.plan.id, self.id, &self.span);
    }
}

impl Suballocation for GraphAllocation {
    fn map_on(&self, gpu: &'static Gpu) -> coxa_core::Result {
        self.plan.plans.ledger().entry(self.plan.id).map_on(gpu)
    }

    fn pieces(&self) -> &[Arc<Piece>] {
        &[]
    }
}

impl Drop for GraphAllocation {
    fn drop(&mut self) {
        self.free_now();
    }
}
