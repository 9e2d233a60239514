//! Memory that a graph allocates.
//!
//! An allocation's address is fixed when its node is made, by the graph's [`Layout`]. All that one
//! graph allocates on one device is a *memory plan*, or [`Plan`]. A launch puts memory behind the
//! whole plan. That memory stays for the next launch, until a synchronising call or another graph
//! takes it away.
//!
//! Each device has a *ledger* of its plans. Its lock may be taken under a graph's, an exec's or a
//! stream's.

mod allocation;
mod entry;
mod layout;
mod ledger;
mod plan;
mod plans;

use std::sync::Arc;

use coxa_core::memory::{Kind, Registry};

pub(super) use allocation::GraphAllocation;
pub use allocation::PlannedAllocation;
pub use layout::Layout;
pub use plan::Plan;

use self::plans::Plans;
use crate::device::{Device, Devices};
use crate::error::{Result, ensure};
use crate::stream::Stream;

/// The graph memory of all devices.
pub struct GraphMemory {
    allocations: &'static Registry,
    /// For each device.
    plans: &'static [Plans],
}

impl GraphMemory {
    pub(super) fn new(devices: Devices) -> Self {
        Self {
            allocations: devices.core.memory.allocations,
            plans: Vec::leak(devices.iter().map(Plans::new).collect()),
        }
    }

    pub fn on(&self, device: &Device) -> &'static Plans {
        &self.plans[device.index()]
    }

    /// Frees an allocation and returns true, if it is in one of the plans that a launch has
    /// entered. The launch keeps the memory in place until its end, so this needs no marker.
    pub fn free_in_launch(&self, stream: &Stream, entered: &[Arc<Plan>], address: u64) -> bool {
        let Some(allocation) = self.allocations.find(address) else {
            return false;
        };
        let Some(of_graph) = allocation.suballocation::<GraphAllocation>() else {
            return false;
        };
        if !entered
            .iter()
            .any(|plan| Arc::ptr_eq(plan, of_graph.plan()))
        {
            return false;
        }
        stream.keep_for_tool(self.allocations, address);
        if self
            .allocations
            .remove(address, |kind| kind == Kind::Graph)
            .is_err()
        {
            return false;
        }
        of_graph.free_now();
        true
    }

    /// Whether an allocation node of any graph has this byte, whether or not it is allocated now.
    pub fn contains(&self, address: u64) -> bool {
        self.end_of_allocation(address).is_some()
    }

    /// Whether the allocation of any graph's node starts at `address`.
    pub fn has_allocation_at(&self, address: u64) -> bool {
        self.plans
            .iter()
            .any(|plans| plans.ledger().has_allocation_at(address))
    }

    /// Like [`contains`](Self::contains), and it fails if the `size` bytes run past the
    /// allocation's end.
    pub fn holds(&self, address: u64, size: u64) -> Result<bool> {
        let Some(end) = self.end_of_allocation(address) else {
            return Ok(false);
        };
        ensure!(
            size <= end - address,
            InvalidValue,
            "{size} bytes at {address:#x} run past the end of a graph's allocation"
        );
        Ok(true)
    }

    fn end_of_allocation(&self, address: u64) -> Option<u64> {
        self.plans
            .iter()
            .find_map(|plans| plans.ledger().end_of_allocation(address))
    }
}
