//! A sequence of GPU work that runs in order, on whichever hardware queues are free.
//!
//! Dispatches fence at agent scope, and a signal at system scope. A dispatch also acquires from the
//! system if the CPU, a copy engine or a peer may have written since the last one: after a signal or
//! a wait in this channel, and in each new [`Epoch`].
//!
//! Any call that submits something may answer [`Busy`](crate::Busy), except on an urgent channel.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::aql::packet::Scope;
use crate::aql::{AqlQueue, Ring, Run};
use crate::epoch::{Epoch, EpochMask};
use crate::queue_pool::Request;
use crate::{
    Batch, Busy, BusyCause, Dispatch, Error, Extent, Gpu, GridSync, Priority, QueueClass, Region, Result,
    Shape, Signal,
};

/// Below this a copy engine's start-up and its two signals cost more than a kernel does.
const SDMA_THRESHOLD: u64 = 64 << 10;
/// The most bytes that [`Channel::copy_inline`] takes.
pub const INLINE_LIMIT: u64 = 32 << 10;

/// What a copy crosses, which decides the engine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Route {
    /// Both ends are this GPU's memory, where kernels are several times faster than a copy engine.
    Local,
    /// An end is the host's or a peer's. A copy engine fills the link and leaves the shaders free.
    Link,
    /// The same, from memory that no GPU caches, so that a kernel needs no wider fence.
    FromUncached,
    /// The same, from this GPU's memory to memory that no GPU caches.
    ToUncached,
}

/// What follows the kernels of a batch, under the same doorbell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AfterBatch {
    /// No packet.
    Nothing,
    /// A signal, as from [`Channel::mark`].
    Mark,
}

/// The end of what has been submitted.
enum Tail {
    /// Nothing has been.
    Empty,
    /// Packets on the channel's queue with no signal after them.
    Open,
    /// A signal on the channel's queue.
    Marked(Signal),
    /// A signal from elsewhere, which the next packet must wait for.
    Foreign(Signal),
}

/// In-order work for one GPU.
pub struct Channel {
    gpu: &'static Gpu,
    id: u64,
    class: QueueClass,
    urgent: bool,
    queue: Option<&'static AqlQueue>,
    /// Where its latest packets on that queue are.
    run: Run,
    /// How often it has been told to wait for an idle queue since it last got one.
    queue_waits: u32,
    /// The launches that a call of several had written when it was refused as busy.
    resume_at: usize,
    tail: Tail,
    acquired_in: Epoch,
    epoch_mask: EpochMask,
    print_buffer: u64,
}

