//! `hipStreamWriteValue` and `hipStreamWaitValue`: words of memory that a stream writes, or waits
//! for.
//!
//! Nothing interrupts when a word changes, so a wait polls. It does that on the host, with the
//! stream held, because a polling kernel would block every stream that shares its queue.

use std::cell::Cell;
use std::fmt;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, LazyLock};
use std::thread::Thread;
use std::time::{Duration, Instant};

use coxa_core::memory::Allocation;
use coxa_core::work::{Condition, HostStep, Poller};
use device_rocm::Access;
use hsa_backend::{Extent, Gpu, Region};

use super::fill::Fill;
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::stream::Stream;

const SHORTEST_PAUSE: Duration = Duration::from_micros(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);
/// Reading a word in device memory takes a copy. With more such waits than this, each pauses
/// longer.
const COPIES_PER_PAUSE: u32 = 4;

static POLLER: LazyLock<Arc<Poller<ValueWait>>> = LazyLock::new(Arc::default);

/// How a masked word is compared with the value.
#[derive(Clone, Copy)]
pub enum Comparison {
    AtLeast,
    Equal,
    /// Some bit is set in both.
    And,
    /// Some bit of the mask is set in neither.
    Nor,
}

#[derive(Clone, Copy)]
pub enum ValueAction {
    Write,
    Wait { comparison: Comparison, mask: u64 },
}

#[derive(Clone, Copy)]
pub struct ValueOperation {
    pub address: u64,
    /// 4 or 8 bytes.
    pub size: u32,
    pub value: u64,
    pub action: ValueAction,
}

impl ValueOperation {
    /// The allocation that the word is in.
    pub fn resolve(&self, runtime: &Runtime) -> Result<Arc<Allocation>> {
        let Self { address, size, .. } = *self;
        ensure!(
            address.is_multiple_of(size.into()),
            InvalidValue,
            "{address:#x} is not aligned to {size} bytes"
        );
        runtime.memory.get_range(address, size.into())
    }

    /// # Safety
    ///
    /// The word must be the caller's to write, and stay allocated until the stream is past the
    /// operation.
    pub unsafe fn submit(self, runtime: &Runtime, stream: &Stream) -> Result {
        let allocation = self.resolve(runtime)?;
        let ValueAction::Wait { comparison, mask } = self.action else {
            // The first marker makes the earlier work visible to whoever sees the word. The second
            // gets the word itself out of the GPU's caches.
            stream.record()?;
            // SAFETY: the caller's promise.
            unsafe {
                Fill::linear(self.address, self.value, self.size, 1).submit(runtime, stream)
            }?;
            stream.record()?;
            return Ok(());
        };
        let wait = ValueWait {
            operation: self,
            comparison,
            mask,
            gpu: stream.gpu(),
            allocation,
            first_look: Cell::new(None),
            next_look: Cell::new(Instant::now()),
        };
        // The wait starts after the stream's earlier work, which may still change the word.
        Ok(stream.enqueue_host(HostStep::wait(POLLER.clone(), wait).after_gpu())?)
    }
}

/// A stream's wait for a word.
struct ValueWait {
    operation: ValueOperation,
    comparison: Comparison,
    mask: u64,
    gpu: &'static Gpu,
    allocation: Arc<Allocation>,
    first_look: Cell<Option<Instant>>,
    next_look: Cell<Instant>,
}

impl ValueWait {
    fn is_in_device_memory(&self) -> bool {
        !self.allocation.kind.is_on_host()
    }

    fn is_met(&self) -> coxa_core::Result<bool> {
        let word = self.read()? & self.mask;
        let value = self.operation.value;
        Ok(match self.comparison {
            Comparison::AtLeast => word >= value,
            Comparison::Equal => word == value,
            Comparison::And => word & value != 0,
            Comparison::Nor => !(word | value) & self.mask != 0,
        })
    }

    fn read(&self) -> coxa_core::Result<u64> {
        let ValueOperation { address, size, .. } = self.operation;
        if !self.is_in_device_memory() {
            // SAFETY: the word is aligned, and inside host memory that `allocation` keeps mapped.
            return Ok(unsafe {
                match size {
                    4 => AtomicU32::from_ptr(address as *mut u32)
                        .load(Acquire)
                        .into(),
                    _ => AtomicU64::from_ptr(address as *mut u64).load(Acquire),
                }
            });
        }
        let gpu = self.allocation.copying_gpu(self.gpu, Access::Read)?;
        let mut word = 0u64;
        let to = Region::linear(&raw mut word as u64);
        // SAFETY: the destination is `word`, which holds either size, and `allocation` keeps the
        // source.
        unsafe { gpu.download(to, Region::linear(address), Extent::linear(size.into())) }?;
        Ok(word)
    }

    /// The pause is a quarter of the time waited so far, so polling adds at most that much to a
    /// wait.
    fn plan_next_look(&self, now: Instant, waits_in_device_memory: u32) {
        let first_look = self.first_look.get().unwrap_or(now);
        self.first_look.set(Some(first_look));
        let mut longest = LONGEST_PAUSE;
        if self.is_in_device_memory() {
            longest *= waits_in_device_memory.div_ceil(COPIES_PER_PAUSE);
        }
        self.next_look
            .set(now + ((now - first_look) / 4).clamp(SHORTEST_PAUSE, longest));
    }
}

impl Condition for ValueWait {
    fn wait_any(
        all: &[Self],
        limit: Duration,
        _: &dyn Fn() -> bool,
    ) -> coxa_core::Result<Vec<(usize, coxa_core::Result)>> {
        if let Some(next_look) = all.iter().map(|wait| wait.next_look.get()).min() {
            std::thread::park_timeout(
                next_look
                    .saturating_duration_since(Instant::now())
                    .min(limit),
            );
        }
        let waits_in_device_memory =
            all.iter().filter(|wait| wait.is_in_device_memory()).count() as u32;
        let now = Instant::now();
        let mut ended = Vec::new();
        for (position, wait) in all.iter().enumerate() {
            // A word in host memory costs only a load, so all of those are read at every wake-up.
            if wait.is_in_device_memory() && wait.next_look.get() > now {
                continue;
            }
            match wait.is_met() {
                Ok(false) => wait.plan_next_look(now, waits_in_device_memory),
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
