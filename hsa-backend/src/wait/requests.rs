//! The interrupts that one wait has asked for, and how far it can trust them.

use std::time::{Duration, Instant};

use crate::signal::{Request, Signal};

/// KFD counts a timeout in these.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);
/// A sleep lasts at most this many times as long as the latest request is old. So a lost interrupt
/// costs little, and a long wait wakes only three times more than it would without that risk.
const SLEEP_GROWTH: u32 = 8;
/// With no interrupt to expect, a sleep lasts this fraction of the time that has passed.
const POLL_FRACTION: u32 = 8;

pub struct Requests {
    /// When the wait began, or last asked for an interrupt that may be lost.
    since: Instant,
    /// The signal of that request.
    latest: Option<Signal>,
    /// Whether every signal that was last pending is sure to interrupt.
    are_all_sure: bool,
}

impl Requests {
    pub fn new() -> Self {
        Self {
            since: Instant::now(),
            latest: None,
            are_all_sure: true,
        }
    }

    /// Asks for an interrupt from each signal that is pending, and returns the worst answer.
    pub fn make(&mut self, signals: Vec<Signal>) -> Request {
        let mut worst = Request::Granted;
        self.are_all_sure = true;
        for signal in signals.into_iter().filter(|signal| !signal.is_complete()) {
            let answer = signal.request_interrupt();
            self.are_all_sure &= signal.will_surely_interrupt();
            if answer == Request::Racing {
                self.since = Instant::now();
                self.latest = Some(signal);
            }
            if answer != Request::Granted && worst != Request::Refused {
                worst = answer;
            }
        }
        worst
    }

    /// The longest sleep after that answer.
    pub fn sleep_limit(&self, answer: Request) -> Duration {
        if self.are_all_sure {
            return Duration::MAX;
        }
        let age = self.since.elapsed();
        let limit = if answer == Request::Refused {
            age / POLL_FRACTION
        } else {
            age * SLEEP_GROWTH
        };
        limit.max(SHORTEST_SLEEP)
    }

    /// Notes how a sleep in the kernel has ended.
    pub fn note_sleep(&mut self, was_interrupted: bool) {
        if let Some(signal) = self.latest.take_if(|signal| signal.is_complete()) {
            signal.note_interrupt(!was_interrupted);
        }
    }
}
