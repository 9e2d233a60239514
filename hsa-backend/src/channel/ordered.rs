//! A sequence of GPU work that runs in order, on whichever hardware queues are free.
//!
//! # Who may call
//!
//! The channel's owner, through `&mut`. Each call locks a ring for as long as it writes to it. A
//! stream's channel never waits: any call that submits something may answer [`Busy`](crate::Busy).
//! An internal channel, which carries the runtime's own work, waits instead.
//!
//! # Order
//!
//! On one queue, the barrier bit of each packet keeps the order. A channel stays on its queue while
//! work of its own may be running there. When its work goes on elsewhere, as on a copy engine, the
//! next packet waits for the signal of the one before.
//!
//! # Fences
//!
//! A dispatch acquires and releases at agent scope, and a signal releases at system scope. A
//! dispatch acquires at system scope too if the CPU, a copy engine or a peer may have written since
//! the last one. That is so after a signal or a wait in this channel, and in each new [`Epoch`].

mod batches;
mod cooperative;
mod copies;
mod gates;
mod rhythm;

pub use batches::AfterBatch;
pub use copies::{INLINE_LIMIT, Route};
pub use gates::DoomedQueue;

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use self::rhythm::Rhythm;
use crate::abi::packet::{self, Fences, Scope};
use crate::busy::BusyCause;
use crate::error::{Error, Result};
use crate::launch::{Dispatch, LaunchAddresses};
use crate::queue::{
    Engines, LockedRing, PacketSpan, Priority, QueueClass, Requester, Ring, SharedRing, Taken,
};
use crate::signal::epoch::{Epoch, LastAcquire, dispatch_can_signal, signal_fences};
use crate::signal::{Gate, Signal};
use crate::wait::Waiter;

/// How the work that has been submitted ends.
enum Tail {
    /// Nothing has been submitted.
    Empty,
    /// With packets on the channel's queue that have no signal after them.
    Unmarked,
    /// With a signal on the channel's queue.
    Marked(Signal),
    /// With a signal on another queue, which the next packet must wait for.
    Elsewhere(Signal),
    /// With two of those. A copy engine can wait for both, and then no compute queue takes part.
    Joined([Signal; 2]),
}

impl Tail {
    /// The signals on other queues that the next packet must wait for.
    #[inline(always)]
    fn awaited(&self) -> &[Signal] {
        match self {
            Self::Empty | Self::Unmarked | Self::Marked(_) => &[],
            Self::Elsewhere(signal) => std::slice::from_ref(signal),
            Self::Joined(signals) => signals,
        }
    }
}

/// In-order work for one GPU.
pub struct Channel {
    engines: &'static Engines,
    id: u64,
    class: QueueClass,
    /// How an internal channel waits. A stream's has none.
    waiter: Option<&'static Waiter>,
    /// The queue that it last wrote to, which another channel may have taken since.
    queue: Option<&'static SharedRing>,
    /// Where its latest packets on that queue are.
    span: PacketSpan,
    /// How often it has been told to wait for an idle queue since it last got one.
    queue_waits: u32,
    /// How many launches a call had written when it was refused as busy. Its repetition skips
    /// them.
    launches_written: usize,
    tail: Tail,
    rhythm: Rhythm,
    last_acquire: LastAcquire,
    addresses: LaunchAddresses,
    /// Its latest gate, unless that is known to be passed.
    gate: Option<Gate>,
    /// The end of the queue that it has left at a doomed gate, unless that is known to be complete.
    end_of_doomed_queue: Option<Signal>,
}

