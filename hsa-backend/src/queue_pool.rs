//! Which hardware queue a channel gets.
//!
//! A queue costs 20 to 70 MiB, so a channel takes an idle one if it can, whoever used it last. Only
//! when all are busy is another made, and past the limit busy channels share.
//!
//! A queue whose last packet has no signal may be idle without our knowing. Sharing at random could
//! then put a channel behind an endless kernel while other queues are free. So the queues are sealed
//! first, and the channel is told to come back when one of the seals is complete.
//!
//! A GPU runs only so many queues at once. With one more, even an idle one, the scheduler runs them all
//! in turns (`pm_calc_rlib_size`). So there is a limit over all classes too. At that limit idle queues
//! change class, and priorities share. One of the GPU's queues is left for the runtime's own work.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::aql::{AqlQueue, Ring};
use crate::reclaim::{LOOKS_TO_DESTROY, LOOKS_TO_FREE_SCRATCH};
use crate::{Busy, BusyCause, Error, Gpu, Result, Signal};

/// The queues of one class, unless the user says otherwise.
const DEFAULT_QUEUES_PER_CLASS: usize = 8;
/// The queues of the class [`QueueClass::Reserve`].
const RESERVE_QUEUES: usize = 1;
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
    /// Where urgent channels go when ordinary queues are busy. No kernel of the application's gets in.
    Reserve,
}

impl QueueClass {
    pub(crate) fn kfd_priority(&self) -> u32 {
        match self {
            Self::Plain(Priority::Low) => 3,
            Self::Plain(Priority::High) => 15,
            _ => 7,
        }
    }

    /// Whether work that wants this class is still right, if not as prompt, on a queue of `other`.
    fn can_share(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Self::Plain(_), Self::Plain(_)))
    }
}

/// A channel's request for a queue.
pub(crate) struct Request<'a> {
    pub class: &'a QueueClass,
    /// Whether it may use the reserve.
    pub is_urgent: bool,
    /// How often it has been told to come back.
    pub waits: u32,
}

struct Entry {
    queue: &'static AqlQueue,
    /// `None` while the place is vacant.
    class: Option<QueueClass>,
    /// The class that starved until this queue drained, and that alone may take it next.
    held_for: Option<QueueClass>,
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

    /// Whether it has a queue that counts against the limit over all classes.
    fn is_for_streams(&self) -> bool {
        self.class.as_ref().is_some_and(|class| *class != QueueClass::Reserve)
    }

    fn is_open_to(&self, class: &QueueClass) -> bool {
        self.held_for.as_ref().is_none_or(|holder| holder == class)
    }

    fn reopen(&mut self) {
        self.held_for = None;
        if let Some(mut ring) = self.queue.lock() {
            ring.reopen();
        }
    }

    fn lock_if_idle(&self) -> Option<Ring> {
        self.queue.lock().filter(Ring::is_idle)
    }

    /// Returns whether it did. This runs under the pool's lock, so that no other queue is made while
    /// this one still counts for the GPU.
    fn destroy_if_idle(&mut self) -> bool {
        let was_idle = self.queue.take_if_idle().is_some();
        if was_idle {
            self.class = None;
            self.held_for = None;
        }
        was_idle
    }
}

#[derive(Default)]
pub(crate) struct QueuePool {
    /// Taken before a queue's lock, never after.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: Vec<Entry>,
    /// A class that has no queue, and can neither make nor share one. It gets the next that drains.
    starved: Option<QueueClass>,
}

impl QueuePool {
    pub fn all(&self) -> Vec<&'static AqlQueue> {
        self.state.lock().entries.iter().map(|entry| entry.queue).collect()
    }

    pub fn take(&self, gpu: &'static Gpu, request: Request<'_>) -> Result<Ring> {
        let mut state = self.state.lock();
        state.hold_for_starved();
        let mut ring = if request.is_urgent {
            state.take_urgently(gpu, request.class)?
        } else {
            state.take(gpu, &request)?
        };
        ring.reopen();
        Ok(ring)
    }

    /// Takes one look at the queues, and gives back what has long been unused. Returns whether later
    /// looks could give back more.
    pub fn age(&self) -> bool {
        let mut has_more = false;
        let mut state = self.state.lock();
        let kept = position_to_keep(&state.entries);
        for (position, entry) in state.entries.iter_mut().enumerate() {
            // The channel that starved may have been dropped. One that still waits will ask again.
            entry.held_for = None;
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
                entry.destroy_if_idle();
            }
        }
        has_more
    }

    pub fn destroy_idle(&self) {
        let mut state = self.state.lock();
        let kept = position_to_keep(&state.entries);
        let others = state.entries.iter_mut().enumerate().filter(|(position, _)| kept != Some(*position));
        for (_, entry) in others {
            entry.destroy_if_idle();
        }
    }
}

