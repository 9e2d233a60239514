//! A channel's part in counters that processes share: waiting for one at a [`Gate`], and advancing
//! one.
//!
//! What is behind a gate may never run. So it must all be in the gate's own queue, which no other
//! channel gets meanwhile, and which can be destroyed. The channel refuses as busy whatever would
//! tie another queue to it.

use std::sync::atomic::Ordering::Relaxed;

use super::{Channel, Tail};
use crate::abi::packet;
use crate::busy::BusyCause;
use crate::error::{Error, Result};
use crate::launch::Dispatch;
use crate::queue::{Engines, Ring, SharedRing};
use crate::signal::epoch::signal_fences;
use crate::signal::{Gate, SharedCount, Signal};
use crate::wait::Waiter;

/// A queue that will not get past a gate.
pub struct DoomedQueue {
    engines: &'static Engines,
    queue: &'static SharedRing,
    /// It follows all of the queue's packets.
    end: Signal,
}

impl Channel {
    /// Makes later work wait for a count, on the GPU. Returns `None` if that could hold up another
    /// channel.
    ///
    /// # Safety
    ///
    /// This GPU must map the counter's words until the gate is passed.
    pub unsafe fn await_count(&mut self, count: &SharedCount) -> Result<Option<Gate>> {
        let engines = self.engines;
        let programs = engines.programs()?;
        let gate = Gate(self.ring()?.new_signal()?);
        let queue = self.queue.expect("it has just had a ring");
        let is_submitted = engines.compute.gate(queue, self.id, &gate, |ring| {
            // SAFETY: the kernel touches only the gate, which the ring keeps, and the counter.
            programs.await_count(count, &gate, |dispatch| unsafe {
                self.dispatch_uncached(ring, dispatch)
            })?;
            ring.adopt_signal_of_last_kernel(&gate.0);
            Ok(())
        })?;
        if !is_submitted {
            return Ok(None);
        }
        self.gate = Some(gate.clone());
        self.acquire_from_system();
        Ok(Some(gate))
    }

    /// Advances a counter and completes `done`, once everything so far is visible to the whole
    /// system. There is an interrupt only if the counter's `wanted` asks for one.
    ///
    /// # Safety
    ///
    /// This GPU must map the counter's words until `done` has a timestamp.
    pub unsafe fn publish_count(&mut self, count: &SharedCount, done: &Signal) -> Result<()> {
        let programs = self.engines.programs()?;
        let mut ring = self.ring()?;
        if matches!(self.tail, Tail::Unmarked) {
            ring.submit_plain(packet::barrier(0, signal_fences(), 0))?;
        }
        done.memory().end_ts.store(0, Relaxed);
        // The kernel takes the mailbox from the signal, and decides by itself whether to use it.
        done.memory().connect(self.engines.signals.mailbox());
        // SAFETY: the kernel touches only the signal, which the ring keeps, and the counter.
        programs.publish_count(count, done, |dispatch| unsafe {
            self.dispatch_uncached(&mut ring, dispatch)
        })?;
        ring.adopt_signal_of_last_kernel(done);
        self.acquire_from_system();
        Ok(())
    }

    /// Launches a kernel that touches only uncached memory, and so has no use for an acquire at
    /// system scope.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch).
    unsafe fn dispatch_uncached(&mut self, ring: &mut Ring, dispatch: &Dispatch<'_>) -> Result<()> {
        let acquire = self.engines.model.generation.min_acquire;
        // SAFETY: the caller's promise.
        unsafe { ring.dispatch(dispatch, acquire, &self.addresses) }?;
        self.tail = Tail::Unmarked;
        Ok(())
    }

    /// Leaves the queue of a doomed gate. The channel is busy until that queue is abandoned, or has
    /// finished after all.
    pub fn leave_doomed_queue(&mut self) -> Result<Option<DoomedQueue>> {
        let Some(queue) = self.queue else {
            return Ok(None);
        };
        let Some(end) = queue.lock().map(|mut ring| ring.checkpoint()).transpose()? else {
            return Ok(None);
        };
        self.queue = None;
        self.tail = Tail::Unmarked;
        self.end_of_doomed_queue = Some(end.clone());
        let engines = self.engines;
        Ok(Some(DoomedQueue {
            engines,
            queue,
            end,
        }))
    }

    /// Refuses as busy while some of the channel's work is behind a gate.
    pub(super) fn require_no_gate(&mut self) -> Result<()> {
        if self.gate.take_if(|gate| gate.is_passed()).is_some() || self.gate.is_none() {
            return self.require_no_doomed_queue();
        }
        let end = self.mark()?.expect("a gate has been submitted");
        Err(Error::busy(BusyCause::Gate, vec![end]))
    }

    pub(super) fn require_no_doomed_queue(&mut self) -> Result<()> {
        self.end_of_doomed_queue.take_if(|end| end.is_complete());
        match &self.end_of_doomed_queue {
            Some(end) => Err(Error::busy(BusyCause::Gate, vec![end.clone()])),
            None => Ok(()),
        }
    }
}

impl DoomedQueue {
    /// Whether it has run all its packets after all.
    pub fn is_finished(&self) -> bool {
        self.end.is_complete()
    }

    /// Destroys it with the packets that are left, and completes their signals. It must be
    /// [stuck](Gate::is_stuck).
    pub(crate) fn abandon(self, waiter: &'static Waiter) -> Result<()> {
        let signals = self.engines.compute.destroy_stuck(self.queue);
        // A signal promises that the work before it is visible, and no packet has seen to that.
        let mut channel = Channel::internal(self.engines, waiter);
        channel.tail = Tail::Unmarked;
        channel.finish("the caches to be written back")?;
        signals.iter().for_each(Signal::complete);
        waiter.wake();
        Ok(())
    }
}
