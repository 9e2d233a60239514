//! Signals: points in a channel that the host and other channels can wait for.
//!
//! A signal is used once, going from 1 to 0. Whoever puts it in a packet keeps a clone until that
//! packet is done, so its memory is reused only when neither a GPU nor a thread can look at it.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64};

use device_rocm::{Caching, Event};

use crate::aql::AqlQueue;
use crate::shared::{self, Shared};
use crate::watchlist::{Position, Watched};
use crate::{Result, Stall, System, acquire_everywhere};

const KIND_USER: u64 = 1;
const BLOCK_SIZE: u64 = 64 << 10;

/// `amd_signal_t`.
#[repr(C, align(64))]
pub struct AmdSignal {
    pub kind: AtomicU64,
    pub value: AtomicU64,
    pub event_mailbox_ptr: AtomicU64,
    pub event_id: AtomicU32,
    pub reserved1: AtomicU32,
    pub start_ts: AtomicU64,
    pub end_ts: AtomicU64,
}

// SAFETY: only atomics.
unsafe impl Shared for AmdSignal {}

impl AmdSignal {
    /// Makes the GPU set `event` whenever it changes the value.
    pub fn connect(&self, event: &Event) {
        self.kind.store(KIND_USER, Relaxed);
        self.event_mailbox_ptr.store(event.mailbox(), Relaxed);
        self.event_id.store(event.id(), Relaxed);
    }
}

/// A point in time that is either still ahead or reached.
#[derive(Clone)]
pub struct Signal(Arc<Slot>);

struct Slot {
    memory: &'static AmdSignal,
    system: &'static System,
    /// The queue that will complete it, for saying what a stalled wait is waiting for.
    queue: AtomicPtr<AqlQueue>,
    /// Its [`Position`], once it is submitted.
    queue_id: AtomicU64,
    index: AtomicU64,
    /// Whether the host has seen it complete.
    was_seen: AtomicBool,
}

/// A number that no other compute or copy queue has had.
pub(crate) fn new_queue_id() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl Signal {
    /// A pending signal that nothing will complete yet.
    pub(crate) fn new(system: &'static System) -> Result<Self> {
        let mut free = system.free_signals.lock();
        let memory = match free.pop() {
            Some(memory) => memory,
            None => {
                let block = Box::leak(Box::new(system.gtt(BLOCK_SIZE, Caching::Uncached)?));
                let signals = shared::slice(block, 0, BLOCK_SIZE as usize / size_of::<AmdSignal>());
                free.extend(signals[1..].iter().rev());
                &signals[0]
            }
        };
        memory.connect(&system.sleepers.event);
        memory.value.store(1, Relaxed);
        Ok(Self(Arc::new(Slot {
            memory,
            system,
            queue: AtomicPtr::default(),
            queue_id: AtomicU64::new(0),
            index: AtomicU64::new(0),
            was_seen: AtomicBool::new(false),
        })))
    }

    /// Makes the signal pending again if this is the last clone.
    #[inline]
    pub(crate) fn recycle(self) -> Option<Self> {
        // There are no weak references, and an Arc's last other owner releases as it drops.
        if Arc::strong_count(&self.0) != 1 {
            return None;
        }
        std::sync::atomic::fence(Acquire);
        self.0.memory.value.store(1, Relaxed);
        self.0.was_seen.store(false, Relaxed);
        Some(self)
    }

    /// Whether the point has been reached. What came before it is then visible to the CPU, and to
    /// every later dispatch.
    #[inline]
    pub fn is_complete(&self) -> bool {
        if self.0.memory.value.load(Acquire) != 0 {
            return false;
        }
        // In this order, so that a thread which finds the flag set also finds the new epoch.
        if !self.0.was_seen.load(Acquire) {
            acquire_everywhere();
            self.0.was_seen.store(true, Release);
        }
        true
    }

    /// Completes, from the CPU, a signal that was never submitted. The caller wakes its waiters.
    pub fn complete(&self) {
        self.0.memory.value.store(0, Release);
    }

    /// The GPU's clock when a queue completed it.
    pub fn timestamp(&self) -> u64 {
        self.0.memory.end_ts.load(Relaxed)
    }

    /// Waits for it. `what` names the purpose, should the wait stall.
    pub(crate) fn wait(&self, what: &str) -> Result<()> {
        self.0.system.wait(|| self.is_complete(), &|| self.stall(what))
    }

    /// Describes a wait for `what`, with the kernels that it is behind.
    pub fn stall(&self, what: &str) -> Stall {
        // SAFETY: the pointer is null or came from a `&'static AqlQueue`.
        match unsafe { self.0.queue.load(Relaxed).as_ref() } {
            Some(queue) => queue.stall(what),
            None => Stall { what: what.into(), progress: 0 },
        }
    }

    #[inline]
    pub(crate) fn memory(&self) -> &'static AmdSignal {
        self.0.memory
    }

    #[inline]
    pub(crate) fn address(&self) -> u64 {
        shared::address_of(self.0.memory)
    }

    /// Notes where it is submitted, and the compute queue whose work it follows.
    #[inline]
    pub(crate) fn place(&self, position: Position, queue: Option<&'static AqlQueue>) {
        self.0.queue_id.store(position.queue_id, Relaxed);
        self.0.index.store(position.index, Relaxed);
        self.0.queue.store(queue.map_or(std::ptr::null(), std::ptr::from_ref).cast_mut(), Relaxed);
    }
}

impl Watched for Signal {
    fn position(&self) -> Position {
        Position { queue_id: self.0.queue_id.load(Relaxed), index: self.0.index.load(Relaxed) }
    }

    fn is_complete(&self) -> bool {
        Signal::is_complete(self)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // A child has no such memory, and its parent may have held the lock.
        if !device_rocm::fork::is_child() {
            self.system.free_signals.lock().push(self.memory);
        }
    }
}
