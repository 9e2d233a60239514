//! Why a timeline dropped its work, and which threads know.
//!
//! Dropped work is an error to everyone who waits for it, so no call takes the error away. The
//! timeline keeps it until it accepts new work. It accepts that only from a thread that has had the
//! error from a wait or a query. A refused launch does not count, since programs seldom check one.

use std::collections::VecDeque;
use std::sync::Arc;

use nix::unistd::{Pid, gettid};
use parking_lot::Mutex;

use crate::error::Error;

/// The only cost of forgetting a thread is that it gets the error once more.
const THREADS_REMEMBERED: usize = 256;

/// How a thread learnt of a failure. The later variant implies the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Report {
    /// From a query, a wait for an event, or a blocking copy.
    InPassing,
    /// From synchronising the stream or its device. The device does not report it to that thread
    /// again.
    BySynchronize,
}

/// The error for which a timeline dropped its work.
pub struct Failure {
    error: Error,
    /// The failure of another timeline that this one stems from. Reporting this one also reports
    /// that.
    origin: Option<Arc<Self>>,
    /// The threads that have had the error, the latest first.
    reports: Mutex<VecDeque<(Pid, Report)>>,
}

impl Failure {
    pub(super) fn new(error: Error) -> Self {
        Self {
            error,
            origin: None,
            reports: Mutex::default(),
        }
    }

    pub(super) fn inherited(from: &Arc<Self>) -> Self {
        let origin = from.origin.as_ref().unwrap_or(from);
        Self {
            origin: Some(origin.clone()),
            ..Self::new(from.error())
        }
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
            let mut reports = self.reports.lock();
            reports.truncate(THREADS_REMEMBERED - 1);
            reports.push_front((gettid(), how));
        }
        self.error()
    }

    /// Whether this thread has had the error in the way `how`, or in one that implies it.
    pub fn was_reported_here(&self, how: Report) -> bool {
        let this_thread = gettid();
        self.reports
            .lock()
            .iter()
            .any(|&(thread, report)| thread == this_thread && report >= how)
    }

    /// Whether any thread has had the error.
    pub fn was_reported_anywhere(&self) -> bool {
        !self.reports.lock().is_empty()
    }
}
