//! Writing to a compute queue, under its lock.
//!
//! The read index says that a packet has started, not that it is done, so it cannot free kernel
//! arguments or signals. Instead the ring is used in four segments. Each ends with a signal, and is
//! reused only after that signal: then its slots, its arguments and its signals are all free.

use std::sync::atomic::Ordering::{Relaxed, Release};

use parking_lot::MutexGuard;

use super::packet::{self, Packet, Scope};
use super::queue::AqlQueue;
use super::scratch::{Scratch, ScratchNeed};
use crate::{QueueClass, Result, Signal, shared};

const SEGMENTS: usize = 4;
pub(super) const PACKETS: usize = 4096;
/// Short of a quarter, so that the read index is well past any slot that is written again.
const SEGMENT_PACKETS: u32 = 1000;
/// The argument bytes of one segment, and so the most that one packet can have.
pub const SEGMENT_BYTES: u64 = 256 << 10;
pub(super) const ARGUMENT_BYTES: u64 = SEGMENT_BYTES * SEGMENTS as u64;
/// A cache line, and more than any argument's alignment in practice.
const ARGUMENT_ALIGNMENT: u64 = 64;
/// All that one segment can need. Signals made elsewhere end up here too, so the rest must go back.
const SPARE_SIGNALS: usize = PACKETS / SEGMENTS;

/// The GPU has written every slot since the CPU last did, so each is a cache miss unless fetched early.
const PREFETCH_SLOTS: usize = 2;

#[derive(Default)]
struct Segment {
    /// The signals that its packets name.
    signals: Vec<Signal>,
    end: Option<Signal>,
}

pub(super) struct RingState {
    class: QueueClass,
    write_index: u64,
    segments: [Segment; SEGMENTS],
    current: usize,
    packets_used: u32,
    bytes_used: u64,
    spare_signals: Vec<Signal>,
    /// Whether to hold the doorbell until the end of a batch.
    batching: bool,
    pub scratch: Scratch,
}

impl RingState {
    pub fn new(class: QueueClass) -> Self {
        let (segments, spare_signals, scratch) = Default::default();
        Self {
            class,
            write_index: 0,
            segments,
            current: 0,
            packets_used: 0,
            bytes_used: 0,
            spare_signals,
            batching: false,
            scratch,
        }
    }
}

/// A locked queue.
pub struct Ring {
    pub queue: &'static AqlQueue,
    pub(super) state: MutexGuard<'static, RingState>,
}

impl Ring {
    pub fn class(&self) -> &QueueClass {
        &self.state.class
    }

    /// Gives an idle queue with one mask of compute units another.
    pub fn change_mask(&mut self, mask: &[u32]) -> Result<()> {
        self.queue.hardware.set_cu_mask(&self.queue.gpu.model().compute_unit_mask(mask))?;
        self.state.class = QueueClass::Masked(mask.into());
        Ok(())
    }

    /// The address of the queue's descriptor, which kernels may ask for.
    #[inline]
    pub fn descriptor_address(&self) -> u64 {
        shared::address_of(self.queue.descriptor())
    }

