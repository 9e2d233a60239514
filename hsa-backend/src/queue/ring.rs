//! Writing packets and their arguments to one compute queue.
//!
//! # Who may call
//!
//! One thread at a time: a ring lives in a [`SharedRing`](super::SharedRing), behind a lock. So the
//! write index is a plain number, and the only other party is the GPU's command processor. Nothing
//! here waits. A write that would have to is refused with [`Busy`](crate::Busy), and leaves no part
//! of a packet.
//!
//! # What publishes a packet
//!
//! 1. The arguments and the packet's body, by plain and relaxed stores.
//! 2. The header, by a release store. From here on the packet may run.
//! 3. `write_dispatch_id`, by a release store. A queue that the scheduler maps again reloads it.
//! 4. The doorbell, by a release store. It is uncached, so x86 does not combine or delay it.
//!
//! Arguments in VRAM need one more step before the header, since they take another path to the GPU:
//! see [`Ring::flush_vram_arguments`].
//!
//! # When memory is reused
//!
//! The read index says that a packet has started, not that it is done. So it cannot free arguments
//! or signals. Instead the ring is used in four *segments*. Each ends with a signal, and is reused
//! only after an acquire load has seen that signal complete. Its slots, its arguments and the
//! signals that it waited for are then all free. Completion signals are [reused sooner](signals), and
//! a ring that has gone idle is [rewound](Ring::rewind_if_idle).
//!
//! # Knowing that work is done
//!
//! Most dispatches have no completion signal, so only a signal after the last packet shows that a queue
//! is idle. A *checkpoint* is such a signal. One is put there whenever the queue may pass to
//! another channel. The checkpoints divide the packets into [spans](PacketSpan), by which a channel
//! that has lost the queue finds out whether its own packets are done.

mod batches;
mod progress;
mod resizing;
mod sharing;
mod signals;

pub use batches::Replay;

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Release;

use self::signals::RingSignals;
use super::class::QueueClass;
use super::driver::{ARGUMENT_BYTES, ArgumentMemory, ComputeMemory, ComputeQueue, RING_PACKETS};
use super::scratch::{Allowance, Scratch};
use super::slot::{self, Slot};
use crate::abi::packet::{self, Fences, Packet, Scope};
use crate::abi::queue::AmdQueue;
use crate::abi::signal::AmdSignal;
use crate::busy::BusyCause;
use crate::code::MAX_ARGUMENT_SIZE;
use crate::error::{Error, Result};
use crate::launch::{ARGUMENT_ALIGNMENT, Dispatch, LaunchAddresses, ScratchNeed};
use crate::memory::shared::prefetch_for_write;
use crate::memory::{Extent, Region};
use crate::signal::{Position, QueueId, Signal, SignalPool, StallSource};
use crate::target::GpuModel;

const SEGMENTS: usize = 4;
/// A little under a quarter of the ring, so that the read index is well past any slot that is
/// written again. That also leaves room for a checkpoint and for the segment's last signal.
pub const SEGMENT_PACKETS: u32 = 1000;
const SEGMENT_STRIDE: u64 = ARGUMENT_BYTES / SEGMENTS as u64;
/// The arguments of one segment. The line after them is for [`Ring::flush_vram_arguments`].
const SEGMENT_BYTES: u64 = SEGMENT_STRIDE - ARGUMENT_ALIGNMENT;
/// The GPU has written every slot since the CPU last did, so each is a cache miss unless fetched
/// early.
const PREFETCH_DISTANCE: usize = 2;
/// In place of a kernel descriptor, for a packet that is no dispatch.
const NO_KERNEL: u64 = 0;

// Any kernel's arguments fit in a segment, with their padding.
const _: () = assert!(MAX_ARGUMENT_SIZE as u64 * 3 / 2 <= SEGMENT_BYTES);

/// What a ring needs from the GPU that it belongs to.
pub struct RingContext {
    pub model: &'static GpuModel,
    pub signals: &'static SignalPool,
    /// Describes a wait for one of this ring's signals.
    pub stall_source: &'static StallSource,
    pub scratch_allowance: &'static Allowance,
    /// Called, under the ring's lock, when it has allocated scratch.
    pub on_new_scratch: Box<dyn Fn() + Send>,
}

