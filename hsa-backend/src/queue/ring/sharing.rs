//! Passing a ring from one channel to another: its checkpoints, its spans and its class.

use super::{PacketSpan, Ring};
use crate::abi::packet::Fences;
use crate::error::Result;
use crate::queue::class::{Priority, QueueClass};
use crate::signal::Signal;

/// No channel has this id.
pub(super) const NO_CHANNEL: u64 = 0;

impl Ring {
    /// Whether a channel wrote the last packet, with no checkpoint since.
    pub fn is_used_by(&self, channel: u64) -> bool {
        self.channel == channel
    }

    /// Whether a channel may write the next packet, and no other has unfinished work here.
    pub fn is_only_used_by(&mut self, channel: u64) -> bool {
        self.forget_complete_checkpoints();
        self.channel == channel
            && self
                .open_checkpoints
                .iter()
                .all(|(_, user)| *user == channel)
    }

    /// Notes that a channel writes the next packets, and returns the span that they will be in.
    pub fn assign_to(&mut self, channel: u64) -> PacketSpan {
        self.channel = channel;
        let checkpoints_before = self.checkpoints_done + self.open_checkpoints.len() as u64;
        PacketSpan {
            queue: self.id,
            checkpoints_before,
        }
    }

    /// Whether some packets of a span may not have finished.
    pub fn may_be_running(&mut self, span: PacketSpan) -> bool {
        self.forget_complete_checkpoints();
        span.queue == self.id && span.checkpoints_before >= self.checkpoints_done && !self.is_idle()
    }

    /// The checkpoint that ends a span which [may be running](Self::may_be_running), if it has one.
    pub fn checkpoint_after(&self, span: PacketSpan) -> Option<Signal> {
        let position = span.checkpoints_before.checked_sub(self.checkpoints_done)?;
        Some(self.open_checkpoints.get(position as usize)?.0.clone())
    }

    /// Ends the current span, and returns a signal that follows all packets so far. There is always
    /// room.
    pub fn checkpoint(&mut self) -> Result<Signal> {
        self.forget_complete_checkpoints();
        let checkpoint = match self.signal_of_last_packet() {
            Some(signal) => signal.clone(),
            None => {
                let signal = self.new_signal()?;
                self.submit_signal(Fences::NONE, &signal);
                signal
            }
        };
        if self.channel != NO_CHANNEL {
            self.open_checkpoints
                .push_back((checkpoint.clone(), self.channel));
            self.channel = NO_CHANNEL;
        }
        Ok(checkpoint)
    }

    fn signal_of_last_packet(&self) -> Option<&Signal> {
        self.last_signal.and(self.signals.submitted().back())
    }

    fn forget_complete_checkpoints(&mut self) {
        while self
            .open_checkpoints
            .pop_front_if(|(checkpoint, _)| checkpoint.is_complete())
            .is_some()
        {
            self.checkpoints_done += 1;
        }
    }

    /// Lets the queue drain. A channel with work in it waits for that work, and then asks the pool
    /// for a queue anew. A checkpoint must come first.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    pub fn reopen(&mut self) {
        self.is_closed = false;
    }

    pub fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub fn class(&self) -> &QueueClass {
        &self.class
    }

    /// Gives an idle, plain or masked queue another priority or mask.
    pub fn change_class(&mut self, class: &QueueClass) -> Result<()> {
        let model = self.context.model;
        if self.class.is_masked() && !class.is_masked() {
            let all = vec![u32::MAX; model.multiprocessors().div_ceil(u32::BITS) as usize];
            self.hardware.set_cu_mask(&model.compute_unit_mask(&all))?;
            // This is what the queue is now, should the next call fail.
            self.class = QueueClass::Plain(Priority::Normal);
        }
        self.hardware.set_priority(class.kfd_priority())?;
        if let QueueClass::Masked(mask) = class {
            self.hardware.set_cu_mask(&model.compute_unit_mask(mask))?;
        }
        self.class = class.clone();
        Ok(())
    }
}
