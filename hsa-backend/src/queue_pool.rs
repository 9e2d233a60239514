//! Which hardware queue a channel gets.
//!
//! A queue costs 20 to 70 MiB, so a channel takes an idle one if it can, whoever used it last. Only
//! when all are busy is another made, and past the limit busy channels share.
//!
//! A queue whose last packet has no signal may be idle without our knowing. Sharing at random could
//! then put a channel behind an endless kernel while other queues are free. So the queues are sealed
//! first, and the channel is told to come back when one of the seals is complete.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::aql::{AqlQueue, Ring};
use crate::reclaim::{LOOKS_TO_DESTROY, LOOKS_TO_FREE_SCRATCH};
use crate::{Busy, BusyCause, Error, Gpu, Result, Signal};

/// Queues past the limit for the runtime's own work, which must not sit behind an endless kernel.
const URGENT_RESERVE: usize = 2;
/// How often a channel waits for an idle queue before it shares one. Others may win each time.
const MOST_WAITS: u32 = 4;
/// A queue with no more packets than this ahead of it may be idle: a seal, and the packet before it.
const SHORT_BACKLOG: u64 = 2;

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

/// A channel's request for a queue.
pub(crate) struct Request<'a> {
    pub class: &'a QueueClass,
    /// Whether it may go past the limit.
    pub is_urgent: bool,
    /// How often it has been told to come back.
    pub waits: u32,
}

struct Entry {
    queue: &'static AqlQueue,
    /// `None` while the place is vacant.
    class: Option<QueueClass>,
    /// The read index when a queue to share was last chosen.
    last_read_index: u64,
    /// The write index when the queue was last aged, and the number of looks that have found it there.
    last_write_index: u64,
    quiet_looks: u32,
}

impl Entry {
    fn serves(&self, class: &QueueClass) -> bool {
        self.class.as_ref() == Some(class)
    }

    fn lock_if_idle(&self) -> Option<Ring> {
        self.queue.lock().filter(Ring::is_idle)
    }

    /// Dropping the result destroys the queue.
    fn vacate_if_idle(&mut self) -> Option<impl Sized + use<>> {
        let queue = self.queue.take_if_idle()?;
        self.class = None;
        Some(queue)
    }
}

#[derive(Default)]
pub(crate) struct QueuePool {
    /// Taken before a queue's lock, never after.
    entries: Mutex<Vec<Entry>>,
}

impl QueuePool {
    pub fn all(&self) -> Vec<&'static AqlQueue> {
        self.entries.lock().iter().map(|entry| entry.queue).collect()
    }

    pub fn take(&self, gpu: &'static Gpu, request: Request<'_>) -> Result<Ring> {
        let class = request.class;
        let mut entries = self.entries.lock();
        if let Some(mut ring) = find_idle(&mut entries, class)? {
            // This tells the queue's last user that its work is done.
            ring.seal()?;
            return Ok(ring);
        }
        let mut seals: Vec<Signal> = Vec::new();
        let mut may_be_idle = false;
        for mut ring in
            entries.iter().filter(|entry| entry.serves(class)).filter_map(|entry| entry.queue.lock())
        {
            seals.push(ring.seal()?);
            may_be_idle |= ring.backlog() <= SHORT_BACKLOG;
        }
        let limit = match class {
            QueueClass::Cooperative => 1,
            _ if request.is_urgent => gpu.system().options.max_queues + URGENT_RESERVE,
            _ => gpu.system().options.max_queues,
        };
        if seals.len() < limit {
            match create(gpu, &mut entries, class) {
                Err(Error::Kernel(error)) if error.is_exhaustion() && !seals.is_empty() => {
                    log::info!("sharing a queue: {error}");
                }
                outcome => return outcome,
            }
        }
        if may_be_idle && seals.len() > 1 && request.waits < MOST_WAITS {
            return Err(Busy::error(BusyCause::NoIdleQueue, seals));
        }
        Ok(least_busy(&mut entries, class))
    }

    /// Takes one look at the queues, and gives back what has long been unused. Returns whether later
    /// looks could give back more.
    pub fn age(&self) -> bool {
        let mut destroyed = Vec::new();
        let mut has_more = false;
        let mut entries = self.entries.lock();
        let kept = position_to_keep(&entries);
        for (position, entry) in entries.iter_mut().enumerate() {
            let Some(mut ring) = entry.queue.lock() else { continue };
            let stays = kept == Some(position);
            if stays && ring.scratch_bytes() == 0 {
                continue;
            }
            has_more = true;
            if ring.write_index() == entry.last_write_index {
                entry.quiet_looks = entry.quiet_looks.saturating_add(1);
                // Without a seal, the next look could not tell either.
                ring.seal().ok();
            } else {
                entry.quiet_looks = 0;
            }
            entry.last_write_index = ring.write_index();
            if entry.quiet_looks >= LOOKS_TO_FREE_SCRATCH {
                ring.release_scratch();
            }
            drop(ring);
            if entry.quiet_looks >= LOOKS_TO_DESTROY && !stays {
                destroyed.extend(entry.vacate_if_idle());
            }
        }
        // The ioctls run outside the lock.
        drop(entries);
        has_more
    }

    pub fn destroy_idle(&self) {
        let mut entries = self.entries.lock();
        let kept = position_to_keep(&entries);
        let others = entries.iter_mut().enumerate().filter(|(position, _)| kept != Some(*position));
        let destroyed: Vec<_> = others.filter_map(|(_, entry)| entry.vacate_if_idle()).collect();
        drop(entries);
        drop(destroyed);
    }
}

