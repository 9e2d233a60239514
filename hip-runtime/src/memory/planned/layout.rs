//! Choosing the addresses of a graph's allocations, as its nodes are added.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Plan, PlannedMemory};
use crate::device::Device;
use crate::error::{Result, ensure};
use crate::memory::arena::{ALIGNMENT, Region};
use crate::memory::free_list::{FreeList, Freed, Horizon};
use crate::stream::Moment;

/// Frees stay pending for good here: only the graph's edges say who may have their addresses.
#[derive(Default)]
pub struct Layout {
    /// By device.
    plans: BTreeMap<usize, (Arc<Plan>, FreeList<()>)>,
    /// Each address that the graph allocates or frees, and what it did there last.
    addresses: BTreeMap<u64, Status>,
}

enum Status {
    Allocated { device: usize, end: u64 },
    Freed,
}

impl Layout {
    /// Gives an address to an allocation that comes after `horizon`.
    pub fn place(&mut self, memory: &PlannedMemory, horizon: &Horizon) -> Result {
        let device = memory.device;
        let size = memory.size.next_multiple_of(ALIGNMENT);
        let (plan, free) =
            self.plans.entry(device.index()).or_insert_with(|| (new_plan(device), FreeList::default()));
        let address = loop {
            if let Some(address) = free.find(size, horizon) {
                break address;
            }
            if let Some(growth) = free.plan_growth(size, ALIGNMENT, horizon) {
                break growth.address;
            }
            let region = Region::reserve(device.gpu, size)?;
            free.add_region(region.span());
            device.plans.ledger.lock().add_region(plan.id, region);
        };
        free.take(&(address..address + size));
        device.plans.ledger.lock().entry(plan.id).add_allocation(address..address + memory.size);
        self.addresses.insert(address, Status::Allocated { device: device.index(), end: address + size });
        memory.place.get_or_init(|| (plan.clone(), address));
        Ok(())
    }

    /// Notes a free. If the graph made that allocation, whatever comes after `moment` may reuse it.
    pub fn free(&mut self, address: u64, moment: Moment) -> Result {
        let before = self.addresses.insert(address, Status::Freed);
        ensure!(!matches!(before, Some(Status::Freed)), InvalidValue, "the graph frees that already");
        if let Some(Status::Allocated { device, end }) = before
            && let Some((plan, free)) = self.plans.get_mut(&device)
        {
            free.add_pending(Freed { span: address..end, moment, marker: () });
            plan.device.plans.ledger.lock().entry(plan.id).add_free(address);
        }
        Ok(())
    }

    /// Whether the graph neither allocates nor frees.
    pub fn is_empty(&self) -> bool {
        self.addresses.is_empty()
    }
}

fn new_plan(device: &'static Device) -> Arc<Plan> {
    Arc::new(Plan { device, id: device.plans.ledger.lock().add_plan() })
}
