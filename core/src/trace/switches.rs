//! Who wants to hear of streams' work just now: the trace file, a tracer, both, or nobody.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

static LISTENERS: AtomicU8 = AtomicU8::new(0);

/// One bit of `LISTENERS`.
#[derive(Clone, Copy)]
pub(super) enum Listener {
    File = 1,
    Tracer = 2,
}

impl Listener {
    pub fn listens(self) -> bool {
        LISTENERS.load(Relaxed) & self as u8 != 0
    }

    pub fn set(self, listens: bool) {
        if listens {
            LISTENERS.fetch_or(self as u8, Relaxed);
        } else {
            LISTENERS.fetch_and(!(self as u8), Relaxed);
        }
    }
}

/// Whether anybody may want streams' work to be timed.
#[inline]
pub fn is_on() -> bool {
    LISTENERS.load(Relaxed) != 0
}
