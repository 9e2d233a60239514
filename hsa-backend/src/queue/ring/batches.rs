//! Writing a batch's launches to a ring, with no doorbell in between.

use std::sync::atomic::Ordering::Relaxed;

use super::{Doorbell, Ring, SEGMENT_PACKETS, align_arguments};
use crate::abi::packet::{self, KERNARG_ADDRESS_WORD, KERNEL_OBJECT_WORD, Packet, Scope};
use crate::error::Result;
use crate::launch::{Batch, NOT_RESIDENT};
use crate::memory::shared::{prefetch_for_write, store_pair};
use crate::queue::driver::RING_PACKETS;
use crate::queue::slot::{self, Slot};
use crate::signal::Signal;

/// A copied packet takes far less time than a cache miss, so many slots are fetched at once.
const COPY_PREFETCH_DISTANCE: usize = 16;

/// One replay of a batch.
pub struct Replay<'a> {
    pub batch: &'a Batch,
    /// The batch's [resident packets](Batch::resident_packets).
    pub packets: &'a [Packet],
    /// That of the first launch that is written.
    pub acquire: Scope,
    /// A signal for the last launch to complete, with a release at agent scope only.
    pub end: Option<&'a Signal>,
}

impl Ring {
    /// Writes a replay's launches from number `*written` on, and counts them there. The caller must
    /// then submit another packet or call [`flush`](Self::flush).
    ///
    /// # Safety
    ///
    /// As for [`Channel::replay`](crate::Channel::replay).
    #[inline]
    pub unsafe fn append_batch(&mut self, replay: &Replay<'_>, written: &mut usize) -> Result<()> {
        let launches = &replay.batch.launches;
        self.require_scratch(replay.batch.scratch)?;
        let mut acquire = replay.acquire;
        while let Some(launch) = launches.get(*written) {
            let packet = match replay.packets.get(*written) {
                Some(&packet) if is_resident(&packet) => {
                    self.reserve_leaving(0, 0, Doorbell::Later)?;
                    packet::acquiring(packet, acquire)
                }
                _ => {
                    let reserved =
                        self.reserve_leaving(launch.reserved_bytes, 0, Doorbell::Later)?;
                    let address = align_arguments(reserved, launch.argument_padding);
                    // SAFETY: these bytes are reserved for this packet, and no GPU reads them
                    // before its header.
                    let bytes = unsafe {
                        std::slice::from_raw_parts_mut(address as *mut u8, launch.argument_bytes())
                    };
                    launch.write_arguments(bytes, self.memory.descriptor as u64);
                    launch.shape.packet(address, acquire)
                }
            };
            *written += 1;
            if *written == launches.len()
                && let Some(end) = replay.end
            {
                self.adopt_signal_of_next_packet(end);
                let packet = packet::completing(packet, Scope::Agent, end.address());
                self.append(packet, launch.kernel);
                self.last_signal = Some(end.memory());
                break;
            }
            self.append(packet, launch.kernel);
            acquire = self.context.model.generation.min_acquire;
            // Only the first packet and the last can differ from what is resident.
            if let Some(middle) = replay.packets.get(*written..launches.len() - 1) {
                *written += self.copy_packets(middle);
            }
        }
        Ok(())
    }

    /// Copies packets after a dispatch, until the segment is full or one is not resident. Returns
    /// their number.
    #[inline]
    fn copy_packets(&mut self, packets: &[Packet]) -> usize {
        let room = SEGMENT_PACKETS.saturating_sub(self.packets_used) as usize;
        // SAFETY: `ComputeQueue` keeps this valid for as long as `self.hardware` lives.
        let slots = unsafe { &*self.memory.slots };
        let first = self.write_index as usize;
        let mut copied = 0;
        for packet in packets.iter().take(room).take_while(|one| is_resident(one)) {
            let index = (first + copied) % RING_PACKETS;
            prefetch_for_write(&slots[(index + COPY_PREFETCH_DISTANCE) % RING_PACKETS]);
            self.kernels[index] = packet[KERNEL_OBJECT_WORD];
            write_body_in_pairs(&slots[index], packet);
            // Its arguments need no flush. The GPU stops at any earlier header that awaits one.
            slot::publish(&slots[index], packet[0]);
            copied += 1;
        }
        self.write_index += copied as u64;
        self.packets_used += copied as u32;
        copied
    }
}

/// Like [`slot::write_body`]. With fewer stores for each slot, the processor's store queue holds more
/// slots' cache misses at once.
#[inline(always)]
fn write_body_in_pairs(slot: &Slot, packet: &Packet) {
    slot[1].store(packet[1], Relaxed);
    let (places, _) = slot.as_chunks();
    let (pairs, _) = packet.as_chunks();
    // The compiler always unrolls a range, but not always a chain of iterators.
    for pair in 1..pairs.len() {
        // SAFETY: nobody reads a slot's body while its header is invalid.
        unsafe { store_pair(&places[pair], &pairs[pair]) };
    }
}

fn is_resident(packet: &Packet) -> bool {
    packet[KERNARG_ADDRESS_WORD] != NOT_RESIDENT
}
