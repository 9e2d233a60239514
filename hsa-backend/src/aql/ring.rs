//! Writing to a compute queue, under its lock. Nothing here waits: a write that would have to is
//! refused with [`Busy`].
//!
//! The read index says that a packet has started, not that it is done, so it cannot free kernel
//! arguments or signals. Instead the ring is used in four segments. Each ends with a signal, and is
//! reused only after that signal: then its slots, its arguments and its signals are all free.
//!
//! For the same reason, only a signal after the last packet shows that a queue is idle. To *seal* a
//! queue is to put one there. Seals also tell a channel that has lost the queue to another whether
//! its own packets are done.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use device_rocm::{Buffer, Queue};
use parking_lot::MappedMutexGuard;

use super::descriptor::AmdQueue;
use super::packet::{self, Packet, Scope};
use super::queue::AqlQueue;
use super::scratch::{Residency, Scratch, ScratchNeed};
use crate::signal::{AmdSignal, new_queue_id};
use crate::watchlist::Position;
use crate::{Busy, BusyCause, Error, Priority, QueueClass, Result, Signal, shared};

const SEGMENTS: usize = 4;
pub(super) const PACKETS: usize = 4096;
/// Short of a quarter, so that the read index is well past any slot that is written again. The rest
/// also leaves room for a seal and for the segment's last signal.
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

/// No channel has this id.
const NO_USER: u64 = 0;

#[derive(Default)]
struct Segment {
    /// The signals that its packets name.
    signals: Vec<Signal>,
    end: Option<Signal>,
}

/// The packets that were written to one queue between two of its seals.
#[derive(Clone, Copy, Default)]
pub struct Run {
    queue_id: u64,
    seals_before: u64,
}

pub(super) struct RingState {
    /// First, so that the queue is destroyed before the memory that its packets name is freed.
    hardware: Queue,
    arguments: Buffer,
    id: u64,
    class: QueueClass,
    /// The channel that wrote the last packet, unless a seal has come since.
    user: u64,
    write_index: u64,
    /// The kernel descriptor in each slot, or 0. The GPU may clear the slots themselves.
    kernels: Box<[u64; PACKETS]>,
    /// The completion signal of the last packet, if it has one. Its segment keeps it from being reused.
    last_signal: Option<&'static AmdSignal>,
    /// The number of seals that are known to be complete, and the later ones.
    seals_done: u64,
    open_seals: VecDeque<Signal>,
    segments: [Segment; SEGMENTS],
    current: usize,
    packets_used: u32,
    bytes_used: u64,
    spare_signals: Vec<Signal>,
    /// Whether to hold the doorbell until the end of a batch.
    batching: bool,
    scratch: Scratch,
    /// The scratch that a channel is waiting for. Nothing is written until the queue has drained.
    wanted_scratch: Option<ScratchNeed>,
    is_closed: bool,
}

impl RingState {
    /// The ring of `hardware` has [`PACKETS`] slots, and its control page starts with an [`AmdQueue`].
    pub fn new(hardware: Queue, arguments: Buffer, class: QueueClass) -> Self {
        assert!(hardware.spec().ring.size() as usize >= PACKETS * size_of::<Packet>());
        assert!(hardware.spec().control.size() as usize >= size_of::<AmdQueue>());
        Self {
            hardware,
            arguments,
            id: new_queue_id(),
            class,
            user: NO_USER,
            write_index: 0,
            kernels: Box::new([0; PACKETS]),
            last_signal: None,
            seals_done: 0,
            open_seals: VecDeque::new(),
            segments: Default::default(),
            current: 0,
            packets_used: 0,
            bytes_used: 0,
            spare_signals: Vec::new(),
            batching: false,
            scratch: Scratch::default(),
            wanted_scratch: None,
            is_closed: false,
        }
    }

    #[inline(always)]
    fn slots(&self) -> &[[AtomicU64; 8]; PACKETS] {
        // SAFETY: `new` checked the size of this host memory, which `self` owns. It is seen as atomics.
        unsafe { &*(self.hardware.spec().ring.address() as *const _) }
    }