/// When the signal that ends a segment is handed to the GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Doorbell {
    Now,
    /// With the rest of the batch that is being written.
    Later,
}

#[derive(Default)]
struct Segment {
    /// The signals that its packets wait for, and those that its kernels complete by themselves.
    signals: Vec<Signal>,
    /// The signal after its last packet, once it is full.
    end: Option<Signal>,
}

/// The packets that were written to one queue between two of its checkpoints.
#[derive(Clone, Copy, Default)]
pub struct PacketSpan {
    queue: QueueId,
    checkpoints_before: u64,
}

/// The CPU's side of a compute queue.
pub struct Ring {
    /// Declared first, so that the queue is destroyed before its signals and scratch are freed.
    hardware: Box<dyn ComputeQueue>,
    memory: ComputeMemory,
    context: RingContext,
    id: QueueId,
    class: QueueClass,
    /// The channel that wrote the last packet, unless a checkpoint has come since.
    channel: u64,
    /// The number of packets that have been written.
    write_index: u64,
    /// The kernel descriptor in each slot, for messages. The GPU may clear the slots themselves.
    kernels: Box<[u64; RING_PACKETS]>,
    /// The completion signal of the last packet, if it has one. `signals` keeps it from being
    /// reused.
    last_signal: Option<&'static AmdSignal>,
    /// The number of checkpoints that are known to be complete.
    checkpoints_done: u64,
    /// The later ones in order, each with the channel whose span it ends.
    open_checkpoints: VecDeque<(Signal, u64)>,

    segments: [Segment; SEGMENTS],
    /// The segment that is being written, where its arguments start, and how much of it is used.
    segment: usize,
    segment_arguments: u64,
    packets_used: u32,
    bytes_used: u64,
    signals: RingSignals,

    /// With arguments in VRAM: the slots whose bodies are written, and the first word of each.
    unpublished: Vec<(usize, u64)>,
    /// With arguments in VRAM: where the free arguments began at the last flush.
    flushed_up_to: u64,

    scratch: Scratch,
    /// The scratch that a channel is waiting for. Nothing is written until the queue has drained.
    wanted_scratch: Option<ScratchNeed>,
    is_closed: bool,
}

impl Ring {
    /// Takes a new queue over. `first_packet` is submitted at once.
    pub fn new(
        hardware: Box<dyn ComputeQueue>,
        class: QueueClass,
        context: RingContext,
        first_packet: Packet,
    ) -> Self {
        let memory = hardware.memory();
        let mut ring = Self {
            hardware,
            memory,
            context,
            id: QueueId::unique(),
            class,
            channel: sharing::NO_CHANNEL,
            write_index: 0,
            kernels: Box::new([NO_KERNEL; RING_PACKETS]),
            last_signal: None,
            checkpoints_done: 0,
            open_checkpoints: VecDeque::new(),
            segments: Default::default(),
            segment: 0,
            segment_arguments: memory.arguments,
            packets_used: 0,
            bytes_used: 0,
            signals: RingSignals::default(),
            unpublished: Vec::new(),
            flushed_up_to: memory.arguments,
            scratch: Scratch::default(),
            wanted_scratch: None,
            is_closed: false,
        };
        ring.submit(first_packet, NO_KERNEL);
        ring
    }

    fn slots(&self) -> &[Slot; RING_PACKETS] {
        // SAFETY: `ComputeQueue` keeps this valid for as long as `self.hardware` lives.
        unsafe { &*self.memory.slots }
    }

    fn descriptor(&self) -> &AmdQueue {
        // SAFETY: `ComputeQueue` keeps this valid for as long as `self.hardware` lives.
        unsafe { &*self.memory.descriptor }
    }

    // ---- Work ----

    /// Submits a kernel.
    ///
    /// # Safety
    ///
    /// As for [`Channel::dispatch`](crate::Channel::dispatch).
    #[inline(always)]
    pub unsafe fn dispatch(
        &mut self,
        dispatch: &Dispatch<'_>,
        acquire: Scope,
        addresses: &LaunchAddresses,
    ) -> Result<()> {
        let packet = self.prepare(dispatch, acquire, addresses)?;
        self.submit(packet, dispatch.kernel.descriptor);
        Ok(())
    }

