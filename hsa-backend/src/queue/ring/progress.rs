//! How far the GPU has come in a ring.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::{NO_KERNEL, Ring};
use crate::queue::driver::RING_PACKETS;

impl Ring {
    /// Whether all its work is known to be done. That takes a signal on the last packet.
    pub fn is_idle(&self) -> bool {
        self.last_signal
            .is_some_and(|signal| signal.value.load(Acquire) == 0)
    }

    /// The number of packets that have been written.
    pub fn write_index(&self) -> u64 {
        self.write_index
    }

    /// The number of packets that the GPU has started. It is only a hint, and frees no memory.
    pub fn read_index(&self) -> u64 {
        self.descriptor().read_dispatch_id.load(Relaxed)
    }

    /// The number of packets that the GPU has not started.
    pub fn unstarted_packets(&self) -> u64 {
        self.write_index.saturating_sub(self.read_index())
    }

    /// The descriptors of the kernels that may be running. The read index passes a packet at some
    /// time between its start and its end, so this looks to both sides of it.
    pub fn kernels_in_flight(&self) -> Vec<u64> {
        if self.is_idle() {
            return Vec::new();
        }
        let read = self.read_index();
        let kernel_in = |index: u64| {
            let kernel = self.kernels[index as usize % RING_PACKETS];
            (kernel != NO_KERNEL).then_some(kernel)
        };
        let mut kernels = Vec::new();
        // The last packet that has started may be the barrier after a kernel.
        kernels.extend((read.saturating_sub(2)..read).rev().find_map(kernel_in));
        if read < self.write_index {
            kernels.extend(kernel_in(read));
        }
        kernels
    }
}