impl State {
    fn take(&mut self, gpu: &'static Gpu, request: &Request<'_>) -> Result<Ring> {
        let class = request.class;
        if let Some(ring) = self.take_idle(class)? {
            return Ok(ring);
        }
        let own = self.count(|entry| entry.serves(class));
        let may_have_more = own < class_limit(gpu, class);
        let is_at_total_limit = self.count(Entry::is_for_streams) >= total_limit(gpu);
        let takes_from_others = may_have_more && is_at_total_limit;
        if takes_from_others && let Some(ring) = self.convert_idle(gpu, class)? {
            return Ok(ring);
        }

        let is_candidate = |entry: &&Entry| {
            entry.is_open_to(class) && (entry.serves(class) || takes_from_others && entry.is_for_streams())
        };
        let mut seals: Vec<Signal> = Vec::new();
        let mut may_be_idle = false;
        for mut ring in self.entries.iter().filter(is_candidate).filter_map(|entry| entry.queue.lock()) {
            seals.push(ring.seal()?);
            may_be_idle |= ring.backlog() <= SHORT_BACKLOG;
        }
        if may_have_more && !is_at_total_limit {
            match create(gpu, &mut self.entries, class) {
                Err(Error::Kernel(error)) if error.is_exhaustion() && !seals.is_empty() => {
                    log::info!("sharing a queue: {error}");
                }
                outcome => return outcome,
            }
        }
        let can_share = self.count(|entry| may_share(entry, class)) > 0;
        let awaits_idle_queue = may_be_idle && seals.len() > 1 && request.waits < MOST_WAITS;
        // Sharing now would keep the queues from draining for the class that starves.
        let gives_way = self.starved.is_some() && !seals.is_empty();
        if can_share && (awaits_idle_queue || gives_way) {
            return Err(Busy::error(BusyCause::NoIdleQueue, seals));
        }
        let shares_priorities = takes_from_others || self.count(|entry| is_own(entry, class)) == 0;
        let is_shareable =
            |entry: &Entry| if shares_priorities { may_share(entry, class) } else { is_own(entry, class) };
        if let Some(mut ring) = least_busy(&mut self.entries, is_shareable) {
            ring.seal()?;
            return Ok(ring);
        }
        if seals.is_empty() {
            // Every queue that would do is held for another class, which can drain one again.
            self.entries.iter_mut().for_each(Entry::reopen);
            return self.take(gpu, request);
        }
        self.starve(class)?;
        Err(Busy::error(BusyCause::NoIdleQueue, seals))
    }

    /// Never shares with a stream while the reserve can be had.
    fn take_urgently(&mut self, gpu: &'static Gpu, class: &QueueClass) -> Result<Ring> {
        let reserve = &QueueClass::Reserve;
        for class in [class, reserve] {
            if let Some(ring) = self.take_idle(class)? {
                return Ok(ring);
            }
        }
        // Seals let the next request find out which queues are idle.
        for entry in self.entries.iter().filter(|entry| entry.serves(class) || entry.serves(reserve)) {
            entry.queue.lock().map(|mut ring| ring.seal()).transpose()?;
        }
        let has_room = self.count(|entry| entry.serves(class)) < class_limit(gpu, class)
            && self.count(Entry::is_for_streams) < total_limit(gpu);
        let has_reserve = self.count(|entry| entry.serves(reserve)) >= RESERVE_QUEUES;
        let mut refusal = None;
        if has_room || !has_reserve {
            match create(gpu, &mut self.entries, if has_room { class } else { reserve }) {
                Err(Error::Kernel(error)) if error.is_exhaustion() => refusal = Some(error),
                outcome => return outcome,
            }
        }
        if let Some(ring) = least_busy(&mut self.entries, |entry| entry.serves(reserve)) {
            return Ok(ring);
        }
        let error = refusal.expect("there is a reserve unless making a queue has failed");
        log::info!("sharing a queue: {error}");
        least_busy(&mut self.entries, |entry| may_share(entry, class)).ok_or(error.into())
    }

    fn count(&self, is_counted: impl Fn(&Entry) -> bool) -> usize {
        self.entries.iter().filter(|entry| is_counted(entry)).count()
    }

    /// An idle queue of the class, or with another mask.
    fn take_idle(&mut self, class: &QueueClass) -> Result<Option<Ring>> {
        for entry in self.entries.iter_mut().filter(|entry| is_own(entry, class)) {
            if let Some(mut ring) = entry.lock_if_idle() {
                // This tells the queue's last user that its work is done.
                ring.seal()?;
                entry.held_for = None;
                return Ok(Some(ring));
            }
        }
        if !matches!(class, QueueClass::Masked(_)) {
            return Ok(None);
        }
        self.change_idle(class, |other| matches!(other, QueueClass::Masked(_)))
    }

