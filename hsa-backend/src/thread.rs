//! The runtime's own threads.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};

/// Host functions run on these threads, and expect a stack as large as a pthread's.
const STACK_SIZE: usize = 8 << 20;

thread_local! {
    static IS_BACKGROUND: Cell<bool> = const { Cell::new(false) };
}

/// Starts a detached thread. It blocks asynchronous signals, which belong to the application.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<()> {
    let mut blocked = MaybeUninit::uninit();
    let mut previous = MaybeUninit::uninit();
    // A new thread inherits its creator's mask.
    // SAFETY: both sets are written before they are read.
    unsafe {
        libc::sigfillset(blocked.as_mut_ptr());
        for synchronous in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(blocked.as_mut_ptr(), synchronous);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, blocked.as_ptr(), previous.as_mut_ptr());
    }
    let spawned = std::thread::Builder::new()
        .name(name.into())
        .stack_size(STACK_SIZE)
        .spawn(|| {
            IS_BACKGROUND.set(true);
            body();
        });
    // SAFETY: `previous` was filled in above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut()) };
    spawned.map(drop).map_err(Error::Thread)
}

/// Runs one job of a thread that others wait for. A panic prints its message and gives `None`, so
/// that the thread can fail that job's waiters and go on.
pub fn survive<T>(job: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(job)).ok()
}

/// Whether this thread came from [`spawn`].
pub fn is_background() -> bool {
    IS_BACKGROUND.get()
}
