//! Which compute queue a channel gets.
//!
//! A queue costs 20 to 70 MiB, so a channel takes an idle one if it can, whoever used it last. Only
//! when all are busy is another made, and past the limit busy channels share.
//!
//! A queue whose last packet has no signal may be idle without our knowing. Sharing at random could
//! then put a channel behind an endless kernel while other queues are free. So each queue gets a
//! checkpoint first, and the channel is told to come back when one of those is complete.
//!
//! A GPU runs only so many queues at once. With one more, even an idle one, the scheduler
//! time-slices them all (`pm_calc_rlib_size`). So there is a limit over all classes too. At that
//! limit idle queues change class, and priorities share. One of the GPU's queues is left for the
//! runtime's own work.
//!
//! A class is *starved* if it has no queue and can neither make nor share one. The streams' queues
//! are then closed, so that they drain, and the first that does is held for that class.
//!
//! A queue that waits at a [`Gate`] belongs to its channel alone. At most half of the queues may,
//! so that the other channels always have some.
//!
//! Any thread may call the pool. Its lock is taken before a ring's, never after, and a thread holds
//! one ring's lock at a time.

mod messages;
mod table;

pub use table::Taken;

use parking_lot::Mutex;

use self::table::{Entry, Table};
use super::class::QueueClass;
use super::client_ring::ClientRing;
use super::driver::Driver;
use super::reclaim::Reclaimer;
use super::ring::{Ring, RingContext};
use super::scratch::Allowance;
use super::shared_ring::{LockedRing, SharedRing};
use crate::busy::BusyCause;
use crate::error::{Error, Result};
use crate::launch::KernelNames;
use crate::signal::{Gate, Signal, SignalPool, StallSource};
use crate::target::GpuModel;

/// The queues of one class, unless the user says otherwise.
const DEFAULT_QUEUES_PER_CLASS: usize = 8;
/// The queues of the class [`QueueClass::Reserve`].
const RESERVE_QUEUES: usize = 1;
/// How often a channel waits for an idle queue before it shares one. Others may win each time.
const MAX_WAITS: u32 = 4;
/// A queue with no more unstarted packets than this may be about to go idle: they may be a
/// checkpoint and the packet before it.
const NEARLY_IDLE_PACKETS: u64 = 2;
/// A queue's scratch is freed once this many sweeps in a row have found it unused.
const SWEEPS_TO_FREE_SCRATCH: u32 = 2;
/// The queue itself is destroyed later, since making one takes milliseconds and preempts all
/// others.
const SWEEPS_TO_DESTROY: u32 = 4;

/// Who asks for a queue.
#[derive(Clone, Copy)]
pub enum Requester {
    /// A stream's channel, which has been told to come back this often.
    Stream { waits: u32 },
    /// The runtime itself, which may use the reserve.
    Runtime,
}

/// One GPU's compute queues.
pub struct QueuePool {
    /// The queues that the application fills itself. They are here only for messages to name their
    /// kernels.
    pub client_rings: Mutex<Vec<ClientRing>>,
    pub scratch_allowance: Allowance,
    gpu_index: usize,
    model: &'static GpuModel,
    driver: &'static dyn Driver,
    signals: &'static SignalPool,
    names: &'static KernelNames,
    /// The user's limit on the queues of one class.
    max_queues: Option<usize>,
    table: Mutex<Table>,
    reclaimer: Reclaimer,
}

impl QueuePool {
    pub fn new(
        gpu_index: usize,
        model: &'static GpuModel,
        driver: &'static dyn Driver,
        signals: &'static SignalPool,
        names: &'static KernelNames,
        max_queues: Option<usize>,
    ) -> Self {
        Self {
            gpu_index,
            model,
            driver,
            signals,
            names,
            max_queues,
            table: Mutex::default(),
            reclaimer: Reclaimer::default(),
            client_rings: Mutex::default(),
            scratch_allowance: Allowance::default(),
        }
    }

