//! A completion signal, and the pool that its memory comes from.
//!
//! A signal is used once, and its value goes from 1 to 0. Whoever puts it in a packet keeps a clone
//! until that packet is done. So its memory is reused only when neither a GPU nor a thread can look
//! at it.
//!
//! # Threads and ordering
//!
//! Any thread may ask a signal whether it is complete. The GPU stores the 0 after the packet's
//! release fence, and [`Signal::is_complete`] loads it with acquire order. What the earlier work
//! wrote, and the signal's timestamp, are then visible.
//!
//! A new signal's fields need only relaxed stores: the release store of a packet's header publishes
//! them to the GPU. Its position is stored under its queue's lock, and whoever passes the submitted
//! signal to another thread publishes that.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64};

use parking_lot::Mutex;

use super::epoch::acquire_everywhere;
use super::first_sight::FirstSight;
use super::interrupt::{CopyAlarm, Losses, Request};
use super::stall::{Stall, StallSource};
use crate::abi::signal::{AmdSignal, Mailbox};
use crate::memory::{AllocateShared, address_of};

const PENDING: u64 = 1;
const COMPLETE: u64 = 0;
/// The pool grows by this many signals, which take 64 KiB.
const SIGNALS_PER_BLOCK: usize = 1024;

/// Names one hardware queue, of either kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct QueueId(pub(super) u64);

impl QueueId {
    /// An id that no other queue has had, and that is not the default.
    pub fn unique() -> Self {
        static LAST: AtomicU64 = AtomicU64::new(0);
        Self(LAST.fetch_add(1, Relaxed) + 1)
    }
}

/// Where a signal was submitted. A queue completes its signals in the order of `index`.
#[derive(Clone, Copy)]
pub struct Position {
    pub(crate) queue: QueueId,
    pub(crate) index: u64,
}

/// The process's signal memory. It never shrinks.
pub struct SignalPool {
    /// A stack, so that the signal taken next is the one most likely to be in the CPU's cache.
    free: Mutex<Vec<&'static AmdSignal>>,
    allocate: AllocateShared,
    /// The one event that signals set.
    mailbox: Mailbox,
    losses: Losses,
}

impl SignalPool {
    pub fn new(allocate: AllocateShared, mailbox: Mailbox) -> Self {
        Self {
            free: Mutex::default(),
            allocate,
            mailbox,
            losses: Losses::default(),
        }
    }

    pub fn mailbox(&self) -> Mailbox {
        self.mailbox
    }

    /// A pending signal that nothing will complete yet.
    pub fn take(&'static self) -> device_rocm::Result<Signal> {
        let memory = self.take_memory()?;
        self.make_pending(memory);
        Ok(Signal(Arc::new(Inner {
            memory,
            pool: self,
            queue_id: AtomicU64::new(0),
            index: AtomicU64::new(0),
            stall_source: AtomicPtr::default(),
            copy_alarm: AtomicPtr::default(),
            is_interrupt_sure: AtomicBool::new(false),
            first_sight: FirstSight::default(),
        })))
    }

    #[inline]
    fn make_pending(&self, memory: &AmdSignal) {
        if self.losses.are_too_many() {
            memory.connect(self.mailbox);
        } else {
            memory.disconnect();
        }
        memory.value.store(PENDING, Relaxed);
    }

    fn take_memory(&self) -> device_rocm::Result<&'static AmdSignal> {
        let mut free = self.free.lock();
        if let Some(memory) = free.pop() {
            return Ok(memory);
        }
        let signals = self.allocate_block(SIGNALS_PER_BLOCK)?;
        free.extend(signals[1..].iter().rev());
        Ok(&signals[0])
    }

    pub fn allocate_block(&self, count: usize) -> device_rocm::Result<&'static [AmdSignal]> {
        let block = (self.allocate)((count * size_of::<AmdSignal>()) as u64)?;
        Ok(Box::leak(Box::new(block)).slice(0, count))
    }
}

/// A point in a GPU's work that is either still ahead or reached.
#[derive(Clone)]
pub struct Signal(Arc<Inner>);

struct Inner {
    memory: &'static AmdSignal,
    pool: &'static SignalPool,
    /// Its [`Position`], once it is submitted.
    queue_id: AtomicU64,
    index: AtomicU64,
    /// Null, or a `&'static StallSource` for the compute queue whose work it follows.
    stall_source: AtomicPtr<StallSource>,
    /// Null, or a `&'static CopyAlarm` for the copy queue that completes it.
    copy_alarm: AtomicPtr<CopyAlarm>,
    /// Whether its interrupt was asked for in a way that cannot come too late.
    is_interrupt_sure: AtomicBool,
    first_sight: FirstSight,
}

impl Signal {
    /// Whether the point has been reached. What came before it is then visible to the CPU, and to
    /// every later dispatch.
    pub fn is_complete(&self) -> bool {
        if !self.is_reached() {
            return false;
        }
        self.0.first_sight.note(acquire_everywhere);
        true
    }

    /// The same for a caller that hands none of that work's results on, and so starts no epoch.
    pub(crate) fn is_reached(&self) -> bool {
        self.0.memory.value.load(Acquire) == COMPLETE
    }