impl Channel {
    /// A stream's channel, which has no queue yet.
    pub(crate) fn new(engines: &'static Engines, class: QueueClass) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self {
            engines,
            id: LAST_ID.fetch_add(1, Relaxed) + 1,
            class,
            waiter: None,
            queue: None,
            span: PacketSpan::default(),
            queue_waits: 0,
            launches_written: 0,
            tail: Tail::Empty,
            rhythm: Rhythm::default(),
            last_acquire: LastAcquire::new(engines.model.generation.min_acquire),
            addresses: LaunchAddresses::default(),
            gate: None,
            end_of_doomed_queue: None,
        }
    }

    /// A channel for the runtime's own work. It avoids sharing a queue with a stream.
    pub(crate) fn internal(engines: &'static Engines, waiter: &'static Waiter) -> Self {
        Self {
            waiter: Some(waiter),
            ..Self::new(engines, QueueClass::Plain(Priority::Normal))
        }
    }

    /// A number that no other channel has. It is never 0.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// Whether everything is known to be done.
    pub fn is_idle(&self) -> bool {
        match &self.tail {
            Tail::Empty => true,
            Tail::Unmarked => false,
            Tail::Marked(signal) | Tail::Elsewhere(signal) => signal.is_complete(),
            Tail::Joined(signals) => signals.iter().all(Signal::is_complete),
        }
    }

    /// Forgets a call that was refused as busy and will not be repeated.
    pub fn abandon_call(&mut self) {
        self.launches_written = 0;
    }

    // ---- Kernels ----

    /// Launches a kernel. Even an internal channel may refuse this as busy.
    ///
    /// # Safety
    ///
    /// The kernel can write to any memory that its GPU maps, the host's included. It must touch
    /// only what the caller may, and that memory and its code must stay until it is done.
    #[inline(always)]
    pub unsafe fn dispatch(&mut self, dispatch: &Dispatch<'_>) -> Result<()> {
        let mut ring = self.ring()?;
        // SAFETY: the caller's promise.
        unsafe { self.dispatch_on(&mut ring, dispatch) }
    }

    /// Like [`dispatch`](Self::dispatch), but it is not inlined, and an internal channel waits for
    /// room.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    #[inline(never)]
    pub unsafe fn dispatch_out_of_line(&mut self, dispatch: &Dispatch<'_>) -> Result<()> {
        // SAFETY: the caller's promise.
        self.retry_if_internal(|channel| unsafe { channel.dispatch(dispatch) })
    }

    /// Names the buffer for the next launch, if its kernel has a print buffer.
    pub fn print_into(&mut self, address: u64) {
        self.addresses.print_buffer = address;
    }

    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    #[inline(always)]
    unsafe fn dispatch_on(&mut self, ring: &mut Ring, dispatch: &Dispatch<'_>) -> Result<()> {
        let now = Epoch::now();
        let acquire = self.last_acquire.scope_in(now);
        if self.rhythm.expects_mark() && dispatch_can_signal() && dispatch.shape.is_in_order() {
            // SAFETY: the caller's promise.
            return unsafe { self.dispatch_and_mark(ring, *dispatch, acquire) };
        }
        // SAFETY: the caller's promise.
        unsafe { ring.dispatch(dispatch, acquire, &self.addresses) }?;
        self.rhythm.note_launch();
        self.last_acquire.record(now);
        // The check keeps the code that drops a signal off the usual path.
        if !matches!(self.tail, Tail::Unmarked) {
            self.tail = Tail::Unmarked;
        }
        Ok(())
    }

    /// Launches a kernel that is its own mark. The dispatch comes by value, so that the usual path
    /// can keep it in registers.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    #[inline(never)]
    unsafe fn dispatch_and_mark(
        &mut self,
        ring: &mut Ring,
        dispatch: Dispatch<'_>,
        acquire: Scope,
    ) -> Result<()> {
        let signal = ring.new_signal()?;
        // SAFETY: the caller's promise.
        unsafe { ring.dispatch_and_signal(&dispatch, acquire, &self.addresses, &signal) }?;
        self.rhythm.note_launch();
        self.tail = Tail::Marked(signal);
        self.acquire_from_system();
        Ok(())
    }

    /// Makes later dispatches see code that earlier work wrote. No fence covers the instruction
    /// cache.
    pub(crate) fn invalidate_code(&mut self) -> Result<()> {
        let packet = self.engines.programs()?.invalidate_code;
        // Instructions are fetched from memory, so the writes must get there first.
        self.mark()?;
        self.retry_if_internal(|channel| channel.ring()?.submit_plain(packet))?;
        self.tail = Tail::Unmarked;
        Ok(())
    }

    // ---- Signals ----

    /// Makes later work wait for a signal, which must have been submitted already.
    pub fn wait_for(&mut self, signal: &Signal) -> Result<()> {
        self.acquire_from_system();
        if signal.is_complete() {
            return Ok(());
        }
        self.require_no_gate()?;
        if self.is_idle() {
            // The wait takes a packet, and a queue, only if more work follows.
            self.continue_after(signal.clone());
            return Ok(());
        }
        if let Tail::Elsewhere(earlier) = &self.tail {
            self.tail = Tail::Joined([earlier.clone(), signal.clone()]);
            return Ok(());
        }
        self.retry_if_internal(|channel| channel.ring()?.wait_for(signal))?;
        self.tail = Tail::Unmarked;
        Ok(())
    }

    /// Makes the next dispatch see what the host or another process has written by now.
    pub fn acquire_from_system(&mut self) {
        self.last_acquire.forget();
    }

    fn continue_after(&mut self, signal: Signal) {
        self.tail = Tail::Elsewhere(signal);
        self.acquire_from_system();
    }

    /// A signal for everything so far, or `None` if nothing was ever submitted.
    #[inline]
    pub fn mark(&mut self) -> Result<Option<Signal>> {
        let rhythm = self.rhythm.after_mark();
        let signal = match &self.tail {
            Tail::Empty => return Ok(None),
            Tail::Unmarked | Tail::Joined(_) => self.retry_if_internal(Self::mark_anew)?,
            Tail::Marked(signal) | Tail::Elsewhere(signal) => signal.clone(),
        };
        self.rhythm = rhythm;
        Ok(Some(signal))
    }

    /// Like [`mark`](Self::mark), for a signal on which a thread is certain to sleep. Its interrupt
    /// is asked for now, wherever that cannot come too late.
    pub fn mark_for_sleeper(&mut self) -> Result<Option<Signal>> {
        if matches!(self.tail, Tail::Unmarked | Tail::Joined(_)) {
            let mut ring = self.ring()?;
            let signal = ring.new_signal()?;
            signal.interrupt_from_start();
            self.mark_on(&mut ring, &signal)?;
            return Ok(Some(signal));
        }
        let signal = self.mark()?;
        if let Some(signal) = &signal
            && signal.is_of_copy_queue()
            && !signal.is_complete()
        {
            signal.request_interrupt();
        }
        Ok(signal)
    }

    /// A signal for everything so far, or `None` if that is known to be done.
    fn mark_unless_done(&mut self) -> Result<Option<Signal>> {
        Ok(self.mark()?.filter(|signal| !signal.is_complete()))
    }

    /// A signal for everything so far, with a packet and so a timestamp of its own.
    #[inline(always)]
    pub fn mark_anew(&mut self) -> Result<Signal> {
        let mut ring = self.ring()?;
        let signal = ring.new_signal()?;
        self.mark_on(&mut ring, &signal)?;
        Ok(signal)
    }

    /// Like [`mark_anew`](Self::mark_anew), with a signal that the caller made earlier.
    pub fn mark_with(&mut self, signal: &Signal) -> Result<()> {
        let mut ring = self.ring()?;
        self.mark_on(&mut ring, signal)
    }

    #[inline(always)]
    fn mark_on(&mut self, ring: &mut Ring, signal: &Signal) -> Result<()> {
        // With no work since the last signal, there is nothing to write back.
        let fences = if matches!(self.tail, Tail::Unmarked) {
            signal_fences()
        } else {
            Fences::NONE
        };
        ring.signal(fences, signal)?;
        // Only `mark` can use a launch's own signal, and it puts the rhythm back.
        self.rhythm = Rhythm::default();
        self.tail = Tail::Marked(signal.clone());
        self.acquire_from_system();
        Ok(())
    }

    /// Has firmware subtract 1 from a signal of the application's, once everything so far is done
    /// and visible to the whole system.
    ///
    /// # Safety
    ///
    /// `signal` must be the address of an `amd_signal_t` that this GPU maps, and stay so until then.
    pub unsafe fn complete_foreign(&mut self, signal: u64) -> Result<()> {
        // The application's own queues follow no epoch, so this acquires as AMD's barriers do.
        let packet = packet::barrier(0, Fences::SYSTEM, signal);
        self.ring()?.submit_plain(packet)?;
        self.tail = Tail::Unmarked;
        Ok(())
    }

    /// Waits for everything so far. `what` names the purpose, should the wait stall.
    ///
    /// # Panics
    ///
    /// If this is a stream's channel, which must never wait.
    pub fn finish(&mut self, what: &str) -> Result<()> {
        let waiter = self.waiter.expect("only an internal channel waits");
        match self.mark()? {
            Some(signal) => waiter.wait_for(&signal, what),
            None => Ok(()),
        }
    }

    // ---- Finding a queue ----

    /// Runs `submit`. An internal channel waits and repeats it for as long as it is refused as
    /// busy.
    #[inline(always)]
    fn retry_if_internal<T>(
        &mut self,
        mut submit: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<T> {
        loop {
            match submit(self) {
                Err(Error::Busy(busy)) if let Some(waiter) = self.waiter => {
                    let stall = || busy.stall("the runtime's own work");
                    let signals = || busy.until.clone();
                    waiter.wait(waiter.mode(), || busy.is_over(), &signals, &stall)?;
                }
                outcome => return outcome,
            }
        }
    }

    /// Locks a ring on which the next packet runs after everything so far.
    #[inline(always)]
    fn ring(&mut self) -> Result<LockedRing> {
        if let Some(queue) = self.queue
            && self.tail.awaited().is_empty()
            && let Some(mut ring) = queue.lock()
            && ring.is_used_by(self.id)
        {
            if matches!(&self.tail, Tail::Marked(end) if end.was_seen_complete()) {
                ring.rewind_if_idle();
            }
            return Ok(ring);
        }
        self.choose_ring()
    }

    #[inline(never)]
    fn choose_ring(&mut self) -> Result<LockedRing> {
        self.require_no_doomed_queue()?;
        let mut ring = match self.ring_to_stay_on()? {
            Some(ring) => ring,
            None => {
                let requester = match self.waiter {
                    Some(_) => Requester::Runtime,
                    None => Requester::Stream {
                        waits: self.queue_waits,
                    },
                };
                self.queue_waits = self.queue_waits.saturating_add(1);
                let Taken { shared, ring } = self.engines.compute.take(&self.class, requester)?;
                self.queue = Some(shared);
                ring
            }
        };
        self.queue_waits = 0;
        self.span = ring.assign_to(self.id);
        let mut has_waited = false;
        for signal in self.tail.awaited().iter().filter(|one| !one.is_complete()) {
            ring.wait_for(signal)?;
            has_waited = true;
        }
        if has_waited {
            self.tail = Tail::Unmarked;
        }
        Ok(ring)
    }

    /// The channel's last ring, unless its work there is done and staying would put it behind
    /// another's.
    fn ring_to_stay_on(&self) -> Result<Option<LockedRing>> {
        let Some(mut ring) = self.queue.and_then(SharedRing::lock) else {
            return Ok(None);
        };
        if ring.is_used_by(self.id) {
            return Ok(Some(ring));
        }
        if ring.is_idle() {
            // The checkpoint tells the queue's last channel that its work is done.
            let suits =
                ring.class() == &self.class && !ring.is_closed() && ring.checkpoint().is_ok();
            return Ok(suits.then_some(ring));
        }
        let may_be_unfinished = self.tail.awaited().is_empty() && !self.is_idle();
        if !may_be_unfinished || !ring.may_be_running(self.span) {
            return Ok(None);
        }
        // Its own packets may still be running here, so it cannot simply move. A closed queue must
        // drain, and a stream may have put an endless kernel behind an internal channel's
        // packets. In those cases it waits for its own packets, and moves then.
        if (self.waiter.is_some() || ring.is_closed())
            && let Some(checkpoint) = ring.checkpoint_after(self.span)
        {
            return Err(Error::busy(BusyCause::NoIdleQueue, vec![checkpoint]));
        }
        Ok(Some(ring))
    }
}

#[cfg(test)]
mod tests;