    /// Chooses a queue for a channel. Only a stream is ever refused as busy.
    pub fn take(&'static self, class: &QueueClass, requester: Requester) -> Result<Taken> {
        let mut table = self.table.lock();
        table.hold_a_drained_queue_for_starved_class();
        let mut taken = match requester {
            Requester::Stream { waits } => self.take_for_stream(&mut table, class, waits)?,
            Requester::Runtime => self.take_for_runtime(&mut table, class)?,
        };
        taken.ring.reopen();
        Ok(taken)
    }

    fn take_for_stream(
        &'static self,
        table: &mut Table,
        class: &QueueClass,
        waits: u32,
    ) -> Result<Taken> {
        // The first choice is an idle queue.
        if let Some(taken) = table.take_idle(class)? {
            return Ok(taken);
        }
        let is_below_class_limit =
            table.count(|entry| entry.has_class(class)) < self.class_limit(class);
        let is_below_total_limit = table.count(Entry::is_for_streams) < self.total_limit();
        let takes_from_other_classes = is_below_class_limit && !is_below_total_limit;
        if takes_from_other_classes && let Some(taken) = self.convert_idle(table, class)? {
            return Ok(taken);
        }

        // Checkpoints let this request, or the next, find out which of the others are idle.
        let mut checkpoints = Vec::new();
        let mut is_any_nearly_idle = false;
        for entry in table.entries.iter().filter(|entry| entry.is_open_to(class)) {
            let could_serve =
                entry.has_class(class) || takes_from_other_classes && entry.is_for_streams();
            if could_serve && let Some(mut ring) = entry.shared.lock() {
                checkpoints.push(ring.checkpoint()?);
                is_any_nearly_idle |= ring.unstarted_packets() <= NEARLY_IDLE_PACKETS;
            }
        }

        // The second choice is a new queue.
        if is_below_class_limit && is_below_total_limit {
            match self.create(table, class) {
                Err(Error::Kernel(error)) if error.is_exhaustion() && !checkpoints.is_empty() => {
                    log::info!("sharing a queue: {error}");
                }
                outcome => return outcome,
            }
        }

        // The third is to wait, if a queue may soon be idle. Sharing would also keep the queues
        // from draining for a starved class.
        let can_share = table.count(|entry| entry.can_run(class)) > 0;
        let expects_idle_queue = is_any_nearly_idle && checkpoints.len() > 1 && waits < MAX_WAITS;
        let yields_to_starved = table.starved.is_some() && !checkpoints.is_empty();
        if can_share && (expects_idle_queue || yields_to_starved) {
            return Err(Error::busy(BusyCause::NoIdleQueue, checkpoints));
        }

        // The fourth is to share a busy queue.
        let mixes_priorities =
            takes_from_other_classes || table.count(|entry| entry.is_own(class)) == 0;
        let shared = if mixes_priorities {
            table.least_busy(|entry| entry.can_run(class))
        } else {
            table.least_busy(|entry| entry.is_own(class))
        };
        if let Some(mut taken) = shared {
            taken.ring.checkpoint()?;
            return Ok(taken);
        }

        if checkpoints.is_empty() {
            // Every suitable queue is closed, to be drained for another class, so this class has no
            // signal to wait for. Reopen them and try again. The other class will close one anew.
            table.entries.iter_mut().for_each(Entry::reopen);
            return self.take_for_stream(table, class, waits);
        }
        table.drain_for(class)?;
        Err(Error::busy(BusyCause::NoIdleQueue, checkpoints))
    }