    #[inline(always)]
    fn descriptor(&self) -> &AmdQueue {
        // SAFETY: `new` checked the size of this host memory, which `self` owns. It is seen as atomics.
        unsafe { &*(self.hardware.spec().control.address() as *const AmdQueue) }
    }

    pub fn is_idle(&self) -> bool {
        self.last_signal.is_some_and(|signal| signal.value.load(Acquire) == 0)
    }

    fn forget_complete_seals(&mut self) {
        while self.open_seals.pop_front_if(|seal| seal.is_complete()).is_some() {
            self.seals_done += 1;
        }
    }
}

/// A locked queue.
pub struct Ring {
    pub queue: &'static AqlQueue,
    pub(super) state: MappedMutexGuard<'static, RingState>,
}

impl Ring {
    pub fn class(&self) -> &QueueClass {
        &self.state.class
    }

    /// Gives an idle, plain or masked queue another priority or mask.
    pub fn change_class(&mut self, class: &QueueClass) -> Result<()> {
        let model = self.queue.gpu.model();
        let state = &mut *self.state;
        if matches!(state.class, QueueClass::Masked(_)) && !matches!(class, QueueClass::Masked(_)) {
            let all = vec![u32::MAX; model.multiprocessors().div_ceil(u32::BITS) as usize];
            state.hardware.set_cu_mask(&model.compute_unit_mask(&all))?;
            // The class stays true if the next call fails.
            state.class = QueueClass::Plain(Priority::Normal);
        }
        state.hardware.set_priority(class.kfd_priority())?;
        if let QueueClass::Masked(mask) = class {
            state.hardware.set_cu_mask(&model.compute_unit_mask(mask))?;
        }
        state.class = class.clone();
        Ok(())
    }

    /// Makes the channels that have work in a sealed queue wait for that work, and then ask for a queue anew.
    pub fn close(&mut self) {
        self.state.is_closed = true;
    }

    pub fn reopen(&mut self) {
        self.state.is_closed = false;
    }

    pub fn is_closed(&self) -> bool {
        self.state.is_closed
    }

    /// The address of the queue's descriptor, which kernels may ask for.
    #[inline]
    pub fn descriptor_address(&self) -> u64 {
        shared::address_of(self.state.descriptor())
    }

    /// Whether all its work is known to be done. That takes a signal on the last packet.
    pub fn is_idle(&self) -> bool {
        self.state.is_idle()
    }

    /// The number of packets that have been written.
    pub fn write_index(&self) -> u64 {
        self.state.write_index
    }

    /// The number of packets that the GPU has started.
    pub fn read_index(&self) -> u64 {
        self.state.descriptor().read_dispatch_id.load(Relaxed)
    }

    /// The number of packets that it has not.
    pub fn backlog(&self) -> u64 {
        self.write_index().saturating_sub(self.read_index())
    }

    /// The descriptors of the kernels that may be running. The read index passes a packet at some
    /// time between its start and its end, so this looks to both sides of it.
    pub(super) fn kernels_in_flight(&self) -> Vec<u64> {
        if self.is_idle() {
            return Vec::new();
        }
        let read = self.read_index();
        let kernel_in = |index: u64| Some(self.state.kernels[index as usize % PACKETS]).filter(|&at| at != 0);
        let started = (read.saturating_sub(2)..read).rev().find_map(kernel_in);
        let next = (read..read + self.backlog().min(1)).find_map(kernel_in);
        started.into_iter().chain(next).collect()
    }

    /// Whether a channel wrote the last packet, with no seal since.
    #[inline(always)]
    pub fn is_used_by(&self, channel: u64) -> bool {
        self.state.user == channel
    }

