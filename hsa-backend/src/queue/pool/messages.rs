//! What a GPU's queues are at, for the notice of a stall and the report of a fault.

use super::QueuePool;
use crate::queue::client_ring::ClientRing;
use crate::signal::Stall;

impl QueuePool {
    /// Whether a queue has ever been asked for.
    pub fn was_used(&self) -> bool {
        !self.table.lock().entries.is_empty()
    }

    /// The kernels that the queues are at, as a phrase.
    pub fn kernels_in_flight(&self) -> String {
        let mut kernels: Vec<_> = self
            .each_ring()
            .flat_map(|ring| ring.kernels_in_flight())
            .collect();
        kernels.extend(self.client_kernels());
        self.join_names(kernels).unwrap_or_else(|| "a copy".into())
    }

    /// The loaded kernels that the application's own queues are at.
    fn client_kernels(&self) -> Vec<u64> {
        let rings = self.client_rings.lock();
        let latest = rings.iter().flat_map(ClientRing::latest_kernel_objects);
        latest
            .filter(|&kernel| self.names.contains(kernel))
            .collect()
    }

    /// The same as a phrase, if there are any, and a number that changes as those queues advance.
    pub fn client_progress(&self) -> (Option<String>, u64) {
        let rings = self.client_rings.lock();
        let progress = rings
            .iter()
            .map(ClientRing::read_index)
            .fold(0, u64::wrapping_add);
        drop(rings);
        (self.join_names(self.client_kernels()), progress)
    }

    /// Describes a wait for `what`, which is behind the queue at `position`.
    pub(super) fn describe_stall(&self, position: usize, what: &str) -> Stall {
        let shared = self.table.lock().entries[position].shared;
        let (kernels, progress) = match shared.lock() {
            Some(ring) => (ring.kernels_in_flight(), ring.read_index()),
            None => (Vec::new(), 0),
        };
        let gpu = self.gpu_index;
        let what = match self.join_names(kernels) {
            Some(names) => format!("{what}; GPU {gpu} is running kernel {names}"),
            None => format!(
                "{what}; GPU {gpu} is busy with {}",
                self.kernels_in_flight()
            ),
        };
        Stall { what, progress }
    }

    fn join_names(&self, kernels: Vec<u64>) -> Option<String> {
        let mut names: Vec<_> = kernels
            .into_iter()
            .map(|kernel| self.names.get(kernel))
            .collect();
        names.dedup();
        if names.is_empty() {
            None
        } else {
            Some(names.join(" or "))
        }
    }
}
