//! What a stream is known to come after, so that a pool can hand it memory that another stream freed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use hsa_backend::System;
use parking_lot::Mutex;

use super::{HostStep, Marker, Stream};
use crate::error::Result;

/// Forgetting a stream only costs a chance to reuse memory.
const STREAMS_REMEMBERED: usize = 16;

static FREES: AtomicU64 = AtomicU64::new(0);

/// A point in a stream, told by the number of stream-ordered frees that the process had made by then.
#[derive(Clone, Copy)]
pub struct Moment {
    pub stream: u64,
    pub frees: u64,
}

#[derive(Default)]
pub(super) struct History(Mutex<VecDeque<Moment>>);

impl Stream {
    /// Work that is submitted after this call comes after the moment.
    #[inline]
    pub fn moment(&self) -> Moment {
        Moment { stream: self.id, frees: FREES.load(Acquire) }
    }

    /// The moment of a free, which follows the work that was submitted before this call. A marker
    /// that is recorded afterwards covers the stream's earlier frees too, whichever threads made them.
    pub fn moment_of_free(&self) -> Moment {
        Moment { stream: self.id, frees: FREES.fetch_add(1, AcqRel) + 1 }
    }

    /// Notes that this stream's later work waits for a moment of another.
    pub fn follow(&self, moment: Moment) {
        if moment.frees == 0 {
            return;
        }
        let mut followed = self.history.0.lock();
        if !followed.iter().any(|other| other.stream == moment.stream && other.frees >= moment.frees) {
            followed.retain(|other| other.stream != moment.stream);
            followed.truncate(STREAMS_REMEMBERED - 1);
            followed.push_front(moment);
        }
    }

    /// The latest moments of other streams that this stream's later work comes after.
    pub fn followed(&self) -> Vec<Moment> {
        self.history.0.lock().iter().copied().collect()
    }

    /// Makes later work wait until the GPU is past a marker. The application did not ask for this
    /// wait, so a failure of the marker's stream does not become this one's.
    pub fn wait_until_past(self: &Arc<Self>, marker: &Marker) -> Result {
        if marker.is_complete() {
            return Ok(());
        }
        if marker.submitted_signal().is_some() {
            return self.wait_for(marker);
        }
        let marker = marker.clone();
        let system = self.system();
        let subject = "another stream's work on reused memory";
        let wait = move || Marker::wait_until_any_is_past(&[marker], system, subject);
        self.enqueue_host(HostStep::wait(subject, wait))
    }
}

impl Marker {
    /// Waits until the GPU is past one of some markers, even if that one's stream has failed.
    pub fn wait_until_any_is_past(markers: &[Self], system: &System, subject: &str) -> Result {
        let Some(first) = markers.first() else { return Ok(()) };
        Ok(system.wait(|| markers.iter().any(Self::is_complete), &|| first.stall(subject))?)
    }
}
