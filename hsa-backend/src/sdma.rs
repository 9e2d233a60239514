//! Copy engine queues. They are few and shared by all processes, so a copy that finds none free
//! takes a kernel instead of waiting behind another channel's.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use device_rocm::{Buffer, Caching, PAGE, Queue, QueueKind, QueueSpec};
use once_cell::sync::OnceCell;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use crate::generation::SdmaFormat;
use crate::signal::new_queue_id;
use crate::watchlist::Position;
use crate::{Gpu, Signal, shared};

/// One for each direction.
const QUEUES: usize = 2;
const RING_BYTES: u64 = 512 << 10;
const READ_OFFSET: u64 = 0;
const WRITE_OFFSET: u64 = 64;
const PRIORITY: u32 = 15;

const OP_COPY: u32 = 1;
const OP_TRAP: u32 = 6;
const POLL_MEMORY_UNTIL_EQUAL: u32 = 8 | 3 << 28 | 1 << 31;
const POLL_FOR_EVER: u32 = 4 | 0xfff << 16;
const HDP_FLUSH: [u32; 6] = [8, 0, 0x8000_0000, 0, 0, 0];
const OP_USER_GCR: u32 = 17 | 1 << 8;
const GCR_WRITE_BACK: u32 = 1 << 31 | 1 << 22;
const GCR_INVALIDATE: u32 = 1 << 30 | 1 << 25 | 1 << 24 | 1 << 23;
const COPY_WORDS: u64 = 7;
/// Everything in a submission but its copy packets.
const OTHER_WORDS: u64 = 40;

#[derive(Default)]
pub(crate) struct SdmaPool {
    /// `None` once the kernel has refused one.
    queues: [OnceCell<Mutex<Option<SdmaQueue>>>; QUEUES],
}

impl SdmaPool {
    /// A queue that is idle or busy only with the work of `channel`, and has room for a copy.
    pub fn take(
        &self,
        gpu: &'static Gpu,
        channel: u64,
        bytes: u64,
    ) -> Option<MappedMutexGuard<'_, SdmaQueue>> {
        if !gpu.system().options.use_sdma || gpu.node().sdma_engines == 0 {
            return None;
        }
        // A queue on engine 0 could serve only one direction, so a kernel stands in for it.
        let count = if gpu.model().generation.sdma.first_engine_only_uploads { 1 } else { QUEUES };
        self.queues[..count].iter().find_map(|cell| {
            let queue = cell.get_or_init(|| {
                Mutex::new(
                    SdmaQueue::create(gpu)
                        .inspect_err(|error| log::info!("copying with kernels: {error}"))
                        .ok(),
                )
            });
            let mut queue = MutexGuard::try_map(queue.try_lock()?, Option::as_mut).ok()?;
            queue.claim(channel, bytes).then_some(queue)
        })
    }
}

pub(crate) struct SdmaQueue {
    hardware: Queue,
    /// An unused queue that keeps this one off engine 0.
    _placeholder: Option<Queue>,
    id: u64,
    format: &'static SdmaFormat,
    /// The engine must see what the CPU wrote to VRAM through PCIe's write buffer.
    flush_hdp: bool,
    written: u64,
    user: u64,
    /// The signals of unfinished copies: each one's own, and the one that it waits for.
    pending: VecDeque<(Signal, Option<Signal>)>,
}

impl SdmaQueue {
    fn create(gpu: &'static Gpu) -> device_rocm::Result<Self> {
        let format = &gpu.model().generation.sdma;
        let mut kind = QueueKind::Sdma;
        let mut placeholder = None;
        if format.first_engine_only_uploads {
            if gpu.system().kfd().chooses_sdma_engines() {
                kind = QueueKind::SdmaOnEngine(1);
            } else {
                // KFD deals queues to the two engines in turn, which AMD's runtime relies on too.
                placeholder = Some(create_hardware(gpu, QueueKind::Sdma, PAGE)?);
            }
        }
        let hardware = create_hardware(gpu, kind, RING_BYTES)?;
        Ok(Self {
            hardware,
            _placeholder: placeholder,
            id: new_queue_id(),
            format,
            flush_hdp: !gpu.node().host_xgmi,
            written: 0,
            user: 0,
            pending: VecDeque::new(),
        })
    }

