//! Words of memory that a stream writes, or waits for.
//!
//! Nothing interrupts when a word changes, so a wait polls. It does that on the host, with the
//! stream held: a polling kernel would block every stream that shares its queue.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use device_rocm::Access;
use hsa_backend::{Extent, Gpu, Region};

use super::{Allocation, Fill};
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::stream::{Condition, HostStep, Poller, Stream};

// The conditions of `hipStreamWaitValue`.
const WAIT_AT_LEAST: u32 = 0;
const WAIT_EQUAL: u32 = 1;
const WAIT_AND: u32 = 2;
const WAIT_NOR: u32 = 3;

const SHORTEST_PAUSE: Duration = Duration::from_micros(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// A word in device memory takes a copy to read. With more such waits than this, each pauses longer.
const COPIES_PER_PAUSE: u32 = 4;

static POLLER: LazyLock<Arc<Poller<ValueWait>>> = LazyLock::new(Arc::default);

#[derive(Clone, Copy)]
pub struct FlagOperation {
    pub address: u64,
    /// 4 or 8.
    pub size: u32,
    pub value: u64,
    /// For a wait, its `hipStreamWaitValue` condition and its mask.
    pub wait: Option<(u32, u64)>,
}

impl FlagOperation {
    pub fn resolve(&self, runtime: &Runtime) -> Result<Arc<Allocation>> {
        ensure!(
            self.wait.is_none_or(|(condition, _)| condition <= WAIT_NOR),
            InvalidValue,
            "the flags name no hipStreamWaitValue condition"
        );
        ensure!(
            self.address.is_multiple_of(self.size.into()),
            InvalidValue,
            "{:#x} is not aligned to {} bytes",
            self.address,
            self.size
        );
        self.fill().resolve(runtime)
    }

    fn fill(&self) -> Fill {
        Fill::linear(self.address, self.value, self.size, 1)
    }

    pub fn submit(self, runtime: &Runtime, stream: &Arc<Stream>) -> Result {
        let allocation = self.resolve(runtime)?;
        if self.wait.is_none() {
            // Whoever sees the word must see the work before it, and the word must leave the caches.
            stream.record(false)?;
            self.fill().submit(runtime, stream)?;
            return stream.record(false).map(drop);
        }
        let now = Instant::now();
        let wait = ValueWait {
            operation: self,
            gpu: stream.gpu(),
            allocation,
            since: Cell::new(None),
            next_look: Cell::new(now),
        };
        // Earlier work of the stream may still change the word.
        stream.enqueue_host(HostStep::wait(POLLER.clone(), wait).after_gpu())
    }

    fn is_met_by(&self, word: u64) -> bool {
        let Some((condition, mask)) = self.wait else { return true };
        let word = word & mask;
        match condition {
            WAIT_AT_LEAST => word >= self.value,
            WAIT_EQUAL => word == self.value,
            WAIT_AND => word & self.value != 0,
            _ => !(word | self.value) & mask != 0,
        }
    }

    fn read(&self, gpu: &'static Gpu, allocation: &Allocation) -> Result<u64> {
        if allocation.kind.is_on_host() {
            // SAFETY: an aligned word inside host memory that `allocation` keeps mapped.
            return Ok(unsafe {
                match self.size {
                    4 => AtomicU32::from_ptr(self.address as *mut u32).load(Acquire).into(),
                    _ => AtomicU64::from_ptr(self.address as *mut u64).load(Acquire),
                }
            });
        }
        let mut word = 0u64;
        let (to, from) = (Region::linear(&raw mut word as u64), Region::linear(self.address));
        let copier = allocation.copier(gpu, Access::Read)?;
        // SAFETY: the destination is `word`, which holds either size.
        unsafe { copier.download(to, from, Extent::linear(self.size.into())) }?;
        Ok(word)
    }
}

/// A stream's wait for a word.
struct ValueWait {
    operation: FlagOperation,
    gpu: &'static Gpu,
    allocation: Arc<Allocation>,
    /// When the word was first read. The longer ago, the longer the pauses.
    since: Cell<Option<Instant>>,
    next_look: Cell<Instant>,
}

impl ValueWait {
    fn plan_next_look(&self, now: Instant, device_waits: u32) {
        let since = self.since.get().unwrap_or(now);
        self.since.set(Some(since));
        let crowding =
            if self.allocation.kind.is_on_host() { 1 } else { device_waits.div_ceil(COPIES_PER_PAUSE) };
        self.next_look.set(now + ((now - since) / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE * crowding));
    }
}

impl Condition for ValueWait {
    fn wait_any(all: &[Self], limit: Duration, _: &dyn Fn() -> bool) -> Result<Vec<(usize, Result)>> {
        if let Some(first) = all.iter().map(|wait| wait.next_look.get()).min() {
            std::thread::park_timeout(first.saturating_duration_since(Instant::now()).min(limit));
        }
        let device_waits = all.iter().filter(|wait| !wait.allocation.kind.is_on_host()).count() as u32;
        let now = Instant::now();
        let mut ended = Vec::new();
        for (position, wait) in all.iter().enumerate() {
            // A word in host memory costs only a load, so all of those share one wake-up.
            if !wait.allocation.kind.is_on_host() && wait.next_look.get() > now {
                continue;
            }
            match wait.operation.read(wait.gpu, &wait.allocation) {
                Ok(word) if !wait.operation.is_met_by(word) => wait.plan_next_look(now, device_waits),
                outcome => ended.push((position, outcome.map(drop))),
            }
        }
        Ok(ended)
    }

    fn interrupt(&self, poller: &Thread) {
        poller.unpark();
    }
}

impl fmt::Display for ValueWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the value at {:#x}", self.operation.address)
    }
}
