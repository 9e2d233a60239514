//! What HIP keeps for each thread. None of it has a destructor, so it still works in the
//! application's own thread-local destructors.

use std::cell::Cell;

use crate::status::Status;

/// `hipStreamCaptureMode`: which threads are refused the calls that could synchronise, during a
/// capture.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CaptureMode {
    /// Every thread that is in this mode too.
    Global,
    /// The thread that began the capture.
    ThreadLocal,
    /// None.
    Relaxed,
}

pub struct ThreadState {
    /// The index of the current device.
    pub device: Cell<usize>,
    pub last_error: Cell<Status>,
    pub capture_mode: Cell<CaptureMode>,
}

thread_local! {
    static STATE: ThreadState = const {
        ThreadState {
            device: Cell::new(0),
            last_error: Cell::new(Status::Success),
            capture_mode: Cell::new(CaptureMode::Global),
        }
    };
}

/// Lends the state to `body`. This takes its address first, because the compiler does not inline a
/// large closure into `LocalKey::with`, and every call's fast path is such a closure.
#[inline(always)]
pub fn with<T>(body: impl FnOnce(&ThreadState) -> T) -> T {
    // SAFETY: it has no destructor, so it lasts as long as this thread, and the loan ends with the
    // call.
    body(unsafe { &*STATE.with(std::ptr::from_ref) })
}
