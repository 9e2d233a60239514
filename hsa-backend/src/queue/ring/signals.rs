//! The signals that a ring's packets complete, and their reuse.
//!
//! A marker that takes a used signal needs no allocation and no other lock. Reuse begins early, so a
//! program touches only about as many signals as it has in flight.

use std::collections::VecDeque;

use crate::queue::driver::RING_PACKETS;
use crate::signal::Signal;

/// The GPU's progress is read once for this many, since that is a cache miss. They fill a page.
const RECYCLED_AT_ONCE: usize = 64;
/// Signals that were made elsewhere end up here too, so those beyond this number go back to the pool.
const MAX_SPARE: usize = 1024;

#[derive(Default)]
pub struct RingSignals {
    /// In the order of their packets, which is also the order in which firmware completes them.
    submitted: VecDeque<Signal>,
    /// They are pending, and no packet names them.
    spare: Vec<Signal>,
}

impl RingSignals {
    /// A pending signal that nothing will complete yet, if there is one to reuse.
    #[inline(always)]
    pub fn take_spare(&mut self) -> Option<Signal> {
        if self.spare.is_empty() {
            self.recycle_done();
        }
        self.spare.pop()
    }

    /// Keeps the completion signal of the next packet until firmware is past it.
    #[inline(always)]
    pub fn push(&mut self, signal: Signal) {
        // A ring whose signals are all made elsewhere never asks for a spare.
        if self.submitted.len() >= RING_PACKETS {
            self.recycle_done();
        }
        self.submitted.push_back(signal);
    }

    /// Those that are kept, the oldest first. The latest is always among them.
    pub fn submitted(&self) -> &VecDeque<Signal> {
        &self.submitted
    }

    /// Makes spares of those that are done, unless somebody else holds them.
    #[inline(never)]
    fn recycle_done(&mut self) {
        // Firmware may still read a signal's mailbox after it has changed the value. So only a later
        // packet's signal shows that it is done with one.
        while self
            .submitted
            .get(RECYCLED_AT_ONCE)
            .is_some_and(Signal::is_reached)
        {
            let done = self.submitted.drain(..RECYCLED_AT_ONCE);
            self.spare.extend(done.filter_map(Signal::recycle));
        }
        self.spare.truncate(MAX_SPARE);
    }
}
