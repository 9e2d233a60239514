//! Which hardware queue a channel gets.
//!
//! A queue costs 20 to 70 MiB, so a channel takes an idle one if it can, whoever used it last. Only
//! when all are busy is another made, and past the limit busy channels share.

use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use parking_lot::Mutex;

use crate::aql::{AqlQueue, Ring};
use crate::{Error, Gpu, Result};

/// Queues past the limit for the runtime's own work, which must not sit behind an endless kernel.
const URGENT_RESERVE: usize = 2;

/// How the GPU's scheduler ranks a queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    /// Runs when others let it.
    Low,
    /// The default.
    Normal,
    /// Runs first.
    High,
}

/// What a queue must be like to serve a channel.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum QueueClass {
    /// An ordinary queue.
    Plain(Priority),
    /// One that runs on these multiprocessors only.
    Masked(Arc<[u32]>),
    /// The GPU's one queue for grids whose workgroups wait for each other.
    Cooperative,
}

impl QueueClass {
    pub(crate) fn kfd_priority(&self) -> u32 {
        match self {
            Self::Plain(Priority::Low) => 3,
            Self::Plain(Priority::High) => 15,
            _ => 7,
        }
    }
}

struct Entry {
    queue: &'static AqlQueue,
    class: QueueClass,
    /// The read index when a queue to share was last chosen.
    seen_at: u64,
}

#[derive(Default)]
pub(crate) struct QueuePool {
    entries: Mutex<Vec<Entry>>,
}

impl QueuePool {
    pub fn all(&self) -> Vec<&'static AqlQueue> {
        self.entries.lock().iter().map(|entry| entry.queue).collect()
    }

    pub fn take(&self, gpu: &'static Gpu, class: &QueueClass, urgent: bool) -> Result<Ring> {
        loop {
            let mut entries = self.entries.lock();
            if let Some(ring) = idle(&mut entries, class)? {
                ring.queue.handovers.fetch_add(1, Release);
                return Ok(ring);
            }
            // Work without a final signal may be long done. This finds out, for the next taker.
            entries.iter().filter_map(|entry| entry.queue.try_lock()).for_each(|mut ring| ring.seal());
            let count = entries.iter().filter(|entry| entry.class == *class).count();
            let limit = match class {
                QueueClass::Cooperative => 1,
                _ => gpu.system().options.max_queues + if urgent { URGENT_RESERVE } else { 0 },
            };
            if count < limit {
                match AqlQueue::create(gpu, class) {
                    Ok(queue) => {
                        entries.push(Entry { queue, class: class.clone(), seen_at: 0 });
                        return Ok(queue.lock());
                    }
                    Err(Error::Kernel(error)) if error.is_exhaustion() && count > 0 => {
                        log::info!("sharing a queue: {error}")
                    }
                    Err(error) => return Err(error),
                }
            }
            let queue = least_busy(&mut entries, class);
            // Its user may hold the lock while waiting for room.
            drop(entries);
            let ring = queue.lock();
            if ring.class() == class {
                return Ok(ring);
            }
        }
    }
}

fn idle(entries: &mut [Entry], class: &QueueClass) -> Result<Option<Ring>> {
    let lock_if_idle = |queue: &'static AqlQueue| {
        queue.is_idle().then(|| queue.try_lock()).flatten().filter(|_| queue.is_idle())
    };
    if let Some(ring) =
        entries.iter().filter(|entry| entry.class == *class).find_map(|entry| lock_if_idle(entry.queue))
    {
        return Ok(Some(ring));
    }
    let QueueClass::Masked(mask) = class else { return Ok(None) };
    for entry in entries.iter_mut().filter(|entry| matches!(entry.class, QueueClass::Masked(_))) {
        if let Some(mut ring) = lock_if_idle(entry.queue) {
            ring.change_mask(mask)?;
            entry.class = class.clone();
            return Ok(Some(ring));
        }
    }
    Ok(None)
}

/// Prefers a queue that has moved since the last choice: one that has not may be in an endless kernel.
fn least_busy(entries: &mut [Entry], class: &QueueClass) -> &'static AqlQueue {
    let candidates = entries.iter_mut().filter(|entry| entry.class == *class).map(|entry| {
        let read_index = entry.queue.read_index();
        let stuck = std::mem::replace(&mut entry.seen_at, read_index) == read_index;
        (entry.queue, (stuck, entry.queue.backlog()))
    });
    // Of equals, the newest: the oldest queue has been busy longest.
    candidates.rev().min_by_key(|(_, load)| *load).expect("the class has a queue").0
}
