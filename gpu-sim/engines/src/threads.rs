//! The engines' threads, which must stay out of the client's way.

use std::io;
use std::thread::{self, Thread};

/// Starts a thread that takes none of the client's signals, and ends the process if it panics.
pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Thread> {
    let set_mask = |mask: u64| {
        let mut old = 0u64;
        // SAFETY: both sets have the kernel's size.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigprocmask,
                libc::SIG_SETMASK,
                &raw const mask,
                &raw mut old,
                8usize,
            )
        };
        old
    };
    // The C library's own signals must get through too, or `setuid` would wait for ever.
    let open = [libc::SIGSEGV, libc::SIGBUS, 32, 33]
        .into_iter()
        .fold(0, |set, signal| set | 1 << (signal - 1));
    let old = set_mask(!open);
    let handle = thread::Builder::new().name(name.into()).spawn(|| {
        // SAFETY: this only makes the thread's naps more exact.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000usize) };
        if std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).is_err() {
            std::process::abort();
        }
    });
    set_mask(old);
    Ok(handle?.thread().clone())
}