    /// Shares with a stream only if not even the reserve can be made.
    fn take_for_runtime(&'static self, table: &mut Table, class: &QueueClass) -> Result<Taken> {
        let reserve = &QueueClass::Reserve;
        for class in [class, reserve] {
            if let Some(taken) = table.take_idle(class)? {
                return Ok(taken);
            }
        }
        // Checkpoints let the next request find out which queues are idle.
        for entry in table
            .entries
            .iter()
            .filter(|entry| entry.has_class(class) || entry.has_class(reserve))
        {
            if let Some(mut ring) = entry.shared.lock() {
                ring.checkpoint()?;
            }
        }
        let has_room = table.count(|entry| entry.has_class(class)) < self.class_limit(class)
            && table.count(Entry::is_for_streams) < self.total_limit();
        let has_reserve = table.count(|entry| entry.has_class(reserve)) >= RESERVE_QUEUES;
        let mut refusal = None;
        if has_room || !has_reserve {
            match self.create(table, if has_room { class } else { reserve }) {
                Err(Error::Kernel(error)) if error.is_exhaustion() => refusal = Some(error),
                outcome => return outcome,
            }
        }
        if let Some(taken) = table.least_busy(|entry| entry.has_class(reserve)) {
            return Ok(taken);
        }
        let error = refusal.expect("there is a reserve unless making a queue has failed");
        log::info!("sharing a queue: {error}");
        table
            .least_busy(|entry| entry.can_run(class))
            .ok_or(error.into())
    }

    /// Makes a queue of `class` out of an idle one of another class.
    fn convert_idle(&'static self, table: &mut Table, class: &QueueClass) -> Result<Option<Taken>> {
        if class.is_changeable()
            && let Some(taken) = table.change_idle(class, QueueClass::is_changeable)?
        {
            return Ok(Some(taken));
        }
        // The global wave sync unit stays with a queue for its life, as in AMD's runtime. So a
        // cooperative queue is never changed: one queue is destroyed, and another is made.
        for entry in &mut table.entries {
            if entry.is_for_streams() && entry.is_open_to(class) && entry.destroy_if_idle() {
                return self.create(table, class).map(Some);
            }
        }
        Ok(None)
    }

    fn create(&'static self, table: &mut Table, class: &QueueClass) -> Result<Taken> {
        let position = match table.entries.iter().position(|entry| entry.class.is_none()) {
            Some(position) => position,
            None => {
                let position = table.entries.len();
                let source = StallSource(Box::new(move |what| self.describe_stall(position, what)));
                table
                    .entries
                    .push(Entry::vacant(SharedRing::vacant(source)));
                position
            }
        };
        let shared = table.entries[position].shared;
        // The CPU wrote the runtime's programs, so the caches may hold other code at their
        // addresses.
        let first_packet = self.driver.programs()?.invalidate_code;
        let hardware = self.driver.create_compute_queue(class)?;
        let context = RingContext {
            model: self.model,
            signals: self.signals,
            stall_source: &shared.stall_source,
            scratch_allowance: &self.scratch_allowance,
            on_new_scratch: Box::new(|| self.start_sweeping()),
        };
        let ring = shared.fill(Ring::new(hardware, class.clone(), context, first_packet));
        table.entries[position] = Entry {
            class: Some(class.clone()),
            ..Entry::vacant(shared)
        };
        table.has_had_cooperative_queue |= *class == QueueClass::Cooperative;
        if table.entries.len() > 1 {
            self.start_sweeping();
        }
        Ok(Taken { shared, ring })
    }

    fn class_limit(&self, class: &QueueClass) -> usize {
        match class {
            QueueClass::Cooperative => 1,
            _ => self.max_queues.unwrap_or(DEFAULT_QUEUES_PER_CLASS),
        }
    }

    /// The queues that streams may have over all classes. A user who asks for more needs that many
    /// kernels to make progress together, even if they are time-sliced.
    fn total_limit(&self) -> usize {
        let at_once = (self.model.node.compute_queues as usize)
            .saturating_sub(RESERVE_QUEUES)
            .max(1);
        at_once.max(self.max_queues.unwrap_or(0))
    }

    // ---- Gates ----

