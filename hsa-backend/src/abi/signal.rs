//! `amd_signal_t`, from `amd_hsa_signal.h`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::memory::Shared;

const AMD_SIGNAL_KIND_USER: u64 = 1;

/// How a GPU sets a KFD event: it stores the id in the mailbox, and then interrupts.
#[derive(Clone, Copy)]
pub struct Mailbox {
    pub address: u64,
    pub event_id: u32,
}

#[repr(C, align(64))]
pub struct AmdSignal {
    pub kind: AtomicU64,
    pub value: AtomicU64,
    pub event_mailbox_ptr: AtomicU64,
    pub event_id: AtomicU32,
    reserved1: AtomicU32,
    pub start_ts: AtomicU64,
    pub end_ts: AtomicU64,
}

// SAFETY: it holds only atomics.
unsafe impl Shared for AmdSignal {}

impl AmdSignal {
    /// Makes the GPU set an event whenever it changes the value.
    pub fn connect(&self, mailbox: Mailbox) {
        self.kind.store(AMD_SIGNAL_KIND_USER, Relaxed);
        self.event_mailbox_ptr.store(mailbox.address, Relaxed);
        self.event_id.store(mailbox.event_id, Relaxed);
    }
}
