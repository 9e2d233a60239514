//! The order of the stores that hand one packet to the command processor.
//!
//! The command processor may read a slot as soon as its header is valid, with no doorbell. So the
//! body goes first, and then the word with the header, with release order. That store also
//! publishes everything that the packet points to: its arguments and its signals.

use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::sync::AtomicU64;

/// The place of one packet in a ring. Only the holder of the ring's lock writes to it.
pub type Slot = [AtomicU64; 8];

/// Stores all but the first word of a packet. The slot's header must be invalid.
#[inline(always)]
pub fn write_body(slot: &Slot, packet: &[u64; 8]) {
    for word in 1..8 {
        slot[word].store(packet[word], Relaxed);
    }
}

/// Stores the first word, which hands the packet over.
pub fn publish(slot: &Slot, first_word: u64) {
    slot[0].store(first_word, Release);
}