    fn pointer(&self, offset: u64) -> &AtomicU64 {
        shared::view(&self.hardware.spec().control, offset)
    }

    fn claim(&mut self, channel: u64, bytes: u64) -> bool {
        while self.pending.front().is_some_and(|(done, _)| done.is_complete()) {
            self.pending.pop_front();
        }
        let size = 4 * (OTHER_WORDS + COPY_WORDS * bytes.div_ceil(self.format.max_copy));
        // Twice, for the padding at the ring's end.
        let has_room = self.written - self.pointer(READ_OFFSET).load(Acquire) + 2 * size < RING_BYTES;
        let available = has_room && (self.pending.is_empty() || self.user == channel);
        if available {
            self.user = channel;
        }
        available
    }

    /// Where the signal of the next copy will stand.
    pub fn next_position(&self) -> Position {
        Position { queue_id: self.id, index: self.written }
    }

    /// Copies after `before`, then completes `done` and interrupts.
    pub fn copy(&mut self, to: u64, from: u64, bytes: u64, before: Option<Signal>, done: &Signal) {
        let format = self.format;
        let value_of = |signal: &Signal| shared::address_of(&signal.memory().value);
        let mut words = Vec::new();
        if let Some(before) = &before {
            let [low, high] = halves(value_of(before));
            for _ in 0..format.polls {
                words.extend([POLL_MEMORY_UNTIL_EQUAL, low, high, 0, u32::MAX, POLL_FOR_EVER]);
            }
        }
        if self.flush_hdp {
            words.extend(HDP_FLUSH);
        }
        if format.cache_control {
            words.extend([OP_USER_GCR, 0, GCR_WRITE_BACK | GCR_INVALIDATE, 0, 0]);
        }
        for offset in (0..bytes).step_by(format.max_copy as usize) {
            words.extend([OP_COPY, (bytes - offset).min(format.max_copy) as u32 - 1, 0]);
            words.extend([halves(from + offset), halves(to + offset)].as_flattened());
        }
        if format.cache_control {
            words.extend([OP_USER_GCR, 0, GCR_WRITE_BACK, 0, 0]);
        }
        let (mailbox, event) =
            (done.memory().event_mailbox_ptr.load(Relaxed), done.memory().event_id.load(Relaxed));
        for (address, value) in [(value_of(done), 0), (mailbox, event)] {
            let [low, high] = halves(address);
            words.extend([format.fence_header, low, high, value]);
        }
        words.extend([OP_TRAP, event]);
        self.pending.push_back((done.clone(), before));
        self.submit(&words);
    }

    fn submit(&mut self, words: &[u32]) {
        let ring = shared::slice::<AtomicU32>(&self.hardware.spec().ring, 0, RING_BYTES as usize / 4);
        let mut at = (self.written % RING_BYTES) as usize / 4;
        // A packet must not straddle the end. A zero is a packet that does nothing.
        if at + words.len() > ring.len() {
            ring[at..].iter().for_each(|place| place.store(0, Relaxed));
            self.written += 4 * (ring.len() - at) as u64;
            at = 0;
        }
        for (place, &word) in ring[at..].iter().zip(words) {
            place.store(word, Relaxed);
        }
        self.written += 4 * words.len() as u64;
        self.pointer(WRITE_OFFSET).store(self.written, Release);
        self.hardware.doorbell().store(self.written, Release);
    }
}

fn create_hardware(gpu: &Gpu, kind: QueueKind, ring_bytes: u64) -> device_rocm::Result<Queue> {
    let spec = QueueSpec {
        kind,
        ring: Buffer::gtt(gpu.vm(), ring_bytes, Caching::Uncached)?,
        control: Buffer::gtt(gpu.vm(), PAGE, Caching::Uncached)?,
        read_offset: READ_OFFSET,
        write_offset: WRITE_OFFSET,
        priority: PRIORITY,
    };
    Queue::create(gpu.vm(), spec)
}

fn halves(address: u64) -> [u32; 2] {
    [address as u32, (address >> 32) as u32]
}