/// One ordinary queue always stays, so that occasional work does not pay for making it.
fn position_to_keep(entries: &[Entry]) -> Option<usize> {
    entries.iter().position(|entry| entry.serves(&QueueClass::Plain(Priority::Normal)))
}

fn create(gpu: &'static Gpu, entries: &mut Vec<Entry>, class: &QueueClass) -> Result<Ring> {
    let position = entries.iter().position(|entry| entry.class.is_none()).unwrap_or(entries.len());
    let queue = entries.get(position).map_or_else(|| AqlQueue::vacant(gpu), |entry| entry.queue);
    let vacant = Entry { queue, class: None, last_read_index: 0, last_write_index: 0, quiet_looks: 0 };
    match entries.get_mut(position) {
        Some(entry) => *entry = vacant,
        None => entries.push(vacant),
    }
    let ring = queue.create(class)?;
    entries[position].class = Some(class.clone());
    if entries.len() > 1 {
        gpu.reclaimer.start(gpu);
    }
    Ok(ring)
}

fn find_idle(entries: &mut [Entry], class: &QueueClass) -> Result<Option<Ring>> {
    if let Some(ring) = entries.iter().filter(|entry| entry.serves(class)).find_map(Entry::lock_if_idle) {
        return Ok(Some(ring));
    }
    let QueueClass::Masked(mask) = class else { return Ok(None) };
    for entry in entries.iter_mut().filter(|entry| matches!(entry.class, Some(QueueClass::Masked(_)))) {
        if let Some(mut ring) = entry.lock_if_idle() {
            ring.change_mask(mask)?;
            entry.class = Some(class.clone());
            return Ok(Some(ring));
        }
    }
    Ok(None)
}

/// Prefers a queue that has moved since the last choice: one that has not may be in an endless kernel.
fn least_busy(entries: &mut [Entry], class: &QueueClass) -> Ring {
    let candidates = entries.iter_mut().filter(|entry| entry.serves(class)).filter_map(|entry| {
        let ring = entry.queue.lock()?;
        let read_index = ring.read_index();
        let is_stuck = std::mem::replace(&mut entry.last_read_index, read_index) == read_index;
        Some((entry.queue, (is_stuck, ring.backlog())))
    });
    // Of equals, the newest: the oldest queue has been busy longest.
    let chosen = candidates.rev().min_by_key(|(_, load)| *load);
    chosen.and_then(|(queue, _)| queue.lock()).expect("the class has a queue")
}
