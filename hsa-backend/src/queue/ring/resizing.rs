//! Changing a ring's scratch, which takes a queue that has drained.

use super::{Ring, SEGMENT_PACKETS};
use crate::busy::BusyCause;
use crate::error::{Error, Result};
use crate::launch::ScratchNeed;
use crate::queue::class::QueueClass;
use crate::queue::scratch::Residency;

impl Ring {
    /// Makes sure that the queue's scratch suits a dispatch.
    #[inline(always)]
    pub fn require_scratch(&mut self, need: ScratchNeed) -> Result<()> {
        if self.scratch.suits(need) {
            return Ok(());
        }
        self.resize_scratch(need)
    }

    #[cold]
    fn resize_scratch(&mut self, own_need: ScratchNeed) -> Result<()> {
        let need = own_need.union(self.wanted_scratch.take().unwrap_or_default());
        if let Err(busy) = self.require_drained() {
            // Other channels must not keep the queue busy meanwhile. Calling the segment full sends
            // their writes to `start_next_segment`, and costs a launch no check of its own.
            self.packets_used = self.packets_used.max(SEGMENT_PACKETS);
            self.wanted_scratch = Some(need);
            return Err(busy);
        }
        match self.replace_scratch(need) {
            // The needs of earlier launches are forgotten now, and this one alone may fit.
            Err(Error::Kernel(error)) if error.is_exhaustion() => self.replace_scratch(own_need),
            outcome => outcome,
        }
    }

    /// The firmware may be reading the scratch fields until the queue is idle.
    pub(super) fn require_drained(&mut self) -> Result<()> {
        if self.is_idle() {
            return Ok(());
        }
        Err(Error::busy(
            BusyCause::ScratchGrowth,
            vec![self.checkpoint()?],
        ))
    }

    pub(super) fn replace_scratch(&mut self, need: ScratchNeed) -> Result<()> {
        let residency = match self.class {
            QueueClass::Cooperative => Residency::AllAtOnce,
            _ => Residency::InTurns,
        };
        // SAFETY: `ComputeQueue` keeps this valid for as long as `self.hardware` lives.
        let descriptor = unsafe { &*self.memory.descriptor };
        self.scratch.resize(
            self.context.model,
            &*self.hardware,
            self.context.scratch_allowance,
            descriptor,
            need,
            residency,
        )?;
        (self.context.on_new_scratch)();
        Ok(())
    }

    /// The size of its scratch memory.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.bytes()
    }

    /// Frees the scratch memory if the queue is idle.
    pub fn release_scratch(&mut self) {
        if self.is_idle() {
            // SAFETY: `ComputeQueue` keeps this valid for as long as `self.hardware` lives.
            self.scratch.release(unsafe { &*self.memory.descriptor });
        }
    }
}
