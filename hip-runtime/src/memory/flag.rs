//! Words of memory that a stream writes, or waits for.
//!
//! Nothing interrupts when a word changes, so a wait polls. It does that on the host, with the
//! stream held: a polling kernel would block every stream that shares its queue.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::time::Duration;

use device_rocm::Access;
use hsa_backend::{Channel, Extent, Gpu, Region, Stall};

use super::{Allocation, Fill};
use crate::error::{Result, ensure};
use crate::runtime::Runtime;
use crate::stream::{HostStep, Stream};

const LONGEST_PAUSE: Duration = Duration::from_millis(2);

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
            self.wait.is_none_or(|(condition, _)| condition < 4),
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

    pub fn submit(self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        let allocation = self.resolve(runtime)?;
        let Some((condition, mask)) = self.wait else {
            // Whoever sees the word must see the work before it, and the word must leave the caches.
            stream.record(false)?;
            self.fill().submit(runtime, stream)?;
            return stream.record(false).map(drop);
        };
        let (what, gpu) = (format!("the value at {:#x}", self.address), stream.gpu());
        stream.enqueue_host(HostStep::task(what.clone(), move || {
            let mut pause = Duration::from_micros(5);
            runtime.system.wait_outside(&|| Stall { what: what.clone(), progress: 0 }, |_| {
                let (word, wanted) = (self.read(gpu, &allocation)? & mask, self.value);
                let is_met =
                    [word >= wanted, word == wanted, word & wanted != 0, !(word | wanted) & mask != 0]
                        [condition as usize];
                if !is_met {
                    std::thread::sleep(pause);
                    pause = (pause + pause / 4).min(LONGEST_PAUSE);
                }
                Ok(is_met)
            })
        }))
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
        let mut channel = Channel::urgent(allocation.copier(gpu, Access::Read)?);
        // SAFETY: the destination is `word`, which holds either size.
        unsafe { channel.download(to, from, Extent::linear(self.size.into())) }?;
        Ok(word)
    }
}
