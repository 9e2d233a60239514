//! What a stream is known to come after, so that a pool can hand it memory that another stream
//! freed.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use parking_lot::Mutex;

/// The only cost of forgetting a stream is a missed chance to reuse memory.
const STREAMS_REMEMBERED: usize = 16;

/// The process's logical clock, which ticks at each stream-ordered free.
static FREES: AtomicU64 = AtomicU64::new(0);

/// A point in a stream, given as the number of stream-ordered frees that the process had made by
/// then.
#[derive(Clone, Copy)]
pub struct LogicalTime {
    /// The stream's id.
    pub stream: u64,
    pub frees: u64,
}

impl LogicalTime {
    /// A marker that the stream records after this call comes after all of the stream's frees up to
    /// this time.
    pub(super) fn now(stream: u64) -> Self {
        Self {
            stream,
            frees: FREES.load(Acquire),
        }
    }

    /// The time of a new free, which follows the work that was submitted before this call.
    pub(super) fn of_free(stream: u64) -> Self {
        Self {
            stream,
            frees: FREES.fetch_add(1, AcqRel) + 1,
        }
    }
}

/// For some other streams, the latest time that one stream's later work comes after. The newest is
/// first.
#[derive(Default)]
pub(super) struct History(Mutex<VecDeque<LogicalTime>>);

impl History {
    pub fn add(&self, time: LogicalTime) {
        if time.frees == 0 {
            return;
        }
        let mut times = self.0.lock();
        if times
            .iter()
            .any(|known| known.stream == time.stream && known.frees >= time.frees)
        {
            return;
        }
        times.retain(|known| known.stream != time.stream);
        times.truncate(STREAMS_REMEMBERED - 1);
        times.push_front(time);
    }

    pub fn times(&self) -> Vec<LogicalTime> {
        self.0.lock().iter().copied().collect()
    }
}