    /// Has `submit` put a gate in a channel's queue and returns true, unless that could hold up
    /// another channel.
    pub fn gate(
        &self,
        queue: &'static SharedRing,
        channel: u64,
        gate: &Gate,
        submit: impl FnOnce(&mut Ring) -> Result<()>,
    ) -> Result<bool> {
        let mut table = self.table.lock();
        let is_own = |entry: &Entry| std::ptr::eq(entry.shared, queue);
        let others = table.count(|entry| entry.is_at_gate() && !is_own(entry));
        let Some(mut ring) = queue.lock() else {
            return Ok(false);
        };
        let limit = self.class_limit(ring.class()).min(self.total_limit()) / 2;
        if others >= limit || table.has_had_cooperative_queue || !ring.is_only_used_by(channel) {
            return Ok(false);
        }
        submit(&mut ring)?;
        for entry in table.entries.iter_mut().filter(|entry| is_own(entry)) {
            entry.gate = Some(gate.clone());
        }
        Ok(true)
    }

    /// Destroys a queue that is stuck at a gate, and returns the signals that it leaves unfinished.
    pub fn destroy_stuck(&self, queue: &'static SharedRing) -> Vec<Signal> {
        let mut table = self.table.lock();
        let signals = queue.take().map(|ring| ring.unfinished_signals());
        for entry in &mut table.entries {
            if std::ptr::eq(entry.shared, queue) {
                *entry = Entry::vacant(queue);
            }
        }
        signals.unwrap_or_default()
    }

    // ---- Giving memory back ----

    fn start_sweeping(&'static self) {
        self.reclaimer.start(|| self.sweep());
    }

    /// Ends the sweeps for good.
    pub fn stop_sweeping(&self) {
        self.reclaimer.stop();
    }

    /// Gives back what has long been unused. Returns whether later sweeps could give back more.
    pub fn sweep(&self) -> bool {
        let mut has_more = false;
        let mut table = self.table.lock();
        let kept = table.position_to_keep();
        for (position, entry) in table.entries.iter_mut().enumerate() {
            // The channel that starved may have been dropped. One that still waits will ask again.
            entry.held_for = None;
            let Some(mut ring) = entry.shared.lock() else {
                continue;
            };
            let is_kept = kept == Some(position);
            if is_kept && ring.scratch_bytes() == 0 {
                continue;
            }
            has_more = true;
            if ring.write_index() == entry.last_write_index {
                entry.unused_sweeps = entry.unused_sweeps.saturating_add(1);
                // Without a checkpoint, the next sweep could not tell that it is idle either.
                ring.checkpoint().ok();
            } else {
                entry.unused_sweeps = 0;
            }
            entry.last_write_index = ring.write_index();
            if entry.unused_sweeps >= SWEEPS_TO_FREE_SCRATCH {
                ring.release_scratch();
            }
            drop(ring);
            if entry.unused_sweeps >= SWEEPS_TO_DESTROY && !is_kept {
                entry.destroy_if_idle();
            }
        }
        has_more
    }

    /// Destroys the idle queues now, but for one.
    pub fn destroy_idle(&self) {
        let mut table = self.table.lock();
        let kept = table.position_to_keep();
        for (position, entry) in table.entries.iter_mut().enumerate() {
            if kept != Some(position) {
                entry.destroy_if_idle();
            }
        }
    }

    /// Frees the scratch of idle queues now.
    pub fn release_idle_scratch(&self) {
        for mut ring in self.each_ring() {
            ring.release_scratch();
        }
    }

    /// The bytes that [`release_idle_scratch`](Self::release_idle_scratch) would free.
    pub fn idle_scratch_bytes(&self) -> u64 {
        self.each_ring()
            .filter(|ring| ring.is_idle())
            .map(|ring| ring.scratch_bytes())
            .sum()
    }

    /// Locks each ring in turn, without the pool's lock.
    fn each_ring(&self) -> impl Iterator<Item = LockedRing> {
        let all: Vec<_> = self
            .table
            .lock()
            .entries
            .iter()
            .map(|entry| entry.shared)
            .collect();
        all.into_iter().filter_map(SharedRing::lock)
    }
}
