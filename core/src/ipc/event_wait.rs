//! A timeline's wait for another process's record, by the host or by its GPU. One thread serves all
//! the waits on one board.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use hsa_backend::{Channel, Gate, Gpu};

use super::event_page::{EventPage, RecordId};
use super::gpu_counts::GpuCounts;
use crate::error::Result;
use crate::work::{Condition, Continuation, GpuWait, Poller};

/// How often a wait makes the system call that shows whether the recorder is alive.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(200);

pub struct EventWait {
    page: Arc<EventPage>,
    record: RecordId,
    /// Whether the host is only to watch over a GPU's wait, and so needs no wake-up at its end.
    is_watch: bool,
    last_seen_alive: Cell<Instant>,
}

/// The same wait as a GPU makes it.
pub struct GpuEventWait {
    pub page: Arc<EventPage>,
    pub record: RecordId,
    pub gpu: &'static Gpu,
    pub counts: &'static GpuCounts,
    pub poller: Arc<Poller<EventWait>>,
}

impl GpuWait for GpuEventWait {
    fn is_met(&self) -> bool {
        matches!(self.page.is_done(self.record), Ok(true))
    }

    fn submit(&self, channel: &mut Channel) -> hsa_backend::Result<Option<Gate>> {
        if self.page.is_over(self.record) || self.counts.start().is_err() {
            return Ok(None);
        }
        let count = self.page.count_on(self.gpu, self.record)?;
        // SAFETY: `counts` keeps the page until the gate is passed.
        let gate = unsafe { channel.await_count(&count) }?;
        Ok(gate.inspect(|gate| self.counts.add_gate(gate.clone(), self.page.clone())))
    }

    fn watch(&self, continuation: Continuation) -> Result {
        let watch = EventWait {
            is_watch: true,
            ..EventWait::new(self.page.clone(), self.record)
        };
        self.poller.add(watch, continuation)
    }
}

impl EventWait {
    pub fn new(page: Arc<EventPage>, record: RecordId) -> Self {
        Self {
            page,
            record,
            is_watch: false,
            last_seen_alive: Cell::new(Instant::now()),
        }
    }

    fn is_met(&self, now: Instant) -> Result<bool> {
        if now.duration_since(self.last_seen_alive.get()) < LIVENESS_INTERVAL {
            return self.page.is_done(self.record);
        }
        self.last_seen_alive.set(now);
        self.page.query(self.record)
    }
}

impl Condition for EventWait {
    fn wait_any(
        all: &[Self],
        limit: Duration,
        was_interrupted: &dyn Fn() -> bool,
    ) -> Result<Vec<(usize, Result)>> {
        for wait in all.iter().filter(|wait| !wait.is_watch) {
            wait.page.want(wait.record);
        }
        let is_over = |wait: &Self| wait.page.is_over(wait.record);
        all[0]
            .page
            .board()
            .futex()
            .sleep_unless(limit, || was_interrupted() || all.iter().any(is_over));
        let now = Instant::now();
        let mut ended = Vec::new();
        for (position, wait) in all.iter().enumerate() {
            match wait.is_met(now) {
                Ok(false) => {}
                outcome => ended.push((position, outcome.map(drop))),
            }
        }
        Ok(ended)
    }

    fn interrupt(&self, _: &Thread) {
        self.page.board().futex().wake();
    }
}

impl fmt::Display for EventWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.page.describe(self.record))
    }
}
