//! Choosing the addresses of a graph's allocations, as its nodes are added.

use std::collections::BTreeMap;
use std::sync::Arc;

use coxa_core::tool;

use super::allocation::PlannedAllocation;
use super::plan::Plan;
use crate::error::{Result, ensure};
use crate::memory::arena::{ALIGNMENT, Region};
use crate::memory::free_list::{FreeList, Freed, VectorClock};
use crate::stream::LogicalTime;

/// One graph's addresses. A freed range stays pending for good here, because only the graph's edges
/// say which later node may have it.
#[derive(Default)]
pub struct Layout {
    /// By device.
    plans: BTreeMap<usize, (Arc<Plan>, FreeList<()>)>,
    /// Each address that the graph allocates or frees, and what it did there last.
    addresses: BTreeMap<u64, LastAction>,
}

enum LastAction {
    Allocated { device: usize, end: u64 },
    Freed,
}

impl Layout {
    /// Gives an address to an allocation that comes after `clock`.
    pub fn place(&mut self, memory: &PlannedAllocation, clock: &VectorClock) -> Result {
        let device = memory.device;
        let size = memory.size.next_multiple_of(ALIGNMENT) + tool::gap();
        let (plan, free) = self
            .plans
            .entry(device.index())
            .or_insert_with(|| (Arc::new(Plan::new(memory.plans)), FreeList::default()));
        let address = loop {
            if let Some(address) = free.find(size, clock) {
                break address;
            }
            if let Some(growth) = free.plan_growth(size, ALIGNMENT, clock) {
                break growth.address;
            }
            let region = Region::reserve(device.gpu, device.core.memory.reserved, size)?;
            free.add_region(region.span());
            plan.plans.ledger().add_region(plan.id, region);
        };
        free.take(&(address..address + size));
        plan.plans
            .ledger()
            .entry(plan.id)
            .add_allocation(address..address + memory.size);
        self.addresses.insert(
            address,
            LastAction::Allocated {
                device: device.index(),
                end: address + size,
            },
        );
        memory.place.get_or_init(|| (plan.clone(), address));
        Ok(())
    }

    /// Notes a free. If the graph made that allocation, whatever comes after `time` may reuse it.
    pub fn free(&mut self, address: u64, time: LogicalTime) -> Result {
        let before = self.addresses.insert(address, LastAction::Freed);
        ensure!(
            !matches!(before, Some(LastAction::Freed)),
            InvalidValue,
            "the graph frees that already"
        );
        if let Some(LastAction::Allocated { device, end }) = before
            && let Some((plan, free)) = self.plans.get_mut(&device)
        {
            free.add_pending(Freed {
                span: address..end,
                time,
                marker: (),
            });
            plan.plans.ledger().entry(plan.id).add_free(address);
        }
        Ok(())
    }

    /// Whether the graph neither allocates nor frees.
    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty()
    }
}
