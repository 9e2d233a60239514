//! What a stream is known to come after, so that a pool can hand it memory that another stream freed.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use parking_lot::Mutex;

use super::Stream;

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
}
