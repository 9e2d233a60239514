//! What HSA says of a pointer, whichever API it came from.

use std::sync::Arc;

use coxa_core::memory::{Allocation, Kind};
use coxa_core::{Core, GpuSet};

use super::{locks, notes};
use crate::pool::Pool;

/// `hsa_amd_pointer_type_t`, for memory that the runtime knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Allocated = 1,
    Locked = 2,
    Graphics = 3,
    Ipc = 4,
    ReservedAddress = 5,
    Mapped = 6,
}

/// The facts of one allocation.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub origin: Origin,
    pub address_on_gpus: u64,
    pub address_on_host: u64,
    pub size: u64,
    pub user_data: u64,
    pub pool: Pool,
    /// The GPUs that map it.
    pub gpus: GpuSet,
}

impl Pointer {
    /// The allocation that holds a byte, or the lock of that byte of host memory.
    pub fn allocation_at(core: &Core, address: u64) -> Option<Arc<Allocation>> {
        core.memory
            .allocations
            .find(address)
            .or_else(|| locks::holding(address))
    }

    pub fn of(core: &Core, allocation: &Allocation) -> Self {
        let origin = match allocation.kind {
            Kind::Registered | Kind::Locked => Origin::Locked,
            Kind::External => Origin::Graphics,
            Kind::Imported => Origin::Ipc,
            Kind::Mapped => Origin::Mapped,
            _ => Origin::Allocated,
        };
        let is_lock = allocation.kind == Kind::Locked;
        Self {
            origin,
            address_on_gpus: allocation.address,
            address_on_host: if is_lock {
                locks::host_address(allocation)
            } else {
                allocation.address
            },
            size: allocation.size,
            user_data: notes::user_data(allocation),
            pool: Pool::of(core, allocation),
            gpus: match allocation.kind {
                Kind::Locked => GpuSet::ALL,
                Kind::Mapped => gpus_with_access(core, allocation),
                _ => allocation.users(),
            },
        }
    }
}

fn gpus_with_access(core: &Core, mapping: &Allocation) -> GpuSet {
    let mut gpus = GpuSet::EMPTY;
    for gpu in 0..core.system.gpus().len() {
        if let Ok(Some(_)) = core.virtual_memory.access(mapping.address, gpu) {
            gpus.insert(gpu);
        }
    }
    gpus
}
