//! A stream's wait for another process's record. One thread serves all the waits on one board.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use super::{SharedEvent, Ticket};
use crate::error::Result;
use crate::stream::Condition;

/// How often a wait makes the system call that shows whether the recorder is alive.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(200);

pub struct EventWait {
    event: Arc<SharedEvent>,
    ticket: Ticket,
    last_seen_alive: Cell<Instant>,
}

impl EventWait {
    pub fn new(event: Arc<SharedEvent>, ticket: Ticket) -> Self {
        Self { event, ticket, last_seen_alive: Cell::new(Instant::now()) }
    }

    fn is_met(&self, now: Instant) -> Result<bool> {
        if now.duration_since(self.last_seen_alive.get()) < LIVENESS_INTERVAL {
            return self.event.is_done(self.ticket);
        }
        self.last_seen_alive.set(now);
        self.event.query(self.ticket)
    }
}

impl Condition for EventWait {
    fn wait_any(all: &[Self], limit: Duration, has_news: &dyn Fn() -> bool) -> Result<Vec<(usize, Result)>> {
        let is_over = |wait: &Self| !matches!(wait.event.is_done(wait.ticket), Ok(false));
        all[0].event.board().futex().sleep_unless(limit, || has_news() || all.iter().any(is_over));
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
        self.event.board().futex().wake();
    }
}

impl fmt::Display for EventWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.event.subject(self.ticket))
    }
}
