//! Queues of the copy engines (SDMA).
//!
//! They are few, and all processes compete for them. So a copy that finds none free takes a kernel,
//! instead of waiting behind another channel's copy.
//!
//! A copy ends by storing to its signal. The two packets that interrupt follow only if a thread is
//! about to sleep on it.
//!
//! # Threads and ordering
//!
//! A queue's lock is only ever tried, so its holder may itself wait for a GPU. The holder stores
//! the packets with relaxed order, and then the write pointer and the doorbell with release order.
//! The engine reads no further than those say. Room is reused after an acquire load of the read
//! pointer, and a copy's signals are kept until the copy is complete.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use once_cell::sync::OnceCell;
use parking_lot::{Mutex, MutexGuard};

use super::driver::{COPY_RING_BYTES, CopyQueue, Driver};
use crate::abi::sdma;
use crate::abi::signal::Mailbox;
use crate::memory::address_of;
use crate::signal::{CopyAlarm, Position, QueueId, Signal, StallSource};
use crate::target::GpuModel;
use crate::target::generation::SdmaFormat;

/// Enough for a copy in each direction at once.
const MAX_QUEUES: usize = 2;
const WORD_BYTES: u64 = 4;
/// The most words in a submission besides its copy packets, with an interrupt after it.
const MAX_OTHER_WORDS: u64 = 56;

/// The signals that a copy waits for.
pub type Dependencies = [Option<Signal>; 2];

/// One GPU's copy queues. Each is made at its first use.
pub struct SdmaPool {
    model: &'static GpuModel,
    driver: &'static dyn Driver,
    mailbox: Mailbox,
    /// A cell holds `None` once the kernel has refused its queue.
    queues: Box<[OnceCell<Option<SharedQueue>>]>,
}

/// A copy queue lasts for ever, so that signals can point to it.
struct SharedQueue {
    ring: &'static Mutex<SdmaRing>,
    alarm: &'static CopyAlarm,
}

/// A copy queue that a channel may submit one copy to.
pub struct ClaimedQueue {
    ring: MutexGuard<'static, SdmaRing>,
    alarm: &'static CopyAlarm,
}

impl SdmaPool {
    /// `max_queues` may be 0. `mailbox` is the event that an interrupt sets.
    pub fn new(
        model: &'static GpuModel,
        driver: &'static dyn Driver,
        mailbox: Mailbox,
        max_queues: usize,
    ) -> Self {
        let usable = if model.node.sdma_engines == 0 {
            0
        } else if model.generation.sdma.first_engine_only_uploads {
            // A queue on engine 0 could serve only one direction, so a kernel takes its place.
            1
        } else {
            MAX_QUEUES
        };
        let queues = (0..usable.min(max_queues))
            .map(|_| OnceCell::new())
            .collect();
        Self {
            model,
            driver,
            mailbox,
            queues,
        }
    }

    /// A queue that has room for a copy of `bytes`, and is idle or busy only with the work of
    /// `channel`.
    pub fn take(&self, channel: u64, bytes: u64) -> Option<ClaimedQueue> {
        for cell in &self.queues {
            if let Some(queue) = cell.get_or_init(|| self.create())
                && let Some(mut ring) = queue.ring.try_lock()
                && ring.claim(channel, bytes)
            {
                let alarm = queue.alarm;
                return Some(ClaimedQueue { ring, alarm });
            }
        }
        None
    }

    fn create(&self) -> Option<SharedQueue> {
        let hardware = self.driver.create_copy_queue();
        let hardware = hardware
            .inspect_err(|error| log::info!("copying with kernels: {error}"))
            .ok()?;
        let ring = &*Box::leak(Box::new(Mutex::new(SdmaRing {
            hardware,
            id: QueueId::unique(),
            format: &self.model.generation.sdma,
            mailbox: self.mailbox,
            needs_hdp_flush: !self.model.node.host_xgmi,
            written: 0,
            channel: 0,
            pending: VecDeque::new(),
        })));
        let interrupt_after = move |index| {
            let ring = ring.try_lock();
            ring.is_some_and(|mut ring| ring.interrupt_after(index))
        };
        let alarm = Box::leak(Box::new(CopyAlarm(Box::new(interrupt_after))));
        Some(SharedQueue { ring, alarm })
    }
}

/// The CPU's side of a copy queue.
struct SdmaRing {
    hardware: Box<dyn CopyQueue>,
    id: QueueId,
    format: &'static SdmaFormat,
    mailbox: Mailbox,
    /// Whether the CPU's writes to VRAM cross PCIe, where they may linger.
    needs_hdp_flush: bool,
    /// The bytes that have been written, which is the write pointer.
    written: u64,
    /// The channel that the pending copies belong to.
    channel: u64,
    pending: VecDeque<PendingCopy>,
}

