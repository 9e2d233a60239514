//! The waits that a call makes at its very end, when it holds no lock.
//!
//! Code deep inside a call may find that its caller has to wait: for room in a stream, say. Locks of
//! a graph or a pool may be held there, and waiting would block every query that needs them. So it
//! leaves the wait here, and the C boundary makes it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use crate::error::Result;
use crate::thread_state;

type Wait = Box<dyn FnOnce() -> Result>;

thread_local! {
    /// It has no destructor, so that it still works in the program's own. Between calls it is empty.
    static WAITS: ManuallyDrop<RefCell<Vec<Wait>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Makes the current call wait before it returns. The wait's error becomes the call's.
pub fn add(wait: impl FnOnce() -> Result + 'static) {
    WAITS.with(|waits| waits.borrow_mut().push(Box::new(wait)));
    thread_state::with(|thread| thread.has_epilogue.set(true));
}

fn take() -> Vec<Wait> {
    thread_state::with(|thread| thread.has_epilogue.set(false));
    WAITS.with(|waits| waits.take())
}

/// Makes the waits, and any that they add, up to the first that fails.
pub fn run() -> Result {
    loop {
        let waits = take();
        if waits.is_empty() {
            return Ok(());
        }
        waits.into_iter().try_for_each(|wait| wait())?;
    }
}

/// Forgets the waits, for a call that must not block.
#[inline]
pub fn skip() {
    if thread_state::with(|thread| thread.has_epilogue.get()) {
        take();
    }
}