    /// Whether some thread has found it complete. This reads nothing that a GPU writes.
    #[inline(always)]
    pub(crate) fn was_seen_complete(&self) -> bool {
        self.0.first_sight.has_happened()
    }

    /// Completes, from the CPU, a signal that was never submitted. The caller wakes its waiters.
    pub fn complete(&self) {
        self.0.memory.value.store(COMPLETE, Release);
    }

    /// The GPU's clock when a queue completed it.
    pub fn timestamp(&self) -> u64 {
        self.0.memory.end_ts.load(Relaxed)
    }

    /// Describes a wait for `what`, with the kernels that it is behind.
    pub fn stall(&self, what: &str) -> Stall {
        // SAFETY: the pointer is null, or came from a `&'static StallSource`.
        match unsafe { self.0.stall_source.load(Acquire).as_ref() } {
            Some(source) => (source.0)(what),
            None => Stall {
                what: what.into(),
                progress: 0,
            },
        }
    }

    /// Whether its completion is due to interrupt.
    pub fn will_interrupt(&self) -> bool {
        self.0.memory.is_connected()
    }

    /// Whether a sleeper can count on that interrupt, and so needs no timer.
    pub fn will_surely_interrupt(&self) -> bool {
        self.0.is_interrupt_sure.load(Relaxed)
    }

    /// Makes its completion interrupt. It must not be in a queue yet.
    pub fn interrupt_from_start(&self) {
        self.0.memory.connect(self.0.pool.mailbox);
        self.0.is_interrupt_sure.store(true, Relaxed);
    }

    /// Whether a copy queue completes it.
    pub(crate) fn is_of_copy_queue(&self) -> bool {
        !self.0.copy_alarm.load(Relaxed).is_null()
    }

    /// Asks for an interrupt at its completion, whether or not it has been submitted. The caller
    /// must then look at the signal once more before it sleeps.
    pub(crate) fn request_interrupt(&self) -> Request {
        if self.will_interrupt() {
            return Request::Granted;
        }
        // SAFETY: the pointer is null, or came from a `&'static CopyAlarm`.
        let answer = match unsafe { self.0.copy_alarm.load(Relaxed).as_ref() } {
            Some(alarm) if (alarm.0)(self.position().index) => Request::Granted,
            Some(_) => return Request::Refused,
            None => Request::Racing,
        };
        self.0.memory.connect(self.0.pool.mailbox);
        if answer == Request::Granted {
            self.0.is_interrupt_sure.store(true, Relaxed);
        }
        // The caller's next look at the value must not pass that store.
        std::sync::atomic::fence(SeqCst);
        answer
    }

    /// Notes whether a sleeper has found it complete only after a timeout, despite a request.
    pub(crate) fn note_interrupt(&self, is_lost: bool) {
        self.0.pool.losses.note(is_lost);
    }

    /// Notes that a copy queue completes it, and so reads no mailbox.
    pub(crate) fn set_copy_alarm(&self, alarm: &'static CopyAlarm) {
        self.0.memory.disconnect();
        let alarm = std::ptr::from_ref(alarm).cast_mut();
        self.0.copy_alarm.store(alarm, Relaxed);
    }

    /// Makes the signal pending again if this is the last clone. That saves an allocation.
    pub(crate) fn recycle(self) -> Option<Self> {
        // With no weak references, the count cannot rise again. The fence pairs with the release by
        // which each other clone was dropped.
        if Arc::strong_count(&self.0) != 1 {
            return None;
        }
        std::sync::atomic::fence(Acquire);
        self.0.pool.make_pending(self.0.memory);
        self.0.copy_alarm.store(std::ptr::null_mut(), Relaxed);
        self.0.is_interrupt_sure.store(false, Relaxed);
        self.0.first_sight.reset();
        Some(self)
    }

    pub(crate) fn memory(&self) -> &'static AmdSignal {
        self.0.memory
    }

    /// What a packet names it by.
    pub(crate) fn address(&self) -> u64 {
        address_of(self.0.memory)
    }

    /// Whether a signal that was new from its pool has been put in a queue since.
    pub fn is_submitted(&self) -> bool {
        self.position().queue != QueueId::default()
    }

    pub(crate) fn position(&self) -> Position {
        Position {
            queue: QueueId(self.0.queue_id.load(Relaxed)),
            index: self.0.index.load(Relaxed),
        }
    }

    /// Notes where it is submitted, and the compute queue whose work it follows.
    pub(crate) fn set_position(&self, position: Position, behind: Option<&'static StallSource>) {
        self.0.queue_id.store(position.queue.0, Relaxed);
        self.0.index.store(position.index, Relaxed);
        // A waiter may be describing the signal already, so this publishes the source.
        let source = behind.map_or(std::ptr::null(), std::ptr::from_ref);
        self.0.stall_source.store(source.cast_mut(), Release);
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        // A forked child has no such memory, and another thread of its parent may have held the
        // lock.
        if !device_rocm::fork::is_child() {
            self.pool.free.lock().push(self.memory);
        }
    }
}
