//! Looking at a condition again and again, with no interrupt.

use std::time::{Duration, Instant};

/// A polling thread sleeps for an eighth of the time that it has waited, within these bounds.
const SHORTEST_POLL: Duration = Duration::from_micros(20);
const LONGEST_POLL: Duration = Duration::from_millis(2);
/// How often a spinning thread checks its condition before it reads the clock and yields.
const SPINS_PER_YIELD: usize = 64;

/// Returns whether `ready` became true within `limit`. It is a function of its own so that a profile
/// tells waiting from work.
#[inline(never)]
pub fn spin(ready: &mut dyn FnMut() -> bool, limit: Duration) -> bool {
    // The shortest waits end before the clock is first read.
    let mut start = None;
    loop {
        for _ in 0..SPINS_PER_YIELD {
            if ready() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
        std::thread::yield_now();
    }
}

/// The same with short sleeps, for a wait that began at `start`.
pub fn poll(ready: &mut dyn FnMut() -> bool, start: Instant, limit: Duration) -> bool {
    let end = Instant::now() + limit;
    while !ready() {
        let now = Instant::now();
        if now >= end {
            return false;
        }
        std::thread::sleep(((now - start) / 8).clamp(SHORTEST_POLL, LONGEST_POLL));
    }
    true
}
