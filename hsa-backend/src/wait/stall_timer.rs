//! How long one wait has gone without progress, and when to tell the user.

use std::time::{Duration, Instant};

pub struct StallTimer {
    first_notice: Option<Duration>,
    /// Each notice comes after twice as long as the one before.
    next_notice: Option<Duration>,
    last_progress: Instant,
    progress: Option<u64>,
}

impl StallTimer {
    pub fn new(first_notice: Option<Duration>, now: Instant) -> Self {
        Self {
            first_notice,
            next_notice: first_notice,
            last_progress: now,
            progress: None,
        }
    }

    /// Takes a reading of the work's progress, and returns for how long that has not changed.
    pub fn update(&mut self, progress: u64, now: Instant) -> Duration {
        if self.progress.is_some_and(|before| before != progress) {
            self.last_progress = now;
            self.next_notice = self.first_notice;
        }
        self.progress = Some(progress);
        now - self.last_progress
    }

    /// The time to name in a notice, if one is due after a stall of this length.
    pub fn take_notice(&mut self, stalled: Duration) -> Option<Duration> {
        let due = self.next_notice.filter(|&due| stalled >= due)?;
        self.next_notice = due.checked_mul(2);
        Some(due)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notices_come_at_doubling_times_and_start_afresh_after_progress() {
        let start = Instant::now();
        let mut timer = StallTimer::new(Some(Duration::from_secs(10)), start);
        let mut notices = Vec::new();
        for second in 0..=65 {
            let progress = u64::from(second >= 50);
            let stalled = timer.update(progress, start + Duration::from_secs(second));
            if let Some(due) = timer.take_notice(stalled) {
                notices.push((second, due.as_secs()));
            }
        }
        assert_eq!(notices, [(10, 10), (20, 20), (40, 40), (60, 10)]);
    }
}