    /// Submits a kernel of the runtime's own, with fences at system scope, and has firmware subtract
    /// 1 from the signal at `completion` after it.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch), and the signal must stay mapped until then.
    pub unsafe fn dispatch_completing(
        &mut self,
        dispatch: &Dispatch<'_>,
        completion: u64,
    ) -> Result<()> {
        let packet = self.prepare(dispatch, Scope::System, &LaunchAddresses::default())?;
        self.submit(
            packet::completing(packet, Scope::System, completion),
            dispatch.kernel.descriptor,
        );
        Ok(())
    }

    /// Makes room for a dispatch and writes its arguments. Its packet must be the next.
    #[inline(always)]
    fn prepare(
        &mut self,
        dispatch: &Dispatch<'_>,
        acquire: Scope,
        addresses: &LaunchAddresses,
    ) -> Result<Packet> {
        let kernel = dispatch.kernel;
        self.require_scratch(dispatch.shape.scratch)?;
        let address = align_arguments(
            self.reserve(kernel.reserved_bytes)?,
            kernel.argument_padding,
        );
        // SAFETY: these bytes are reserved for this packet, and no GPU reads them before its
        // header.
        let bytes = unsafe {
            std::slice::from_raw_parts_mut(address as *mut u8, kernel.argument_bytes as usize)
        };
        dispatch.write_arguments(bytes, self.memory.descriptor as u64, addresses);
        Ok(dispatch.shape.packet(address, acquire))
    }

