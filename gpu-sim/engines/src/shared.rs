//! What all the work of a process has in common, whichever GPU and queue it is on.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;

use gpu_sim_check::Allocations;

use crate::coherence::Coherence;
use crate::stress::Stress;
use crate::{Monitor, Windows};

/// The part of the engines that queues and waves use.
pub(crate) struct Shared {
    pub monitor: Monitor,
    pub windows: &'static Windows,
    /// The program's allocations, if its kernels are checked.
    pub allocations: Option<&'static Allocations>,
    pub coherence: Coherence,
    pub stress: Option<Stress>,
    /// The command processors' thread, once it has been started.
    pub thread: OnceLock<Thread>,
    /// Whether that thread is to skip its next nap.
    pub kicked: AtomicBool,
    /// Whether a GPU has been reset in this process's time.
    pub reset: AtomicBool,
    /// Whether the user has been told that an atomic on floats did nothing.
    pub has_lost_float_atomic: AtomicBool,
}

impl Shared {
    pub fn new(
        monitor: Monitor,
        windows: &'static Windows,
        allocations: Option<&'static Allocations>,
    ) -> Self {
        Self {
            monitor,
            windows,
            allocations,
            coherence: Coherence::new(monitor, windows),
            stress: monitor.options.stress.map(Stress::new),
            thread: OnceLock::new(),
            kicked: AtomicBool::new(false),
            reset: AtomicBool::new(false),
            has_lost_float_atomic: AtomicBool::new(false),
        }
    }

    pub fn kick(&self) {
        self.kicked.store(true, Ordering::Release);
        self.thread.get().inspect(|thread| thread.unpark());
    }

    pub fn was_reset(&self) -> bool {
        self.reset.load(Ordering::Acquire)
    }

    pub fn is_evicted(&self) -> bool {
        self.stress.as_ref().is_some_and(Stress::is_evicted)
    }
}