/// Keeps the signals that an unfinished copy's packets name.
struct PendingCopy {
    done: Signal,
    _dependencies: Dependencies,
    interrupts: bool,
}

impl ClaimedQueue {
    /// Copies after `dependencies`, and then completes `done`. A wait for that is described by
    /// `behind`.
    ///
    /// # Safety
    ///
    /// As for [`Channel::copy`](crate::Channel::copy).
    pub unsafe fn copy(
        mut self,
        [to, from]: [u64; 2],
        bytes: u64,
        dependencies: Dependencies,
        done: &Signal,
        behind: Option<&'static StallSource>,
    ) {
        let position = Position {
            queue: self.ring.id,
            index: self.ring.written,
        };
        done.set_position(position, behind);
        done.set_copy_alarm(self.alarm);
        self.ring.copy(to, from, bytes, dependencies, done);
    }
}

impl SdmaRing {
    /// Returns whether `channel` may submit a copy of `bytes` now.
    fn claim(&mut self, channel: u64, bytes: u64) -> bool {
        while self
            .pending
            .pop_front_if(|copy| copy.done.is_complete())
            .is_some()
        {}
        if !self.pending.is_empty() && self.channel != channel {
            return false;
        }
        let copy_packets = bytes.div_ceil(self.format.max_copy);
        let size = WORD_BYTES * (MAX_OTHER_WORDS + sdma::COPY_WORDS as u64 * copy_packets);
        let unread = self.written - self.hardware.read_pointer().load(Acquire);
        // The padding at the ring's end can take almost as much again.
        if unread + 2 * size >= COPY_RING_BYTES {
            return false;
        }
        self.channel = channel;
        true
    }

    fn copy(&mut self, to: u64, from: u64, bytes: u64, dependencies: Dependencies, done: &Signal) {
        let format = self.format;
        // A signal goes from 1 to 0, so only the low half of its value matters.
        let value_of = |signal: &Signal| address_of(&signal.memory().value);
        let mut words = Vec::new();
        // The fence of an earlier copy here has waited for that copy's end.
        let is_elsewhere = |signal: &&Signal| signal.position().queue != self.id;
        for dependency in dependencies.iter().flatten().filter(is_elsewhere) {
            for _ in 0..format.polls {
                words.extend(sdma::poll_until_zero(value_of(dependency)));
            }
        }
        if self.needs_hdp_flush {
            words.extend(sdma::HDP_FLUSH);
        }
        if format.cache_control {
            words.extend(sdma::WRITE_BACK_AND_INVALIDATE);
        }
        for offset in (0..bytes).step_by(format.max_copy as usize) {
            let length = (bytes - offset).min(format.max_copy);
            words.extend(sdma::copy(to + offset, from + offset, length as u32));
        }
        if format.cache_control {
            words.extend(sdma::WRITE_BACK);
        }
        words.extend(sdma::fence(format.fence_flags, value_of(done), 0));
        self.pending.push_back(PendingCopy {
            done: done.clone(),
            _dependencies: dependencies,
            interrupts: false,
        });
        self.submit(&words);
    }

    /// Interrupts after the last copy so far, and returns whether an interrupt now comes straight
    /// after the one at `index`.
    fn interrupt_after(&mut self, index: u64) -> bool {
        if let Some(last) = self.pending.back_mut()
            && !std::mem::replace(&mut last.interrupts, true)
        {
            let Mailbox { address, event_id } = self.mailbox;
            let set_event = sdma::fence(self.format.fence_flags, address, event_id);
            self.submit(&[&set_event[..], &sdma::trap(event_id)].concat());
        }
        let index_of = |copy: &PendingCopy| copy.done.position().index;
        match self.pending.binary_search_by_key(&index, index_of) {
            Ok(position) => self.pending[position].interrupts,
            // It is complete, which the caller finds before it sleeps.
            Err(_) => true,
        }
    }

    fn submit(&mut self, words: &[u32]) {
        let ring = self.hardware.ring();
        let mut start = (self.written % COPY_RING_BYTES / WORD_BYTES) as usize;
        // A packet must not straddle the ring's end.
        if start + words.len() > ring.len() {
            for place in &ring[start..] {
                place.store(sdma::OP_NOP, Relaxed);
            }
            self.written += WORD_BYTES * (ring.len() - start) as u64;
            start = 0;
        }
        for (place, &word) in ring[start..].iter().zip(words) {
            place.store(word, Relaxed);
        }
        self.written += WORD_BYTES * words.len() as u64;
        self.hardware.write_pointer().store(self.written, Release);
        self.hardware.doorbell().store(self.written, Release);
    }
}