impl Channel {
    /// A channel that has no queue yet.
    pub(crate) fn new(gpu: &'static Gpu, class: QueueClass) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        Self {
            gpu,
            id,
            class,
            urgent: false,
            queue: None,
            run: Run::default(),
            queue_waits: 0,
            resume_at: 0,
            tail: Tail::Empty,
            acquired_in: Epoch::NEVER,
            epoch_mask: EpochMask::new(gpu.model().generation.least_acquire),
            print_buffer: 0,
        }
    }

    /// A channel for work that a thread waits for at once. It avoids sharing a queue, and waits
    /// where another channel would answer that it is busy.
    pub(crate) fn urgent(gpu: &'static Gpu) -> Self {
        let mut channel = Self::new(gpu, QueueClass::Plain(Priority::Normal));
        channel.urgent = true;
        channel
    }

    /// A number that no other channel has.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether everything is known to be done.
    #[inline]
    pub fn is_idle(&self) -> bool {
        match &self.tail {
            Tail::Empty => true,
            Tail::Open => false,
            Tail::Marked(signal) | Tail::Foreign(signal) => signal.is_complete(),
        }
    }

    /// Forgets a call that was refused as busy and will not be repeated.
    pub fn abandon_call(&mut self) {
        self.resume_at = 0;
    }

    /// Runs `submit`. An urgent channel repeats it until it is no longer refused as busy.
    #[inline(always)]
    fn submit<T>(&mut self, mut submit: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        loop {
            match submit(self) {
                Err(Error::Busy(busy)) if self.urgent => busy.wait(self.gpu.system())?,
                outcome => return outcome,
            }
        }
    }

    /// Locks a queue on which a packet runs after the tail.
    #[inline(always)]
    fn ring(&mut self) -> Result<Ring> {
        if let Some(queue) = self.queue
            && !matches!(self.tail, Tail::Foreign(_))
            && let Some(ring) = queue.lock()
            && ring.is_used_by(self.id)
        {
            return Ok(ring);
        }
        self.choose_ring()
    }

    #[inline(never)]
    fn choose_ring(&mut self) -> Result<Ring> {
        let mut ring = match self.ring_to_stay_on()? {
            Some(ring) => ring,
            None => {
                let request = Request { class: &self.class, is_urgent: self.urgent, waits: self.queue_waits };
                self.queue_waits = self.queue_waits.saturating_add(1);
                self.gpu.queues.take(self.gpu, request)?
            }
        };
        self.queue_waits = 0;
        self.queue = Some(ring.queue);
        self.run = ring.assign_to(self.id);
        if let Tail::Foreign(signal) = &self.tail
            && !signal.is_complete()
        {
            ring.barrier(Some(signal), Scope::None, None)?;
            self.tail = Tail::Open;
        }
        Ok(ring)
    }

    /// The channel's last queue, unless its work there is done and staying would put it behind another's.
    fn ring_to_stay_on(&self) -> Result<Option<Ring>> {
        let Some(mut ring) = self.queue.and_then(AqlQueue::lock) else { return Ok(None) };
        if ring.is_used_by(self.id) {
            return Ok(Some(ring));
        }
        if ring.is_idle() {
            // The seal tells the queue's last user that its work is done.
            let suits = ring.class() == &self.class && !ring.is_closed() && ring.seal().is_ok();
            return Ok(suits.then_some(ring));
        }
        let may_be_unfinished = !matches!(self.tail, Tail::Foreign(_)) && !self.is_idle();
        if !may_be_unfinished || !ring.may_be_running(self.run) {
            return Ok(None);
        }
        // A stream may have put an endless kernel behind an urgent channel's packets.
        if (self.urgent || ring.is_closed())
            && let Some(seal) = ring.seal_after(self.run)
        {
            return Err(Busy::error(BusyCause::NoIdleQueue, vec![seal]));
        }
        Ok(Some(ring))
    }

    /// Launches a kernel. Unlike [`dispatch`](Self::dispatch) it is not inlined, and suits an urgent channel.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    #[inline(never)]
    pub unsafe fn dispatch_out_of_line(&mut self, dispatch: &Dispatch<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.submit(|channel| unsafe { channel.dispatch(dispatch) })
    }

    /// Names the buffer for the next launch, if its kernel has a print buffer.
    pub fn print_into(&mut self, address: u64) {
        self.print_buffer = address;
    }

    /// Launches a kernel.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    #[inline(always)]
    pub unsafe fn dispatch(&mut self, dispatch: &Dispatch<'_>) -> Result<()> {
        let mut ring = self.ring()?;
        self.dispatch_on(&mut ring, dispatch, None)
    }

    #[inline(always)]
    fn dispatch_on(
        &mut self,
        ring: &mut Ring,
        dispatch: &Dispatch<'_>,
        grid_sync: Option<u64>,
    ) -> Result<()> {
        let now = Epoch::now();
        dispatch.write(ring, self.acquired_in.scope_in(now), self.print_buffer, grid_sync)?;
        self.acquired_in = now.remembered(self.epoch_mask);
        if !matches!(self.tail, Tail::Open) {
            self.tail = Tail::Open;
        }
        Ok(())
    }

    /// Launches several kernels, and a signal after them if `then_mark`, with one doorbell.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    pub unsafe fn replay(&mut self, batch: &Batch, after: AfterBatch) -> Result<()> {
        self.ring()?.batch(|ring| {
            let now = Epoch::now();
            let written_before = self.resume_at;
            let later_acquire = self.gpu.model().generation.least_acquire;
            let outcome =
                batch.write(ring, self.acquired_in.scope_in(now), later_acquire, &mut self.resume_at);
            if self.resume_at != written_before {
                self.tail = Tail::Open;
                self.acquired_in = now.remembered(self.epoch_mask);
            }
            outcome?;
            if after == AfterBatch::Mark {
                let signal = ring.new_signal()?;
                self.mark_on(ring, &signal)?;
            }
            self.resume_at = 0;
            Ok(())
        })
    }

    /// Launches a grid whose workgroups wait for each other, on the GPU's one queue for those.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    pub unsafe fn dispatch_cooperative(
        &mut self,
        dispatch: &Dispatch<'_>,
        grid_sync: &GridSync,
    ) -> Result<()> {
        let programs = self.gpu.programs()?;
        let info_address = self.gpu.grid_sync()?;
        let before = self.mark()?.filter(|signal| !signal.is_complete());
        let mut cooperative = Self::new(self.gpu, QueueClass::Cooperative);
        cooperative.print_buffer = self.print_buffer;
        let mut ring = cooperative.ring()?;
        // First, since a packet of ours in the queue would keep its scratch from ever growing.
        ring.require_scratch(dispatch.shape.scratch)?;
        let done = ring.new_signal()?;
        // If a later packet finds the queue full, these are repeated, which does no harm.
        if let Some(before) = &before {
            ring.barrier(Some(before), Scope::None, None)?;
        }
        if let Some(arm) = &programs.arm_grid_barrier {
            let workgroups = dispatch.shape.workgroups().to_le_bytes();
            let shape = Shape::simple(arm, [1; 3], [1; 3]);
            cooperative.dispatch_on(&mut ring, &Dispatch::packed(arm, &shape, &workgroups), None)?;
        }
        let info = grid_sync.to_bytes(dispatch.shape.workgroups());
        let (to, from) = (Region::linear(info_address), Region::linear(info.as_ptr() as u64));
        // SAFETY: `info` is that long.
        unsafe { cooperative.copy_inline_on(&mut ring, to, from, Extent::linear(info.len() as u64)) }?;
        cooperative.dispatch_on(&mut ring, dispatch, Some(info_address))?;
        ring.signal_last_packet(Scope::System, &done);
        self.continue_after(done);
        Ok(())
    }

    /// Copies a box between places that this GPU maps.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    #[inline]
    pub unsafe fn copy(&mut self, to: Region, from: Region, extent: Extent, route: Route) -> Result<()> {
        let extent = extent.flattened(&[to, from]);
        let suits_sdma = route != Route::Local && extent.width >= SDMA_THRESHOLD && extent.is_linear();
        if suits_sdma && self.resume_at == 0 && self.copy_by_sdma(to.address, from.address, extent.width)? {
            return Ok(());
        }
        if route == Route::Link {
            // The far end may be cached here from an earlier use.
            self.acquire_from_system();
        }
        let programs = self.gpu.programs()?;
        self.dispatch_tiles(|launch| programs.copy(to, from, extent, launch))
    }

    /// Makes the launches of a copy or fill, without those that an earlier try of the same call made.
    #[inline(always)]
    fn dispatch_tiles(
        &mut self,
        tiles: impl FnOnce(&mut dyn FnMut(&Dispatch<'_>) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let first = std::mem::take(&mut self.resume_at);
        let mut next = 0;
        let outcome = tiles(&mut |dispatch| {
            if next >= first {
                // SAFETY: the promise to `copy` or `fill`.
                unsafe { self.dispatch_out_of_line(dispatch) }?;
            }
            next += 1;
            Ok(())
        });
        if let Err(Error::Busy(_)) = outcome {
            self.resume_at = next;
        }
        outcome
    }

    fn copy_by_sdma(&mut self, to: u64, from: u64, bytes: u64) -> Result<bool> {
        let Some(mut engine) = self.gpu.sdma.take(self.gpu, self.id, bytes) else { return Ok(false) };
        // An urgent channel may wait here, but nobody waits for the engine's lock meanwhile.
        let before = self.mark()?.filter(|signal| !signal.is_complete());
        let done = Signal::new(self.gpu.system())?;
        done.place(engine.next_position(), self.queue);
        engine.copy(to, from, bytes, before, &done);
        self.continue_after(done);
        Ok(true)
    }

    /// Copies at most [`INLINE_LIMIT`] bytes of any host memory, which is read before this returns.
    ///
    /// # Safety
    /// The CPU must be able to read the whole box at `from`.
    pub unsafe fn copy_inline(&mut self, to: Region, from: Region, extent: Extent) -> Result<()> {
        assert!(extent.bytes() <= INLINE_LIMIT);
        self.submit(|channel| {
            let mut ring = channel.ring()?;
            // SAFETY: the caller's promise.
            unsafe { channel.copy_inline_on(&mut ring, to, from, extent) }
        })
    }

    /// # Safety
    /// As for [`copy_inline`](Self::copy_inline).
    #[inline(always)]
    unsafe fn copy_inline_on(
        &mut self,
        ring: &mut Ring,
        to: Region,
        from: Region,
        extent: Extent,
    ) -> Result<()> {
        // They were installed before the queue was made, so this does not wait.
        let programs = self.gpu.programs()?;
        // The bytes and their packet must share a segment, so first make room for both.
        let address = ring.reserve_with_room(extent.bytes(), crate::programs::ARGUMENT_ROOM)?;
        let staged = Region::packed(address, extent);
        // SAFETY: the ring has reserved these bytes; the caller vouches for the source.
        unsafe { staged.copy_on_cpu(from, extent) };
        programs.copy(to, staged, extent.flattened(&[to, staged]), |dispatch| {
            self.dispatch_on(ring, dispatch, None)
        })
    }

    /// Fills a box with an eight-byte pattern, which restarts in each row.
    ///
    /// # Safety
    /// The memory that the work touches must be the caller's until the work is done.
    pub unsafe fn fill(&mut self, to: Region, extent: Extent, pattern: u64) -> Result<()> {
        let programs = self.gpu.programs()?;
        self.dispatch_tiles(|launch| programs.fill(to, extent.flattened(&[to]), pattern, launch))
    }

    /// Makes later dispatches see code that earlier work wrote. No fence covers the instruction cache.
    pub(crate) fn invalidate_code(&mut self) -> Result<()> {
        let packet = self.gpu.programs()?.invalidate_code_packet();
        // Instructions are fetched from memory, so the writes must get there first.
        self.mark()?;
        self.submit(|channel| {
            let mut ring = channel.ring()?;
            ring.reserve(0)?;
            ring.write(packet, 0);
            channel.tail = Tail::Open;
            Ok(())
        })
    }

    /// Makes later work wait for a signal, which must have been submitted already.
    pub fn wait_for(&mut self, signal: &Signal) -> Result<()> {
        self.acquire_from_system();
        if signal.is_complete() {
            return Ok(());
        }
        if self.is_idle() {
            self.continue_after(signal.clone());
            return Ok(());
        }
        self.submit(|channel| channel.ring()?.barrier(Some(signal), Scope::None, None))?;
        self.tail = Tail::Open;
        Ok(())
    }

    /// Makes the next dispatch see what the host or another process has written by now.
    #[inline]
    pub fn acquire_from_system(&mut self) {
        self.acquired_in = Epoch::NEVER;
    }

    fn continue_after(&mut self, signal: Signal) {
        self.tail = Tail::Foreign(signal);
        self.acquire_from_system();
    }

    /// A signal for everything so far, or `None` if nothing was ever submitted.
    #[inline]
    pub fn mark(&mut self) -> Result<Option<Signal>> {
        match &self.tail {
            Tail::Empty => Ok(None),
            Tail::Open => self.submit(Self::mark_anew).map(Some),
            Tail::Marked(signal) | Tail::Foreign(signal) => Ok(Some(signal.clone())),
        }
    }

    /// A signal for everything so far, with a timestamp of its own.
    #[inline(always)]
    pub fn mark_anew(&mut self) -> Result<Signal> {
        let mut ring = self.ring()?;
        let signal = ring.new_signal()?;
        self.mark_on(&mut ring, &signal)?;
        Ok(signal)
    }

    /// Submits a signal that was handed out before its turn.
    pub fn mark_with(&mut self, signal: &Signal) -> Result<()> {
        let mut ring = self.ring()?;
        self.mark_on(&mut ring, signal)
    }

    #[inline(always)]
    fn mark_on(&mut self, ring: &mut Ring, signal: &Signal) -> Result<()> {
        // With no work since the last signal there is nothing to write back.
        let scope = if matches!(self.tail, Tail::Open) { Scope::System } else { Scope::None };
        ring.barrier(None, scope, Some(signal))?;
        self.tail = Tail::Marked(signal.clone());
        self.acquire_from_system();
        Ok(())
    }

    /// Waits for everything so far. Only for an urgent channel.
    pub fn finish(&mut self, what: &str) -> Result<()> {
        self.mark()?.map_or(Ok(()), |signal| signal.wait(what))
    }
}
