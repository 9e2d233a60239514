//! Launching a batch of kernels with one doorbell.

use super::rhythm::Rhythm;
use super::{Channel, Tail};
use crate::error::Result;
use crate::launch::Batch;
use crate::queue::{Replay, Ring};
use crate::signal::Signal;
use crate::signal::epoch::Epoch;

/// What follows the kernels of a batch, under the same doorbell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AfterBatch {
    /// No packet.
    Nothing,
    /// A signal, as from [`Channel::mark`].
    Mark,
}

/// Which packet of a replay completes a signal.
#[derive(Clone, Copy)]
enum Ending<'a> {
    Silent,
    /// The last kernel, with a release at agent scope only.
    LastKernel(&'a Signal),
    /// A barrier after it, with a mark's fences.
    Mark(&'a Signal),
}

impl Channel {
    /// Launches several kernels with one doorbell.
    ///
    /// # Safety
    ///
    /// As for [`dispatch`](Self::dispatch), for each of them. A batch that [has
    /// memory](Batch::has_memory) must stay until they are done.
    pub unsafe fn replay(&mut self, batch: &Batch, after: AfterBatch) -> Result<()> {
        let mut ring = self.ring()?;
        let mark = match after {
            AfterBatch::Nothing => None,
            AfterBatch::Mark => Some(ring.new_signal()?),
        };
        let ending = mark.as_ref().map_or(Ending::Silent, Ending::Mark);
        // SAFETY: the caller's promise.
        unsafe { self.replay_on(&mut ring, batch, ending) }
    }

    /// Like [`replay`](Self::replay), and returns a signal that the last kernel completes. That
    /// costs no packet and no fence, so only this GPU's kernels can see the results by then. If a
    /// mark is [expected](Rhythm), it shares the batch's doorbell, and is that signal.
    ///
    /// If it is refused as busy, `replay` may repeat the call.
    ///
    /// # Safety
    ///
    /// As for `replay`. The batch must not be empty.
    pub unsafe fn replay_with_end(&mut self, batch: &Batch) -> Result<Signal> {
        let mut ring = self.ring()?;
        let end = ring.new_signal()?;
        let mut rhythm = self.rhythm;
        let ending = if rhythm.expects_mark() {
            Ending::Mark(&end)
        } else {
            Ending::LastKernel(&end)
        };
        // SAFETY: the caller's promise.
        unsafe { self.replay_on(&mut ring, batch, ending) }?;
        // The whole batch counts as one launch, which may be awaited alone.
        rhythm.note_launch();
        self.rhythm = rhythm;
        Ok(end)
    }

    /// # Safety
    ///
    /// As for [`replay`](Self::replay).
    unsafe fn replay_on(
        &mut self,
        ring: &mut Ring,
        batch: &Batch,
        ending: Ending<'_>,
    ) -> Result<()> {
        let (end, mark) = match ending {
            Ending::Silent => (None, None),
            Ending::LastKernel(signal) => (Some(signal), None),
            Ending::Mark(signal) => (None, Some(signal)),
        };
        // SAFETY: the caller's promise.
        let mut outcome = unsafe { self.append_batch(ring, batch, end) };
        if let (Some(mark), Ok(())) = (mark, &outcome) {
            outcome = self.mark_on(ring, mark);
        }
        // Submitting a mark rings the doorbell too.
        if mark.is_none() || outcome.is_err() {
            ring.flush();
        }
        outcome?;
        self.launches_written = 0;
        Ok(())
    }

    /// # Safety
    ///
    /// As for [`replay`](Self::replay).
    unsafe fn append_batch(
        &mut self,
        ring: &mut Ring,
        batch: &Batch,
        end: Option<&Signal>,
    ) -> Result<()> {
        // These come first, so that the epoch is no older than their arguments.
        let packets = batch.resident_packets();
        let now = Epoch::now();
        let replay = Replay {
            batch,
            packets,
            acquire: self.last_acquire.scope_in(now),
            end,
        };
        let written_before = self.launches_written;
        // SAFETY: the caller's promise.
        let outcome = unsafe { ring.append_batch(&replay, &mut self.launches_written) };
        if self.launches_written != written_before {
            self.tail = Tail::Unmarked;
            self.rhythm = Rhythm::default();
            self.last_acquire.record(now);
        }
        outcome
    }
}
