//! `amd_signal_t`, from `amd_hsa_signal.h`.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::memory::Shared;

const AMD_SIGNAL_KIND_USER: u64 = 1;
const AMD_SIGNAL_KIND_DOORBELL: u64 = -1_i64 as u64;

/// How a GPU sets a KFD event: it stores the id in the mailbox, and then interrupts.
#[derive(Clone, Copy)]
pub struct Mailbox {
    pub address: u64,
    pub event_id: u32,
}

/// A signal, as firmware and kernels see it. Packets name it by its address.
#[repr(C, align(64))]
pub struct AmdSignal {
    pub(crate) kind: AtomicU64,
    /// Firmware subtracts 1 when it completes a packet.
    pub value: AtomicU64,
    pub(crate) event_mailbox_ptr: AtomicU64,
    pub(crate) event_id: AtomicU32,
    reserved1: AtomicU32,
    /// The GPU's clock when that packet started, if its queue has profiling on.
    pub start_ts: AtomicU64,
    /// The same when it ended.
    pub end_ts: AtomicU64,
    pub(crate) queue_ptr: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for AmdSignal {}

impl AmdSignal {
    /// Makes the GPU set an event whenever it changes the value.
    pub(crate) fn connect(&self, mailbox: Mailbox) {
        self.kind.store(AMD_SIGNAL_KIND_USER, Relaxed);
        self.event_id.store(mailbox.event_id, Relaxed);
        // A GPU may be looking, and reads the id only if it finds an address.
        self.event_mailbox_ptr.store(mailbox.address, Release);
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.event_mailbox_ptr.load(Relaxed) != 0
    }

    /// Makes it a signal that sets no event, so that its waiters must poll.
    pub fn disconnect(&self) {
        self.connect(Mailbox {
            address: 0,
            event_id: 0,
        });
    }

    /// Makes it stand for the doorbell of the queue whose descriptor is at `queue`.
    pub(crate) fn become_doorbell(&self, doorbell: &AtomicU64, queue: u64) {
        self.disconnect();
        self.kind.store(AMD_SIGNAL_KIND_DOORBELL, Relaxed);
        self.value.store(doorbell.as_ptr() as u64, Relaxed);
        self.queue_ptr.store(queue, Relaxed);
    }
}
