//! Sleeping until another process changes shared memory.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// A futex in memory that processes share. Any bytes are valid in it. If a peer writes wrong ones,
/// sleepers only wake too often, or when their limit is up.
#[repr(C)]
pub struct Futex {
    changes: AtomicU32,
    sleepers: AtomicU32,
}

impl Futex {
    /// Sleeps for at most `limit`, unless `is_over` holds already. It may return early.
    pub fn sleep_unless(&self, limit: Duration, is_over: impl FnOnce() -> bool) {
        // A waker that comes before the load of `changes` has made `is_over` true. One that comes
        // after it either finds this sleeper counted, or has changed the word so that the
        // kernel does not sleep.
        self.sleepers.fetch_add(1, SeqCst);
        let changes = self.changes.load(SeqCst);
        if !is_over() {
            let limit = libc::timespec {
                tv_sec: limit.as_secs() as i64,
                tv_nsec: limit.subsec_nanos().into(),
            };
            self.call(libc::FUTEX_WAIT, changes, Some(&limit));
        }
        self.sleepers.fetch_sub(1, SeqCst);
    }

    /// Wakes the sleepers of all processes, after a change.
    pub fn wake(&self) {
        self.changes.fetch_add(1, SeqCst);
        if self.sleepers.load(SeqCst) != 0 {
            self.call(libc::FUTEX_WAKE, i32::MAX as u32, None);
        }
    }

    fn call(&self, operation: i32, value: u32, limit: Option<&libc::timespec>) {
        let limit = limit.map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: the word and the limit outlive the call. Every caller looks again whatever the
        // result.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.changes.as_ptr(),
                operation,
                value,
                limit,
            )
        };
    }
}
