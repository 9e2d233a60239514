//! Why a stream dropped its work, and which threads know.
//!
//! Dropped work is an error to everyone who waits for it, so no call takes the error away. The stream
//! keeps it until it accepts new work, and it accepts that only from a thread that a wait or a query
//! has told. A refused launch does not count, since programs seldom check one.

use std::collections::VecDeque;
use std::sync::Arc;

use nix::unistd::{Pid, gettid};
use parking_lot::Mutex;

use crate::error::Error;

/// A thread that is forgotten is only told again.
const THREADS_REMEMBERED: usize = 256;

/// How a thread learnt of a failure.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Report {
    /// By a query, an event or a blocking copy.
    InPassing,
    /// By synchronising the stream or its device. The device does not report it to that thread again.
    BySynchronize,
}

pub struct Failure {
    error: Error,
    /// The failure that the null stream's rules spread to this stream. Telling of one tells of both.
    origin: Option<Arc<Self>>,
    told: Mutex<VecDeque<(Pid, Report)>>,
}

impl Failure {
    pub fn new(error: Error) -> Self {
        Self { error, origin: None, told: Mutex::default() }
    }

    pub fn inherited(from: &Arc<Self>) -> Self {
        let origin = from.origin.as_ref().unwrap_or(from);
        Self { origin: Some(origin.clone()), ..Self::new(from.error()) }
    }

    /// The error, for the runtime's own use.
    pub fn error(&self) -> Error {
        self.error.clone()
    }

    /// The error, for a call that returns it to this thread.
    pub fn report(&self, how: Report) -> Error {
        if let Some(origin) = &self.origin {
            origin.report(Report::InPassing);
        }
        if !self.was_reported_here(how) {
            let mut told = self.told.lock();
            told.truncate(THREADS_REMEMBERED - 1);
            told.push_front((gettid(), how));
        }
        self.error()
    }

    /// Whether this thread has been told, at least as plainly as `how`.
    pub fn was_reported_here(&self, how: Report) -> bool {
        let this_thread = gettid();
        self.told.lock().iter().any(|&(thread, report)| thread == this_thread && report >= how)
    }

    pub fn was_reported_anywhere(&self) -> bool {
        !self.told.lock().is_empty()
    }
}