    /// Makes a queue of `class` out of an idle one of another.
    fn convert_idle(&mut self, gpu: &'static Gpu, class: &QueueClass) -> Result<Option<Ring>> {
        let is_changeable =
            |class: &QueueClass| matches!(class, QueueClass::Plain(_) | QueueClass::Masked(_));
        if is_changeable(class)
            && let Some(ring) = self.change_idle(class, is_changeable)?
        {
            return Ok(Some(ring));
        }
        // The global wave sync unit stays with a queue for its life, as in AMD's runtime.
        let mut others =
            self.entries.iter_mut().filter(|entry| entry.is_for_streams() && entry.is_open_to(class));
        if !others.any(|entry| entry.destroy_if_idle()) {
            return Ok(None);
        }
        create(gpu, &mut self.entries, class).map(Some)
    }

    fn change_idle(
        &mut self,
        class: &QueueClass,
        is_source: impl Fn(&QueueClass) -> bool,
    ) -> Result<Option<Ring>> {
        for entry in &mut self.entries {
            if entry.is_open_to(class)
                && entry.class.as_ref().is_some_and(&is_source)
                && let Some(mut ring) = entry.lock_if_idle()
            {
                ring.seal()?;
                let outcome = ring.change_class(class);
                entry.class = Some(ring.class().clone());
                entry.held_for = None;
                return outcome.map(|()| Some(ring));
            }
        }
        Ok(None)
    }

    /// Keeps new work out of the streams' queues, since busy streams would never let one drain.
    fn starve(&mut self, class: &QueueClass) -> Result<()> {
        self.starved.get_or_insert_with(|| class.clone());
        for entry in self.entries.iter().filter(|entry| entry.is_for_streams()) {
            if let Some(mut ring) = entry.queue.lock() {
                ring.seal()?;
                ring.close();
            }
        }
        Ok(())
    }

    /// Sets a drained queue aside for the class that starves, and reopens the others.
    fn hold_for_starved(&mut self) {
        if self.starved.is_none() {
            return;
        }
        let is_free = |entry: &Entry| entry.is_for_streams() && entry.held_for.is_none();
        let drained = self.entries.iter_mut().find(|entry| is_free(entry) && entry.lock_if_idle().is_some());
        let Some(drained) = drained else { return };
        drained.held_for = self.starved.take();
        self.entries.iter_mut().filter(|entry| is_free(entry)).for_each(Entry::reopen);
    }
}

fn is_own(entry: &Entry, class: &QueueClass) -> bool {
    entry.serves(class) && entry.is_open_to(class)
}

fn may_share(entry: &Entry, class: &QueueClass) -> bool {
    entry.is_open_to(class) && entry.class.as_ref().is_some_and(|other| class.can_share(other))
}

fn class_limit(gpu: &Gpu, class: &QueueClass) -> usize {
    match class {
        QueueClass::Cooperative => 1,
        _ => gpu.system().options.max_queues.unwrap_or(DEFAULT_QUEUES_PER_CLASS),
    }
}

/// The queues that streams may have over all classes. A user who asks for more needs that many kernels
/// to run side by side, if only in turns.
fn total_limit(gpu: &Gpu) -> usize {
    let at_once = (gpu.node().compute_queues as usize).saturating_sub(RESERVE_QUEUES).max(1);
    at_once.max(gpu.system().options.max_queues.unwrap_or(0))
}

/// One ordinary queue always stays, so that occasional work does not pay for making it.
fn position_to_keep(entries: &[Entry]) -> Option<usize> {
    entries.iter().position(|entry| entry.serves(&QueueClass::Plain(Priority::Normal)))
}

fn create(gpu: &'static Gpu, entries: &mut Vec<Entry>, class: &QueueClass) -> Result<Ring> {
    let position = entries.iter().position(|entry| entry.class.is_none()).unwrap_or(entries.len());
    let queue = entries.get(position).map_or_else(|| AqlQueue::vacant(gpu), |entry| entry.queue);
    let vacant =
        Entry { queue, class: None, held_for: None, last_read_index: 0, last_write_index: 0, quiet_looks: 0 };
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

/// Prefers a queue that has moved since the last choice: one that has not may be in an endless kernel.
fn least_busy(entries: &mut [Entry], is_candidate: impl Fn(&Entry) -> bool) -> Option<Ring> {
    let candidates = entries.iter_mut().filter(|entry| is_candidate(entry)).filter_map(|entry| {
        let ring = entry.queue.lock()?;
        let read_index = ring.read_index();
        let is_stuck = std::mem::replace(&mut entry.last_read_index, read_index) == read_index;
        Some((entry.queue, (is_stuck, ring.backlog())))
    });
    // Of equals, the newest: the oldest queue has been busy longest.
    let chosen = candidates.rev().min_by_key(|(_, load)| *load);
    chosen.and_then(|(queue, _)| queue.lock())
}