    /// Notes that a channel writes the next packets, and returns the run that they will be in.
    pub fn assign_to(&mut self, channel: u64) -> Run {
        let state = &mut *self.state;
        state.user = channel;
        Run { queue_id: state.id, seals_before: state.seals_done + state.open_seals.len() as u64 }
    }

    /// Whether some packets of a run may not have finished.
    pub fn may_be_running(&mut self, run: Run) -> bool {
        let state = &mut *self.state;
        state.forget_complete_seals();
        run.queue_id == state.id && run.seals_before >= state.seals_done && !state.is_idle()
    }

    /// The seal after a run that [may be running](Self::may_be_running), if it has one.
    pub fn seal_after(&self, run: Run) -> Option<Signal> {
        let position = run.seals_before.checked_sub(self.state.seals_done)?;
        self.state.open_seals.get(position as usize).cloned()
    }

    /// Ends the current run, and returns a signal that follows all packets so far. There is always room.
    pub fn seal(&mut self) -> Result<Signal> {
        let state = &mut *self.state;
        state.forget_complete_seals();
        let kept = state.segments.iter().filter_map(|segment| segment.signals.last());
        let is_last =
            |signal: &&Signal| state.last_signal.is_some_and(|last| std::ptr::eq(last, signal.memory()));
        let seal = match kept.clone().find(is_last) {
            Some(signal) => signal.clone(),
            None => {
                let signal = self.new_signal()?;
                self.write_barrier(None, Scope::None, Some(&signal));
                self.ring_doorbell();
                signal
            }
        };
        let state = &mut *self.state;
        if std::mem::replace(&mut state.user, NO_USER) != NO_USER {
            state.open_seals.push_back(seal.clone());
        }
        Ok(seal)
    }

