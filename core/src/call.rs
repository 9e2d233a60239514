//! The API call that a thread is in: its name, and its *epilogue*.
//!
//! Code deep inside a call may find that its caller has to wait, for room in a stream for example.
//! The lock of a graph or a pool may be held there, and waiting would block every query that needs
//! it. So that code adds the wait to the call's epilogue. The C boundary runs the epilogue last,
//! with no lock held.
//!
//! Nothing here has a destructor, so it all still works in the application's own thread-local
//! destructors.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use crate::error::Result;

type Wait = Box<dyn FnOnce() -> Result>;

thread_local! {
    static NAME: Cell<&'static str> = const { Cell::new("") };
    /// Whether `EPILOGUE` has anything in it. Every call asks, and this is cheaper to read.
    static HAS_EPILOGUE: Cell<bool> = const { Cell::new(false) };
    /// It is empty between calls.
    static EPILOGUE: ManuallyDrop<RefCell<Vec<Wait>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// Notes which call this thread has entered, for the notice of a stalled wait.
#[inline]
pub fn set_name(name: &'static str) {
    NAME.set(name);
}

/// The call that this thread entered last. The runtime's own threads have entered none.
pub fn name() -> Option<&'static str> {
    Some(NAME.get()).filter(|name| !name.is_empty())
}

/// Makes the current call wait before it returns. If the wait fails, so does the call.
pub fn wait_at_end(wait: impl FnOnce() -> Result + 'static) {
    EPILOGUE.with(|waits| waits.borrow_mut().push(Box::new(wait)));
    HAS_EPILOGUE.set(true);
}

/// Whether the current call has waits left for its end.
#[inline]
pub fn has_epilogue() -> bool {
    HAS_EPILOGUE.get()
}

/// Makes those waits, and any that they add, up to the first that fails.
pub fn run_epilogue() -> Result {
    while has_epilogue() {
        for wait in take_epilogue() {
            wait()?;
        }
    }
    Ok(())
}

/// Forgets those waits, for a call that must not block.
pub fn skip_epilogue() {
    if has_epilogue() {
        take_epilogue();
    }
}

fn take_epilogue() -> Vec<Wait> {
    HAS_EPILOGUE.set(false);
    EPILOGUE.with(|waits| waits.take())
}
