//! A sleep that a signal interrupts, as the kernel's are.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use gpu_sim_hub::{Result, monotonic_now};
use nix::errno::Errno;

#[derive(Default)]
pub(crate) struct Futex(AtomicU32);

impl Futex {
    /// Makes every sleeper test its condition again.
    pub fn wake(&self) {
        self.0.fetch_add(1, Ordering::Release);
        // SAFETY: the word outlives the call.
        unsafe {
            libc::syscall(
                libc::SYS_futex,
                self.0.as_ptr(),
                libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG,
                i32::MAX,
            )
        };
    }

    /// Sleeps until `condition` holds or the monotonic clock reaches `deadline`, and returns which.
    pub fn wait(&self, deadline: Duration, mut condition: impl FnMut() -> bool) -> Result<bool> {
        loop {
            let seen = self.0.load(Ordering::Acquire);
            if condition() {
                return Ok(true);
            }
            let left = deadline.saturating_sub(monotonic_now());
            if left.is_zero() {
                return Ok(false);
            }
            let left = libc::timespec {
                tv_sec: left.as_secs().min(1 << 30) as i64,
                tv_nsec: left.subsec_nanos().into(),
            };
            let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
            // SAFETY: both pointers outlive the call.
            let result = unsafe {
                libc::syscall(
                    libc::SYS_futex,
                    self.0.as_ptr(),
                    operation,
                    seen,
                    &raw const left,
                )
            };
            if Errno::result(result) == Err(Errno::EINTR) {
                return Err(Errno::EINTR);
            }
        }
    }
}
