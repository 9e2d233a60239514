//! A sequence of GPU work that runs in order, on whichever hardware queues are free.
//!
//! Dispatches fence at agent scope. A signal releases to the system, and the first dispatch after
//! one acquires from it, since that is when the CPU, a copy engine or a peer may have written.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use crate::aql::packet::Scope;
use crate::aql::{AqlQueue, Ring, ScratchNeed};
use crate::{Batch, Dispatch, Extent, Gpu, GridSync, Priority, QueueClass, Region, Result, Shape, Signal};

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
    /// That queue's count of handovers when this channel last chose it.
    handovers_seen: u64,
    tail: Tail,
    acquire: Scope,
    print_buffer: u64,
}

impl Channel {
    /// A channel that has no queue yet.
    pub fn new(gpu: &'static Gpu, class: QueueClass) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed) + 1;
        Self {
            gpu,
            id,
            class,
            urgent: false,
            queue: None,
            handovers_seen: 0,
            tail: Tail::Empty,
            acquire: Scope::System,
            print_buffer: 0,
        }
    }

    /// A channel for work that a thread waits for at once. It avoids sharing a queue.
    pub fn urgent(gpu: &'static Gpu) -> Self {
        let mut channel = Self::new(gpu, QueueClass::Plain(Priority::Normal));
        channel.urgent = true;
        channel
    }

    /// A number that no other channel has.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Its GPU.
    #[inline]
    pub fn gpu(&self) -> &'static Gpu {
        self.gpu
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

    /// Locks a queue on which a packet runs after the tail.
    #[inline(always)]
    fn ring(&mut self) -> Result<Ring> {
        if let Some(queue) = self.queue
            && !matches!(self.tail, Tail::Foreign(_))
            && queue.user.load(Relaxed) == self.id
        {
            let ring = queue.lock();
            if queue.user.load(Relaxed) == self.id {
                return Ok(ring);
            }
        }
        self.choose_ring()
    }

    #[inline(never)]
    fn choose_ring(&mut self) -> Result<Ring> {
        let may_be_unfinished = !matches!(self.tail, Tail::Foreign(_)) && !self.is_idle();
        // After a handover our work there is done, and staying would put us behind the new user's.
        let must_stay = |queue: &AqlQueue| {
            queue.user.load(Relaxed) == self.id
                || may_be_unfinished && queue.handovers.load(Acquire) == self.handovers_seen
        };
        let kept = self.queue.filter(|queue| must_stay(queue)).map(AqlQueue::lock);
        let mut ring = match kept.filter(|ring| must_stay(ring.queue) && ring.class() == &self.class) {
            Some(ring) => ring,
            None => self.gpu.queues.take(self.gpu, &self.class, self.urgent)?,
        };
        ring.queue.user.store(self.id, Relaxed);
        (self.queue, self.handovers_seen) = (Some(ring.queue), ring.queue.handovers.load(Relaxed));
        if let Tail::Foreign(signal) = &self.tail
            && !signal.is_complete()
        {
            ring.barrier(Some(signal), Scope::None, None)?;
            self.tail = Tail::Open;
        }
        Ok(ring)
    }

    /// [`dispatch`](Self::dispatch), for callers that are not worth a copy of it.
    #[inline(never)]
    pub fn dispatch_out_of_line(&mut self, dispatch: &Dispatch<'_>) -> Result<()> {
        self.dispatch(dispatch)
    }

    /// Names the buffer for the next launch, if its kernel has a print buffer.
    pub fn print_into(&mut self, address: u64) {
        self.print_buffer = address;
    }

    /// Launches a kernel.
    #[inline(always)]
    pub fn dispatch(&mut self, dispatch: &Dispatch<'_>) -> Result<()> {
        let mut ring = self.ring()?;
        self.dispatch_on(&mut ring, dispatch, None)
    }

    #[inline(always)]
    fn dispatch_on(
        &mut self,
        ring: &mut Ring,
        dispatch: &Dispatch<'_>,
        grid_sync: Option<&GridSync>,
    ) -> Result<()> {
        dispatch.write(ring, self.acquire, self.print_buffer, grid_sync)?;
        self.acquire = Scope::Agent;
        if !matches!(self.tail, Tail::Open) {
            self.tail = Tail::Open;
        }
        Ok(())
    }

    /// Launches several kernels, and a signal after them if `then_mark`, with one doorbell.
    pub fn replay(&mut self, batch: &Batch, then_mark: bool) -> Result<()> {
        self.ring()?.batch(|ring| {
            self.tail = Tail::Open;
            batch.write(ring, self.acquire)?;
            self.acquire = Scope::Agent;
            if then_mark { ring.new_signal().and_then(|signal| self.mark_on(ring, &signal)) } else { Ok(()) }
        })
    }

    /// Whether launching would wait for earlier work, because the queue's scratch has to grow.
    #[inline]
    pub fn would_block(&self, dispatch: &Dispatch<'_>) -> bool {
        dispatch.shape.sizes().private_size != 0 && self.would_wait_for(dispatch.shape.scratch)
    }

    /// The same for a replay.
    pub fn would_block_on(&self, batch: &Batch) -> bool {
        batch.scratch_needs().iter().any(|&need| self.would_wait_for(need))
    }

