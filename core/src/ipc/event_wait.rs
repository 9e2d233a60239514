//! A timeline's wait for another process's record. One thread serves all the waits on one board.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::event_page::{EventPage, RecordId};
use crate::error::Result;
use crate::work::Condition;

/// How often a wait makes the system call that shows whether the recorder is alive.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(200);

pub struct EventWait {
    page: Arc<EventPage>,
    record: RecordId,
    last_seen_alive: Cell<Instant>,
}

impl EventWait {
    pub fn new(page: Arc<EventPage>, record: RecordId) -> Self {
        Self {
            page,
            record,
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