    /// Makes room for one packet and returns the address of `bytes` bytes that stay untouched until
    /// it is done.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: u64) -> Result<u64> {
        self.reserve_with_room(bytes, 0)
    }

    /// Like [`reserve`](Self::reserve), leaving `room` more bytes for that packet's next reservation.
    #[inline(always)]
    pub fn reserve_with_room(&mut self, bytes: u64, room: u64) -> Result<u64> {
        let bytes = (bytes + ARGUMENT_ALIGNMENT - 1) & !(ARGUMENT_ALIGNMENT - 1);
        if self.state.packets_used >= SEGMENT_PACKETS || self.state.bytes_used + bytes + room > SEGMENT_BYTES
        {
            assert!(bytes + room <= SEGMENT_BYTES);
            self.next_segment()?;
        }
        let state = &mut *self.state;
        let address = state.arguments.address() + state.current as u64 * SEGMENT_BYTES + state.bytes_used;
        state.bytes_used += bytes;
        Ok(address)
    }

    #[cold]
    fn next_segment(&mut self) -> Result<()> {
        if let Some(need) = self.state.wanted_scratch {
            self.require_drained()?;
            self.state.wanted_scratch = None;
            if self.replace_scratch(need).is_err() {
                // The old scratch is gone too, so every channel must ask again for what it needs.
                return Err(Busy::error(BusyCause::ScratchGrowth, vec![self.seal()?]));
            }
        }
        let next = (self.state.current + 1) % SEGMENTS;
        if let Some(end) = self.state.segments[next].end.as_ref().filter(|end| !end.is_complete()) {
            return Err(Busy::error(BusyCause::QueueFull, vec![end.clone()]));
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

    /// Makes sure that the queue's scratch suits a dispatch.
    #[inline(always)]
    pub fn require_scratch(&mut self, need: ScratchNeed) -> Result<()> {
        if self.state.scratch.suits(need) { Ok(()) } else { self.grow_scratch(need) }
    }

    #[cold]
    fn grow_scratch(&mut self, own_need: ScratchNeed) -> Result<()> {
        let need = self.state.wanted_scratch.take().map_or(own_need, |wanted| wanted.union(own_need));
        if let Err(busy) = self.require_drained() {
            // A full segment sends every write to `next_segment`, so others cannot keep the queue busy.
            self.state.packets_used = self.state.packets_used.max(SEGMENT_PACKETS);
            self.state.wanted_scratch = Some(need);
            return Err(busy);
        }
        match self.replace_scratch(need) {
            // The old scratch is forgotten now, and this launch alone may fit.
            Err(Error::Kernel(error)) if error.is_exhaustion() => self.replace_scratch(own_need),
            outcome => outcome,
        }
    }

    /// The firmware may be reading the scratch fields until the queue is idle.
    fn require_drained(&mut self) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        Err(Busy::error(BusyCause::ScratchGrowth, vec![self.seal()?]))
    }

    fn replace_scratch(&mut self, need: ScratchNeed) -> Result<()> {
        let gpu = self.queue.gpu;
        let RingState { scratch, hardware, class, .. } = &mut *self.state;
        let residency =
            if *class == QueueClass::Cooperative { Residency::AllAtOnce } else { Residency::InTurns };
        scratch.resize(gpu, hardware, need, residency)?;
        gpu.reclaimer.start(gpu);
        Ok(())
    }

    /// The size of its scratch memory.
    pub fn scratch_bytes(&self) -> u64 {
        self.state.scratch.bytes()
    }

    /// Frees the scratch memory if the queue is idle.
    pub fn release_scratch(&mut self) {
        if self.is_idle() {
            let RingState { scratch, hardware, .. } = &mut *self.state;
            scratch.release(shared::view(&hardware.spec().control, 0));
        }
    }

    /// Waits for earlier packets and for `dependency`, fences at `scope`, and completes `completion`.
    #[inline(always)]
    pub fn barrier(
        &mut self,
        dependency: Option<&Signal>,
        scope: Scope,
        completion: Option<&Signal>,
    ) -> Result<()> {
        self.reserve(0)?;
        self.write_barrier(dependency, scope, completion);
        Ok(())
    }

    /// Completes a signal after a packet that has just been written. Like a seal, it always has room.
    pub fn signal_last_packet(&mut self, scope: Scope, completion: &Signal) {
        assert!(self.state.last_signal.is_none());
        self.write_barrier(None, scope, Some(completion));
    }

    #[inline(always)]
    fn write_barrier(&mut self, dependency: Option<&Signal>, scope: Scope, completion: Option<&Signal>) {
        let state = &mut *self.state;
        let kept = &mut state.segments[state.current % SEGMENTS].signals;
        if let Some(signal) = dependency {
            kept.push(signal.clone());
        }
        if let Some(signal) = completion {
            kept.push(signal.clone());
            signal.place(Position { queue_id: state.id, index: state.write_index }, Some(self.queue));
        }
        let packet = packet::barrier(
            dependency.map_or(0, Signal::address),
            scope,
            completion.map_or(0, Signal::address),
        );
        self.write(packet, 0);
        self.state.last_signal = completion.map(Signal::memory);
    }

    /// Publishes a packet for which [`reserve`](Self::reserve) made room. The header goes last, with
    /// release order, because the GPU may be looking at the slot already. The write pointer follows,
    /// since a rescheduled queue reloads it.
    #[inline(always)]
    pub fn write(&mut self, packet: Packet, kernel: u64) {
        let state = &mut *self.state;
        let index = state.write_index as usize % PACKETS;
        state.last_signal = None;
        state.kernels[index] = kernel;
        state.write_index += 1;
        state.packets_used += 1;
        let slots = state.slots();
        for word in 1..8 {
            slots[index][word].store(packet[word], Relaxed);
        }
        slots[index][0].store(packet[0], Release);
        shared::prepare_to_write(&slots[(index + PREFETCH_SLOTS) % PACKETS]);
        if !state.batching {
            self.ring_doorbell();
        }
    }

    #[inline(always)]
    fn ring_doorbell(&self) {
        let written = self.state.write_index;
        self.state.descriptor().write_dispatch_id.store(written, Release);
        self.state.hardware.doorbell().store(written - 1, Release);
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
