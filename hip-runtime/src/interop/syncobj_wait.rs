//! The waits of all streams for one GPU's syncobjs. One thread waits for any of them, in one ioctl.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::Thread;
use std::time::Duration;

use coxa_core::work::{Condition, HostStep, Poller};
use coxa_core::{MAX_GPUS, Result};
use device_rocm::Syncobj;
use hsa_backend::Gpu;
use once_cell::sync::OnceCell;

/// What a stream waits for.
pub enum Awaited {
    /// A point of a timeline semaphore.
    Point(u64),
    /// A fence that was taken out of a binary semaphore.
    Fence,
    /// A signal of a binary semaphore that has not been submitted yet. The wait resets the
    /// semaphore when it ends.
    NextSignal(#[expect(dead_code, reason = "it counts the wait until it is dropped")] EarlyWait),
}

/// Counts one wait for a binary semaphore's next signal, for as long as it exists.
pub struct EarlyWait(Arc<AtomicUsize>);

impl EarlyWait {
    pub fn new(count: Arc<AtomicUsize>) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for EarlyWait {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

pub struct SyncobjWaits {
    poller: Arc<Poller<SyncobjWait>>,
    /// The ioctl waits for this too. Signalling it ends the ioctl, so that a new wait can join the
    /// next one.
    interrupter: Syncobj,
}

impl SyncobjWaits {
    pub fn of(gpu: &Gpu) -> Result<&'static Self> {
        static ALL: [OnceCell<SyncobjWaits>; MAX_GPUS] = [const { OnceCell::new() }; MAX_GPUS];
        ALL[gpu.index()].get_or_try_init(|| {
            Ok(Self {
                poller: Arc::default(),
                interrupter: Syncobj::create(gpu.vm().gem_file()?)?,
            })
        })
    }

    /// A step that waits for a syncobj. `semaphore` is the handle that the application knows it by.
    pub fn step(
        &'static self,
        semaphore: u64,
        syncobj: Arc<Syncobj>,
        awaited: Awaited,
    ) -> HostStep {
        let wait = SyncobjWait {
            semaphore,
            syncobj,
            awaited,
            interrupter: &self.interrupter,
        };
        HostStep::wait(self.poller.clone(), wait)
    }
}

struct SyncobjWait {
    semaphore: u64,
    syncobj: Arc<Syncobj>,
    awaited: Awaited,
    interrupter: &'static Syncobj,
}

impl SyncobjWait {
    /// The kernel takes point 0 to mean the binary payload.
    fn point(&self) -> u64 {
        match self.awaited {
            Awaited::Point(point) => point,
            Awaited::Fence | Awaited::NextSignal(_) => 0,
        }
    }

    fn end(&self) -> Result {
        if let Awaited::NextSignal(_) = self.awaited {
            self.syncobj.reset()?;
        }
        Ok(())
    }
}

impl Condition for SyncobjWait {
    fn wait_any(
        all: &[Self],
        limit: Duration,
        _: &dyn Fn() -> bool,
    ) -> Result<Vec<(usize, Result)>> {
        let interrupter = all[0].interrupter;
        let mut points: Vec<_> = all
            .iter()
            .map(|wait| (&*wait.syncobj, wait.point()))
            .collect();
        points.push((interrupter, 0));
        let Some(first) = Syncobj::wait_any(&points, limit)? else {
            return Ok(Vec::new());
        };
        let Some(signalled) = all.get(first) else {
            interrupter.reset()?;
            return Ok(Vec::new());
        };
        let mut ended = vec![(first, signalled.end())];
        // The ioctl names only one, but a timeline that has reached a point has passed all earlier
        // ones too.
        if let Awaited::Point(reached) = signalled.awaited {
            for (position, other) in all.iter().enumerate().skip(first + 1) {
                if other.semaphore == signalled.semaphore && other.point() <= reached {
                    ended.push((position, Ok(())));
                }
            }
        }
        Ok(ended)
    }

    fn interrupt(&self, _: &Thread) {
        if let Err(error) = self.interrupter.signal() {
            log::warn!("a wait for {self} starts late: {error}");
        }
    }
}

impl fmt::Display for SyncobjWait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.awaited {
            Awaited::Point(value) => write!(
                f,
                "timeline semaphore {:#x} to reach {value}",
                self.semaphore
            ),
            Awaited::Fence | Awaited::NextSignal(_) => {
                write!(f, "binary semaphore {:#x}", self.semaphore)
            }
        }
    }
}