    /// Submits a kernel that releases at system scope, and then completes `completion`.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    pub unsafe fn dispatch_and_signal(
        &mut self,
        dispatch: &Dispatch<'_>,
        acquire: Scope,
        addresses: &LaunchAddresses,
        completion: &Signal,
    ) -> Result<()> {
        let packet = self.prepare(dispatch, acquire, addresses)?;
        self.adopt_signal_of_next_packet(completion);
        let packet = packet::completing(packet, Scope::System, completion.address());
        self.submit(packet, dispatch.kernel.descriptor);
        self.last_signal = Some(completion.memory());
        Ok(())
    }

    /// Copies a box from the host to where the next dispatch can read it, and returns that place.
    /// That dispatch may have up to `argument_room` bytes of arguments.
    ///
    /// # Safety
    ///
    /// The CPU must be able to read the whole box at `from`.
    #[inline]
    pub unsafe fn stage(
        &mut self,
        from: Region,
        extent: Extent,
        argument_room: u64,
    ) -> Result<Region> {
        // The bytes must be in the segment of the packet that reads them, or they could be reused
        // early.
        let staged = Region::packed(
            self.reserve_leaving(
                extent.bytes().next_multiple_of(ARGUMENT_ALIGNMENT),
                argument_room,
                Doorbell::Now,
            )?,
            extent,
        );
        // SAFETY: the destination has just been reserved, and the caller answers for the source.
        unsafe { staged.copy_on_cpu(from, extent) };
        Ok(staged)
    }

    /// Submits a packet that has no arguments and no signal.
    pub fn submit_plain(&mut self, packet: Packet) -> Result<()> {
        self.reserve(0)?;
        self.submit(packet, NO_KERNEL);
        Ok(())
    }

    /// Makes later packets wait for `dependency`.
    pub fn wait_for(&mut self, dependency: &Signal) -> Result<()> {
        self.reserve(0)?;
        self.keep_until_segment_is_done(dependency);
        self.submit(
            packet::barrier(dependency.address(), Fences::NONE, 0),
            NO_KERNEL,
        );
        Ok(())
    }

    /// Submits a barrier that waits for earlier packets, fences, and completes `completion`.
    #[inline(always)]
    pub fn signal(&mut self, fences: Fences, completion: &Signal) -> Result<()> {
        self.reserve(0)?;
        self.submit_signal(fences, completion);
        Ok(())
    }

    /// Like [`signal`](Self::signal), straight after a dispatch. There is always room for that.
    pub fn signal_last_dispatch(&mut self, fences: Fences, completion: &Signal) {
        assert!(self.last_signal.is_none());
        self.submit_signal(fences, completion);
    }

    /// Keeps a signal that the last packet's kernel completes by itself.
    pub fn adopt_signal_of_last_kernel(&mut self, signal: &Signal) {
        self.keep_until_segment_is_done(signal);
        let position = Position {
            queue: self.id,
            index: self.write_index - 1,
        };
        signal.set_position(position, Some(self.context.stall_source));
    }

    /// The signals that its packets have yet to complete, in their order.
    pub fn unfinished_signals(&self) -> Vec<Signal> {
        let of_segments = self.segments.iter().flat_map(|segment| &segment.signals);
        let kept = of_segments.chain(self.signals.submitted());
        let own = kept.filter(|signal| signal.position().queue == self.id && !signal.is_complete());
        let mut signals: Vec<_> = own.cloned().collect();
        signals.sort_by_key(|signal| signal.position().index);
        signals
    }

    /// A pending signal that nothing will complete yet.
    #[inline(always)]
    pub fn new_signal(&mut self) -> Result<Signal> {
        match self.signals.take_spare() {
            Some(signal) => Ok(signal),
            None => Ok(self.context.signals.take()?),
        }
    }

    // ---- Publishing ----

    #[inline(always)]
    fn submit_signal(&mut self, fences: Fences, completion: &Signal) {
        let barrier = self.barrier_for(fences, completion);
        self.submit(barrier, NO_KERNEL);
        self.last_signal = Some(completion.memory());
    }

    /// The barrier that completes a signal. It must be the next packet.
    #[inline(always)]
    fn barrier_for(&mut self, fences: Fences, completion: &Signal) -> Packet {
        self.adopt_signal_of_next_packet(completion);
        packet::barrier(0, fences, completion.address())
    }

    #[inline(always)]
    fn adopt_signal_of_next_packet(&mut self, completion: &Signal) {
        self.signals.push(completion.clone());
        let position = Position {
            queue: self.id,
            index: self.write_index,
        };
        completion.set_position(position, Some(self.context.stall_source));
    }

    fn keep_until_segment_is_done(&mut self, signal: &Signal) {
        self.segments[self.segment % SEGMENTS]
            .signals
            .push(signal.clone());
    }

    /// Writes a packet for which there is room, and rings the doorbell.
    #[inline(always)]
    fn submit(&mut self, packet: Packet, kernel: u64) {
        let is_published = self.append(packet, kernel);
        if is_published {
            self.ring_doorbell()
        } else {
            self.flush()
        }
    }

    /// Writes a packet for which there is room, with no doorbell. Returns false if its header must
    /// wait for [`flush`](Self::flush).
    #[inline(always)]
    fn append(&mut self, packet: Packet, kernel: u64) -> bool {
        let index = self.write_index as usize % RING_PACKETS;
        self.last_signal = None;
        self.kernels[index] = kernel;
        self.write_index += 1;
        self.packets_used += 1;
        let slots = self.slots();
        slot::write_body(&slots[index], &packet);
        prefetch_for_write(&slots[(index + PREFETCH_DISTANCE) % RING_PACKETS]);
        if self.memory.argument_memory == ArgumentMemory::Vram {
            self.publish_after_flush(index, packet[0]);
            return false;
        }
        slot::publish(&slots[index], packet[0]);
        true
    }

    #[cold]
    #[inline(never)]
    fn publish_after_flush(&mut self, index: usize, first_word: u64) {
        self.unpublished.push((index, first_word));
    }

    /// Hands every packet that has been written to the GPU.
    #[inline(never)]
    pub fn flush(&mut self) {
        if !self.unpublished.is_empty() {
            self.flush_vram_arguments();
            for &(index, first_word) in &self.unpublished {
                slot::publish(&self.slots()[index], first_word);
            }
            self.unpublished.clear();
        }
        self.ring_doorbell();
    }

    /// Waits until the arguments that the CPU has written through the BAR are in VRAM.
    ///
    /// Those stores are write-combined and then posted over PCIe, while the GPU fetches the header
    /// from host memory, so it could see the header first. A read cannot pass posted writes.
    /// This is the sequence of clr's `KernelArgImpl::DeviceKernelArgsReadback`, on the byte
    /// after the arguments.
    fn flush_vram_arguments(&mut self) {
        let next_free = self.next_free_argument();
        if std::mem::replace(&mut self.flushed_up_to, next_free) == next_free {
            return;
        }
        let byte = next_free as *mut u8;
        // SAFETY: the byte is in this segment's stride, and belongs to no packet yet.
        unsafe {
            std::arch::x86_64::_mm_sfence();
            byte.write_volatile(0);
            std::arch::x86_64::_mm_mfence();
            byte.read_volatile();
        }
    }

    #[inline(always)]
    fn ring_doorbell(&self) {
        let written = self.write_index;
        // SAFETY: `ComputeQueue` keeps this valid for as long as `self.hardware` lives.
        let doorbell = unsafe { &*self.memory.doorbell };
        self.descriptor().write_dispatch_id.store(written, Release);
        // An AQL doorbell takes the index of the last packet.
        doorbell.store(written - 1, Release);
    }

    // ---- Room ----

    /// Makes room for one packet, and returns the address of `bytes` bytes that stay untouched
    /// until that packet is done. `bytes` is a multiple of [`ARGUMENT_ALIGNMENT`].
    #[inline(always)]
    fn reserve(&mut self, bytes: u64) -> Result<u64> {
        self.reserve_leaving(bytes, 0, Doorbell::Now)
    }

    /// Like [`reserve`](Self::reserve), and the segment keeps `room` more bytes for the same
    /// packet.
    #[inline(always)]
    fn reserve_leaving(&mut self, bytes: u64, room: u64, doorbell: Doorbell) -> Result<u64> {
        debug_assert!(bytes.is_multiple_of(ARGUMENT_ALIGNMENT));
        if self.packets_used >= SEGMENT_PACKETS || self.bytes_used + bytes + room > SEGMENT_BYTES {
            assert!(bytes + room <= SEGMENT_BYTES);
            self.start_next_segment(doorbell)?;
        }
        let address = self.next_free_argument();
        self.bytes_used += bytes;
        Ok(address)
    }

    /// Goes back to the first segment if all are free. A program that often synchronises then keeps to
    /// a few pages of arguments. Nothing may be [staged](Self::stage) for a later packet.
    #[inline(never)]
    pub fn rewind_if_idle(&mut self) {
        if !self.is_idle() || self.wanted_scratch.is_some() {
            return;
        }
        self.enter_segment(0);
        self.flushed_up_to = self.segment_arguments;
    }

    /// The segment's earlier packets must all be done.
    fn enter_segment(&mut self, segment: usize) {
        self.segments[segment].signals.clear();
        self.segments[segment].end = None;
        self.segment = segment;
        self.segment_arguments = self.memory.arguments + segment as u64 * SEGMENT_STRIDE;
        self.packets_used = 0;
        self.bytes_used = 0;
    }

    fn next_free_argument(&self) -> u64 {
        self.segment_arguments + self.bytes_used
    }

    #[cold]
    fn start_next_segment(&mut self, doorbell: Doorbell) -> Result<()> {
        if let Some(need) = self.wanted_scratch {
            self.require_drained()?;
            self.wanted_scratch = None;
            if self.replace_scratch(need).is_err() {
                // The old scratch is gone too, so every channel must ask again for what it needs.
                return Err(Error::busy(
                    BusyCause::ScratchGrowth,
                    vec![self.checkpoint()?],
                ));
            }
        }
        let next = (self.segment + 1) % SEGMENTS;
        if let Some(end) = &self.segments[next].end
            && !end.is_complete()
        {
            return Err(Error::busy(BusyCause::QueueFull, vec![end.clone()]));
        }
        let end = self.new_signal()?;
        let barrier = self.barrier_for(Fences::NONE, &end);
        self.append(barrier, NO_KERNEL);
        self.last_signal = Some(end.memory());
        if doorbell == Doorbell::Now {
            self.flush();
        }
        self.segments[self.segment].end = Some(end);
        self.enter_segment(next);
        Ok(())
    }
}

/// Rounds a reserved address up to a kernel's own alignment. `padding` is that alignment less the
/// ring's. Both are powers of two, so it is also the mask of the bits to clear.
fn align_arguments(reserved: u64, padding: u64) -> u64 {
    (reserved + padding) & !padding
}

#[cfg(test)]
mod tests;
