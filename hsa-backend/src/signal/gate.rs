//! A queue's wait for a counter that another process advances, and the other end of that.
//!
//! The wait is a kernel that polls, from `programs/counter.cl`. It ends only if the count comes. If
//! the count never will, the host *dooms* the gate, and destroys the queue once the kernel has said
//! that it is stuck there. So no packet behind a gate runs on missing data.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::completion::Signal;

// The values of a gate's signal. Only the host stores `OPEN` and `DOOMED`, and only over `CLOSED`.
const CLOSED: u64 = 1;
const OPEN: u64 = 2;
const DOOMED: u64 = 3;
const STUCK: u64 = 4;

/// One count of a counter in host memory. The addresses are a GPU's, of 64-bit words.
#[derive(Clone, Copy)]
pub struct SharedCount {
    /// The count.
    pub count: u64,
    /// Two words: the highest count that has been reached, and the highest whose work has failed.
    pub counter: u64,
    /// Where a sleeper asks for an interrupt, by storing `name` or [`Self::EVERY_COUNT`].
    pub wanted: u64,
    /// The name of this count.
    pub name: u64,
}

impl SharedCount {
    /// The name that stands for every count.
    pub const EVERY_COUNT: u64 = u64::MAX - 1;
}

/// A point in a queue that waits for a [`SharedCount`].
#[derive(Clone)]
pub struct Gate(pub(crate) Signal);

impl PartialEq for Gate {
    fn eq(&self, other: &Self) -> bool {
        self.0.address() == other.0.address()
    }
}

impl Gate {
    /// Whether its kernel has ended, or its queue has been destroyed.
    pub fn is_passed(&self) -> bool {
        self.0.is_complete()
    }

    /// Whether the host has opened it, and the queue has yet to get there.
    pub fn is_open(&self) -> bool {
        self.0.memory().value.load(Acquire) == OPEN
    }

    /// Lets the queue go on, whatever the counter says by the time that it gets here.
    pub fn open(&self) {
        self.leave_closed(OPEN);
    }

    /// Keeps the queue from going on. Returns false if that is too late.
    ///
    /// A kernel that has just seen the count may still pass.
    pub fn doom(&self) -> bool {
        self.leave_closed(DOOMED)
    }

    /// Whether it is doomed, and everything before it is done.
    pub fn is_stuck(&self) -> bool {
        self.0.memory().value.load(Acquire) == STUCK
    }

    fn leave_closed(&self, state: u64) -> bool {
        let value = &self.0.memory().value;
        value
            .compare_exchange(CLOSED, state, AcqRel, Acquire)
            .is_ok()
    }
}
