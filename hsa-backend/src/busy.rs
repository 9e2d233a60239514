//! Work that a channel cannot take yet.
//!
//! A channel never waits on behalf of a stream, because the stream's lock is held meanwhile. It
//! answers with [`Busy`] instead. The caller waits with no lock held, and then repeats the same
//! call before any other on that channel. The channel goes on from where it stopped.

use std::fmt;

use crate::signal::{Signal, Stall};

/// Why a channel cannot take work yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BusyCause {
    /// Thousands of packets in its queue are unfinished.
    QueueFull,
    /// Its queue must drain before the queue's scratch can grow.
    ScratchGrowth,
    /// It needs a queue, and does not know yet which one is idle.
    NoIdleQueue,
    /// The work must not go behind the channel's wait for another process.
    Gate,
}

/// What a channel is waiting for.
#[derive(Clone)]
pub struct Busy {
    /// The reason.
    pub cause: BusyCause,
    /// Trying again is worthwhile once any of these is complete. There is at least one.
    pub until: Vec<Signal>,
}

impl Busy {
    /// Describes a wait for `subject`, which is behind this.
    pub fn stall(&self, subject: &str) -> Stall {
        self.until[0].stall(&format!("{subject}, which needs {self}"))
    }

    /// Whether trying again is worthwhile.
    pub(crate) fn is_over(&self) -> bool {
        self.until.iter().any(Signal::is_complete)
    }
}

impl fmt::Display for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.cause {
            BusyCause::QueueFull => "room in a queue",
            BusyCause::ScratchGrowth => "a queue to drain so that its scratch can grow",
            BusyCause::NoIdleQueue => "a hardware queue",
            BusyCause::Gate => "its wait for another process to end",
        })
    }
}

impl fmt::Debug for Busy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}
