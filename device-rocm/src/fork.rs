//! What a forked child must let go of.
//!
//! A child cannot use its parent's GPU state, yet its copies of the descriptors would keep that
//! memory and the IPC sockets alive after the parent's end.

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32};

static IS_CHILD: AtomicBool = AtomicBool::new(false);
/// The open [`ParentOnlyFd`]s, and -1 in free slots. This has no lock, because a child cannot take
/// one that another thread of its parent held at the fork.
static DESCRIPTORS: [AtomicI32; 256] = [const { AtomicI32::new(-1) }; 256];

/// Whether this process inherited GPU state that it cannot use.
pub fn is_child() -> bool {
    IS_CHILD.load(Relaxed)
}

/// Closes the inherited descriptors and turns every later ioctl and unmapping into a no-op.
/// This is for a `pthread_atfork` child handler.
///
/// # Safety
///
/// The process must be a child that has just been forked.
pub unsafe fn disown() {
    IS_CHILD.store(true, Relaxed);
    for slot in &DESCRIPTORS {
        let fd = slot.swap(-1, Acquire);
        if fd >= 0 {
            // SAFETY: the descriptor's owner does not close it in a child.
            unsafe { libc::close(fd) };
        }
    }
}

/// A descriptor that [`disown`] closes.
pub struct ParentOnlyFd {
    fd: ManuallyDrop<OwnedFd>,
    slot: Option<&'static AtomicI32>,
}

impl ParentOnlyFd {
    /// Takes `fd` over. Past 256 of them, a child keeps its copy until it execs or exits.
    pub fn new(fd: OwnedFd) -> Self {
        let raw = fd.as_raw_fd();
        let slot = DESCRIPTORS
            .iter()
            .find(|slot| slot.compare_exchange(-1, raw, AcqRel, Relaxed).is_ok());
        Self {
            fd: ManuallyDrop::new(fd),
            slot,
        }
    }
}

impl AsFd for ParentOnlyFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

impl Drop for ParentOnlyFd {
    fn drop(&mut self) {
        if is_child() {
            return;
        }
        // The slot is freed first, so that a child never closes a number that has been reused.
        if let Some(slot) = self.slot {
            slot.store(-1, Release);
        }
        // SAFETY: the field is dropped only here, and not used afterwards.
        unsafe { ManuallyDrop::drop(&mut self.fd) };
    }
}