    /// Makes room for one packet and returns the address of `bytes` bytes that stay untouched until
    /// it is done. Blocks only if thousands of packets are unfinished.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: u64) -> Result<u64> {
        self.reserve_with_room(bytes, 0)
    }

    /// The same, leaving `room` more bytes in the segment for that packet's next reservation.
    #[inline(always)]
    pub fn reserve_with_room(&mut self, bytes: u64, room: u64) -> Result<u64> {
        let bytes = (bytes + ARGUMENT_ALIGNMENT - 1) & !(ARGUMENT_ALIGNMENT - 1);
        if self.state.packets_used >= SEGMENT_PACKETS || self.state.bytes_used + bytes + room > SEGMENT_BYTES
        {
            assert!(bytes + room <= SEGMENT_BYTES);
            self.next_segment()?;
        }
        let state = &mut *self.state;
        let address = self.queue.arguments + state.current as u64 * SEGMENT_BYTES + state.bytes_used;
        state.bytes_used += bytes;
        Ok(address)
    }

    #[cold]
    fn next_segment(&mut self) -> Result<()> {
        let next = (self.state.current + 1) % SEGMENTS;
        if let Some(end) = self.state.segments[next].end.as_ref().filter(|end| !end.is_complete()) {
            self.ring_doorbell();
            end.wait("room in a queue")?;
        }
        let end = self.new_signal()?;
        self.write_barrier(None, Scope::None, Some(&end));
        let state = &mut *self.state;
        state.segments[state.current].end = Some(end);
        state.segments[next].end = None;
        state.spare_signals.extend(state.segments[next].signals.drain(..).filter_map(Signal::recycle));
        state.spare_signals.truncate(SPARE_SIGNALS);
        (state.current, state.packets_used, state.bytes_used) = (next, 0, 0);
        Ok(())
    }

    #[inline(always)]
    pub fn new_signal(&mut self) -> Result<Signal> {
        self.state.spare_signals.pop().map_or_else(|| Signal::new(self.queue.gpu.system()), Ok)
    }

    #[inline]
    pub fn has_scratch_for(&self, need: ScratchNeed) -> bool {
        self.state.scratch.covers(need)
    }

    /// Waits until the queue is idle, since the firmware may be reading the old fields until then.
    #[cold]
    pub fn grow_scratch(&mut self, need: ScratchNeed) -> Result<()> {
        if !self.queue.is_idle() {
            let drained = self.new_signal()?;
            self.barrier(None, Scope::None, Some(&drained))?;
            self.ring_doorbell();
            drained.wait("a queue to drain so that its scratch can grow")?;
        }
        self.state.scratch.grow(self.queue.gpu, self.queue.descriptor(), need)
    }

    #[inline(always)]
    pub fn barrier(
        &mut self,
        dependency: Option<&Signal>,
        release: Scope,
        completion: Option<&Signal>,
    ) -> Result<()> {
        self.reserve(0)?;
        self.write_barrier(dependency, release, completion);
        Ok(())
    }

    #[inline(always)]
    fn write_barrier(&mut self, dependency: Option<&Signal>, release: Scope, completion: Option<&Signal>) {
        let state = &mut *self.state;
        let kept = &mut state.segments[state.current % SEGMENTS].signals;
        if let Some(signal) = dependency {
            kept.push(signal.clone());
        }
        if let Some(signal) = completion {
            kept.push(signal.clone());
        }
        let packet = packet::barrier(
            dependency.map_or(0, Signal::address),
            release,
            completion.map_or(0, Signal::address),
        );
        self.write(packet, 0);
        if let Some(signal) = completion {
            signal.follow(Some(self.queue));
            self.queue.last_signal.store(std::ptr::from_ref(signal.memory()).cast_mut(), Release);
        }
    }

    /// Puts a signal after the last packet, so that others can tell when the queue is idle. Does
    /// nothing if that could block.
    pub fn seal(&mut self) {
        if self.queue.last_signal.load(Relaxed).is_null()
            && self.state.packets_used <= SEGMENT_PACKETS
            && let Ok(signal) = self.new_signal()
        {
            self.write_barrier(None, Scope::None, Some(&signal));
        }
    }

    /// Publishes a packet for which [`reserve`](Self::reserve) made room. The header goes last, with
    /// release order, because the GPU may be looking at the slot already. The write pointer follows,
    /// since a rescheduled queue reloads it.
    #[inline(always)]
    pub fn write(&mut self, packet: Packet, kernel: u64) {
        let (queue, state) = (self.queue, &mut *self.state);
        let index = state.write_index as usize % PACKETS;
        let slot = &queue.slots[index];
        queue.last_signal.store(std::ptr::null_mut(), Relaxed);
        queue.kernels[index].store(kernel, Relaxed);
        for word in 1..8 {
            slot[word].store(packet[word], Relaxed);
        }
        slot[0].store(packet[0], Release);
        shared::prepare_to_write(&queue.slots[(index + PREFETCH_SLOTS) % PACKETS]);
        state.write_index += 1;
        state.packets_used += 1;
        if !state.batching {
            self.ring_doorbell();
        }
    }

    #[inline]
    fn ring_doorbell(&self) {
        self.queue.descriptor().write_dispatch_id.store(self.state.write_index, Release);
        self.queue.hardware.ring(self.state.write_index - 1);
    }

    /// Runs `write` and rings the doorbell once for all its packets.
    pub fn batch<T>(&mut self, write: impl FnOnce(&mut Self) -> T) -> T {
        self.state.batching = true;
        let outcome = write(self);
        self.state.batching = false;
        self.ring_doorbell();
        outcome
    }
}
