//! Which GPUs have been given access to all the device memory of which others.

use hsa_backend::System;

use super::allocation::Allocation;
use super::registry::Registry;
use crate::error::{Result, Severity, ensure, error};
use crate::gpu_set::{AtomicGpuSet, GpuSet};
use crate::machine::Machine;

/// The access that `hipDeviceEnablePeerAccess` gives. GPUs are named by their index.
pub struct PeerAccess {
    machine: &'static Machine,
    system: &'static System,
    allocations: &'static Registry,
    /// For each GPU, the others that may use its memory.
    users: Vec<AtomicGpuSet>,
}

impl PeerAccess {
    pub(super) fn new(
        machine: &'static Machine,
        system: &'static System,
        allocations: &'static Registry,
    ) -> Self {
        let users = system.gpus().iter().map(|_| AtomicGpuSet::new()).collect();
        Self {
            machine,
            system,
            allocations,
            users,
        }
    }

    /// Maps the present and future memory of `owner` on `user`.
    pub fn enable(&self, user: usize, owner: usize) -> Result {
        ensure!(
            user != owner,
            InvalidDevice,
            "device {user} cannot be its own peer"
        );
        self.machine.check_reach(user, owner)?;
        // The set changes first. An allocation that is too new for the search below then finds the
        // user in it.
        if !self.users[owner].insert(user) {
            let error = error!(PeerAlreadyEnabled, "device {owner} is a peer already");
            return Err(error.with_severity(Severity::Expected));
        }
        let is_covered = |allocation: &Allocation| {
            allocation.device == owner && allocation.kind.follows_peer_access()
        };
        for allocation in self.allocations.matching(is_covered) {
            if let Err(error) = allocation.map_for_peer_access(&self.system.gpus()[user]) {
                self.users[owner].remove(user);
                return Err(error);
            }
        }
        Ok(())
    }

    /// Stops mapping new memory of `owner` on `user`. The mappings that exist stay, because copies
    /// between the two GPUs use them, and queued kernels may.
    pub fn disable(&self, user: usize, owner: usize) -> Result {
        ensure!(
            self.users[owner].remove(user),
            PeerNotEnabled,
            "access to device {owner} is not enabled"
        );
        Ok(())
    }

    /// Disables all access to and from a GPU.
    pub fn reset(&self, gpu: usize) {
        self.users[gpu].set(GpuSet::EMPTY);
        for users in &self.users {
            users.remove(gpu);
        }
    }

    pub(super) fn has_users(&self, owner: usize) -> bool {
        !self.users[owner].get().is_empty()
    }

    /// Maps an allocation that has just entered the registry on the users of its GPU, or takes it
    /// out again.
    #[cold]
    pub(super) fn map_new_allocation(&self, owner: usize, address: u64) -> Result {
        let Some(allocation) = self.allocations.find(address) else {
            return Ok(());
        };
        let users = self.users[owner].get();
        for user in self
            .system
            .gpus()
            .iter()
            .filter(|gpu| users.contains(gpu.index()))
        {
            if let Err(error) = allocation.map_for_peer_access(user) {
                self.allocations.remove(address, |_| true)?;
                return Err(error);
            }
        }
        Ok(())
    }
}
