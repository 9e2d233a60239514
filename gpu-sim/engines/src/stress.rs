//! The stress mode: seeded delays wherever hardware may be late.

use std::time::{Duration, Instant};

use crate::Lock;

const EVICTION: Duration = Duration::from_millis(100);
const BETWEEN_EVICTIONS: Duration = Duration::from_millis(700);

pub(crate) struct Stress(Lock<State>);

struct State {
    random: fastrand::Rng,
    evicted_until: Option<Instant>,
}

impl Stress {
    pub fn new(seed: u64) -> Self {
        Self(Lock::new(State {
            random: fastrand::Rng::with_seed(seed),
            evicted_until: None,
        }))
    }

    pub fn below(&self, limit: usize) -> usize {
        self.0.lock().random.usize(..limit)
    }

    /// Until when a queue rests after a step. Now and then this also evicts all queues.
    pub fn pause(&self) -> Option<Instant> {
        let (mut state, now) = (self.0.lock(), Instant::now());
        if state.random.u32(..100) == 0
            && state
                .evicted_until
                .is_none_or(|end| now > end + BETWEEN_EVICTIONS)
        {
            state.evicted_until = Some(now + EVICTION);
        }
        let longest = match state.random.u32(..64) {
            0 => 3000,
            1..16 => 150,
            _ => return None,
        };
        Some(now + Duration::from_micros(state.random.u64(..longest)))
    }

    pub fn is_evicted(&self) -> bool {
        self.0
            .lock()
            .evicted_until
            .is_some_and(|end| Instant::now() < end)
    }
}
