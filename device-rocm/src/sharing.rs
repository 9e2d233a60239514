//! Whether another process may use memory that this one's GPUs cache.
//!
//! A GPU's L2 serves all processes. What one leaves there matters to another only if they share
//! memory.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Whoever gets the shared memory synchronises with the thread that stored this.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// Notes that such memory exists. It counts until the process ends, since an export cannot be
/// revoked.
pub fn begin() {
    HAS_BEGUN.store(true, Relaxed);
}

/// Whether such memory has ever existed.
#[inline]
pub fn has_begun() -> bool {
    HAS_BEGUN.load(Relaxed)
}
