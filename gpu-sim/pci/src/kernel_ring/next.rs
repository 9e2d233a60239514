//! What a packet asks of the ring that it is in.

use crate::hub::Space;
use crate::submissions::Completion;

/// What follows a packet.
pub enum Next {
    Packet,
    /// The same packet, which is waiting.
    Retry,
    /// The packet after this many further words.
    Skip(u32),
    /// One of the driver's own buffers.
    Call(IndirectBuffer),
    /// The next packet, once a graphics driver's buffer has ended.
    Await(Completion),
    /// The next packet, once another ring has been started or removed.
    Change(RingChange),
}

/// What the KIQ does to another ring.
pub enum RingChange {
    /// Starts the ring that this MQD describes. The id tells its hardware queue in interrupts.
    Map {
        mqd: u64,
        ring_id: u8,
    },
    Unmap {
        doorbell: u32,
    },
}

/// What is left of an indirect buffer.
#[derive(Clone, Copy)]
pub struct IndirectBuffer {
    pub space: Space,
    pub next: u64,
    pub end: u64,
}

impl IndirectBuffer {
    pub fn new(space: Space, address: u64, words: u32) -> Self {
        let next = address & 0xffff_ffff_fffc;
        Self {
            space,
            next,
            end: next + 4 * u64::from(words),
        }
    }
}
