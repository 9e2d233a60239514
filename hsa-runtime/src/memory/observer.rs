//! What HSA does when an allocation of either API comes or goes.

use std::sync::Arc;

use coxa_core::Core;
use coxa_core::memory::{self, Allocation, Kind, Observer};

use super::pointer::Pointer;
use super::{hooks, notes};
use crate::copy;

struct HsaObserver;

pub fn start_observing() {
    memory::observe(&HsaObserver);
}

/// Whether it is what AMD's HIP would have got from `hsa_amd_memory_pool_allocate`, on a GPU.
fn is_announced(allocation: &Allocation) -> bool {
    matches!(allocation.kind, Kind::Device | Kind::Pooled | Kind::Graph)
}

impl Observer for HsaObserver {
    fn added(&self, allocation: &Arc<Allocation>) {
        if let Some(core) = Core::started()
            && is_announced(allocation)
        {
            hooks::announce_allocation(|| Pointer::of(core, allocation));
        }
    }

    fn removed(&self, allocation: &Arc<Allocation>) {
        let Some(core) = Core::started() else { return };
        if is_announced(allocation) {
            hooks::announce_free(|| Pointer::of(core, allocation));
        }
        notes::finish(allocation);
        if let Err(error) = copy::wait_for_copies_of(core, allocation) {
            log::info!("keeping a {allocation}, which a copy may still use: {error}");
        }
    }
}
