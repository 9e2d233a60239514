//! What HIP keeps for each thread. None of it has a destructor, so it still works in the program's.

use std::cell::Cell;

use crate::Status;
use crate::graph::capture::Mode;

pub struct ThreadState {
    pub device: Cell<usize>,
    pub last_error: Cell<Status>,
    pub capture_mode: Cell<Mode>,
    /// The name of the call that is running.
    pub call: Cell<&'static str>,
    /// Whether that call has waits left for its [epilogue](crate::epilogue).
    pub has_epilogue: Cell<bool>,
}

thread_local! {
    static STATE: ThreadState = const {
        ThreadState {
            device: Cell::new(0),
            last_error: Cell::new(Status::Success),
            capture_mode: Cell::new(Mode::Global),
            call: Cell::new(""),
            has_epilogue: Cell::new(false),
        }
    };
}

/// The state is lent by address, so that `body` is compiled as a part of its caller.
#[inline(always)]
pub fn with<T>(body: impl FnOnce(&ThreadState) -> T) -> T {
    // SAFETY: it has no destructor, so it lasts as long as this thread, and the loan ends with the call.
    body(unsafe { &*STATE.with(std::ptr::from_ref) })
}
