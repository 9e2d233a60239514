//! Looking into the ring of a queue that the application fills.
//!
//! Producers and firmware change the ring meanwhile, so all loads are relaxed, and only what is
//! read from a stopped queue is exact.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::packet::{self, Packet};
use crate::abi::queue::AmdQueue;

type Slot = [AtomicU64; 8];

/// A view of such a queue. Its owner makes sure that none outlives the queue.
#[derive(Clone, Copy)]
pub struct ClientRing {
    descriptor: *const AmdQueue,
    slots: *const [Slot],
}

// SAFETY: the pointers lead to atomics, in memory that belongs to no thread.
unsafe impl Send for ClientRing {}
// SAFETY: as above.
unsafe impl Sync for ClientRing {}

impl ClientRing {
    /// # Safety
    ///
    /// Both must stay mapped for as long as the view, or a copy of it, is used.
    pub unsafe fn new(descriptor: &AmdQueue, slots: &[Slot]) -> Self {
        Self { descriptor, slots }
    }

    pub fn descriptor(&self) -> &AmdQueue {
        // SAFETY: the promise of `new`.
        unsafe { &*self.descriptor }
    }

    fn slots(&self) -> &[Slot] {
        // SAFETY: the promise of `new`.
        unsafe { &*self.slots }
    }

    pub fn read_index(&self) -> u64 {
        self.descriptor().read_dispatch_id.load(Relaxed)
    }

    /// The packets that firmware has not taken yet.
    pub fn unread_packets(&self) -> impl Iterator<Item = Packet> {
        self.packets(self.read_index()..self.descriptor().write_dispatch_id.load(Relaxed))
    }

    /// The `kernel_object` of the packet that firmware took last, and of the next. Either may be no
    /// dispatch.
    pub fn latest_kernel_objects(&self) -> impl Iterator<Item = u64> {
        let read = self.read_index();
        let written = self.descriptor().write_dispatch_id.load(Relaxed);
        self.packets(read.saturating_sub(1)..written.min(read.saturating_add(1)))
            .map(|packet| packet::dispatch_fields(&packet).kernel_object)
    }

    fn packets(&self, indices: Range<u64>) -> impl Iterator<Item = Packet> {
        let slots = self.slots();
        // Producers may reserve more packets than the ring holds.
        indices.take(slots.len()).map(move |index| {
            let slot = &slots[(index % slots.len() as u64) as usize];
            std::array::from_fn(|word| slot[word].load(Relaxed))
        })
    }
}
