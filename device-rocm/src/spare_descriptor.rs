//! A reserved slot in the table of file descriptors.
//!
//! Checking a new buffer opens a dma-buf for a moment. With this slot, a process that has reached
//! `RLIMIT_NOFILE` can still allocate memory.

use std::fs::File;

use parking_lot::Mutex;

use crate::error::Result;
use crate::fork::ParentOnlyFd;

/// Holds `/dev/null` open, to close it when its slot is needed.
#[derive(Default)]
pub(crate) struct SpareDescriptor(Mutex<Option<ParentOnlyFd>>);

impl SpareDescriptor {
    /// Takes a slot if it has none and one is free.
    pub fn refill(&self) {
        let mut spare = self.0.lock();
        if spare.is_none() {
            *spare = placeholder();
        }
    }

    /// Runs `check`, which opens one descriptor and closes it again, in the spare slot if need be.
    pub fn lend_to<T>(&self, check: impl Fn() -> Result<T>) -> Result<T> {
        match check() {
            Err(error) if error.is_out_of_descriptors() => {
                let mut spare = self.0.lock();
                *spare = None;
                let outcome = check();
                *spare = placeholder();
                outcome
            }
            outcome => {
                // Another thread may have taken the slot while it was last lent.
                self.refill();
                outcome
            }
        }
    }
}

fn placeholder() -> Option<ParentOnlyFd> {
    let file = File::open("/dev/null").ok()?;
    Some(ParentOnlyFd::new(file.into()))
}