    fn would_wait_for(&self, need: ScratchNeed) -> bool {
        !self.is_idle() && !self.queue.is_some_and(|queue| queue.lock().has_scratch_for(need))
    }

    /// Launches a grid whose workgroups wait for each other, on the GPU's one queue for those.
    pub fn dispatch_cooperative(&mut self, dispatch: &Dispatch<'_>, grid_sync: &GridSync) -> Result<()> {
        let mut cooperative = Self::new(self.gpu, QueueClass::Cooperative);
        cooperative.print_buffer = self.print_buffer;
        if let Some(before) = self.mark()? {
            cooperative.wait_for(&before)?;
        }
        let mut ring = cooperative.ring()?;
        if let Some(arm) = &self.gpu.programs()?.arm_grid_barrier {
            let workgroups = dispatch.shape.workgroups().to_le_bytes();
            let shape = Shape::simple(arm, [1; 3], [1; 3]);
            cooperative.dispatch_on(&mut ring, &Dispatch::packed(arm, &shape, &workgroups), None)?;
        }
        cooperative.dispatch_on(&mut ring, dispatch, Some(grid_sync))?;
        drop(ring);
        self.continue_after(cooperative.mark_anew()?);
        Ok(())
    }

    /// Copies a box between places that this GPU maps.
    #[inline]
    pub fn copy(&mut self, to: Region, from: Region, extent: Extent, route: Route) -> Result<()> {
        let extent = extent.flattened(&[to, from]);
        let suits_sdma = route != Route::Local && extent.width >= SDMA_THRESHOLD && extent.is_linear();
        if suits_sdma && self.copy_by_sdma(to.address, from.address, extent.width)? {
            return Ok(());
        }
        if route == Route::Link {
            // The far end may be cached here from an earlier use.
            self.acquire = Scope::System;
        }
        self.gpu.programs()?.copy(to, from, extent, |dispatch| self.dispatch_out_of_line(dispatch))
    }

    fn copy_by_sdma(&mut self, to: u64, from: u64, bytes: u64) -> Result<bool> {
        let Some(mut engine) = self.gpu.sdma.take(self.gpu, self.id, bytes) else { return Ok(false) };
        let before = self.mark()?.filter(|signal| !signal.is_complete());
        let done = Signal::new(self.gpu.system())?;
        done.follow(self.queue);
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
        let programs = self.gpu.programs()?;
        let mut ring = self.ring()?;
        // The bytes and their packet must share a segment, so first make room for both.
        let staged =
            Region::packed(ring.reserve_with_room(extent.bytes(), crate::programs::ARGUMENT_ROOM)?, extent);
        // SAFETY: the ring has reserved these bytes; the caller vouches for the source.
        unsafe { staged.copy_on_cpu(from, extent) };
        programs.copy(to, staged, extent.flattened(&[to, staged]), |dispatch| {
            self.dispatch_on(&mut ring, dispatch, None)
        })
    }

    /// Fills a box with an eight-byte pattern, which restarts in each row.
    pub fn fill(&mut self, to: Region, extent: Extent, pattern: u64) -> Result<()> {
        self.gpu
            .programs()?
            .fill(to, extent.flattened(&[to]), pattern, |dispatch| self.dispatch_out_of_line(dispatch))
    }

    /// Makes later dispatches see code that earlier work wrote. No fence covers the instruction cache.
    pub(crate) fn invalidate_code(&mut self) -> Result<()> {
        let packet = self.gpu.programs()?.invalidate_code_packet();
        // Instructions are fetched from memory, so the writes must get there first.
        self.mark()?;
        let mut ring = self.ring()?;
        ring.reserve(0)?;
        ring.write(packet, 0);
        self.tail = Tail::Open;
        Ok(())
    }

    /// Makes later work wait for a signal, which must have been submitted already.
    pub fn wait_for(&mut self, signal: &Signal) -> Result<()> {
        self.acquire = Scope::System;
        if signal.is_complete() {
            return Ok(());
        }
        if self.is_idle() {
            self.continue_after(signal.clone());
        } else {
            self.ring()?.barrier(Some(signal), Scope::None, None)?;
            self.tail = Tail::Open;
        }
        Ok(())
    }

    /// Makes the next dispatch see what the host or another process has written by now.
    pub fn acquire_from_system(&mut self) {
        self.acquire = Scope::System;
    }

    fn continue_after(&mut self, signal: Signal) {
        (self.tail, self.acquire) = (Tail::Foreign(signal), Scope::System);
    }

    /// A signal for everything so far, or `None` if nothing was ever submitted.
    #[inline]
    pub fn mark(&mut self) -> Result<Option<Signal>> {
        match &self.tail {
            Tail::Empty => Ok(None),
            Tail::Open => self.mark_anew().map(Some),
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
        let release = if matches!(self.tail, Tail::Open) { Scope::System } else { Scope::None };
        ring.barrier(None, release, Some(signal))?;
        (self.tail, self.acquire) = (Tail::Marked(signal.clone()), Scope::System);
        Ok(())
    }

    /// Waits for everything so far.
    pub fn finish(&mut self, what: &str) -> Result<()> {
        self.mark()?.map_or(Ok(()), |signal| signal.wait(what))
    }
}
