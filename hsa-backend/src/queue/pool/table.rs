//! A pool's record of its queues, and the searches through it. All of it runs under the pool's lock.

use crate::error::Result;
use crate::queue::class::{Priority, QueueClass};
use crate::queue::shared_ring::{LockedRing, SharedRing};
use crate::signal::Gate;

/// A queue that the pool has handed out.
pub struct Taken {
    pub shared: &'static SharedRing,
    pub ring: LockedRing,
}

#[derive(Default)]
pub(super) struct Table {
    /// An entry keeps its position for ever.
    pub entries: Vec<Entry>,
    pub starved: Option<QueueClass>,
    /// Whether a cooperative grid has been launched. One may need the room of a gate's wave too.
    pub has_had_cooperative_queue: bool,
}

pub(super) struct Entry {
    pub shared: &'static SharedRing,
    /// `None` while the place is vacant.
    pub class: Option<QueueClass>,
    /// The class that starved until this queue drained, and that alone may take it next.
    pub held_for: Option<QueueClass>,
    /// The queue's latest gate.
    pub gate: Option<Gate>,
    /// The read index when a queue to share was last chosen.
    pub last_read_index: u64,
    /// The write index at the last sweep, and how many sweeps in a row have found it unchanged.
    pub last_write_index: u64,
    pub unused_sweeps: u32,
}

impl Table {
    pub fn count(&self, is_counted: impl Fn(&Entry) -> bool) -> usize {
        self.entries
            .iter()
            .filter(|entry| is_counted(entry))
            .count()
    }

    /// One ordinary queue always stays, so that occasional work does not pay for making it.
    pub fn position_to_keep(&self) -> Option<usize> {
        self.entries
            .iter()
            .position(|entry| entry.has_class(&QueueClass::Plain(Priority::Normal)))
    }

    /// An idle queue of the class. For a masked class, one with another mask will do.
    pub fn take_idle(&mut self, class: &QueueClass) -> Result<Option<Taken>> {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_own(class)) {
            if let Some(mut ring) = entry.lock_if_idle() {
                // This tells the queue's last channel that its work is done.
                ring.checkpoint()?;
                entry.held_for = None;
                return Ok(Some(Taken {
                    shared: entry.shared,
                    ring,
                }));
            }
        }
        if class.is_masked() {
            self.change_idle(class, QueueClass::is_masked)
        } else {
            Ok(None)
        }
    }

    /// Changes an idle queue to `class`, if one has a class that `may_change` accepts.
    pub fn change_idle(
        &mut self,
        class: &QueueClass,
        may_change: fn(&QueueClass) -> bool,
    ) -> Result<Option<Taken>> {
        for entry in &mut self.entries {
            if entry.is_open_to(class)
                && entry.class.as_ref().is_some_and(may_change)
                && let Some(mut ring) = entry.lock_if_idle()
            {
                ring.checkpoint()?;
                let outcome = ring.change_class(class);
                // A change that fails may have been made in part.
                entry.class = Some(ring.class().clone());
                entry.held_for = None;
                outcome?;
                return Ok(Some(Taken {
                    shared: entry.shared,
                    ring,
                }));
            }
        }
        Ok(None)
    }

    /// The candidate with the fewest unstarted packets. One that has not moved since the last
    /// choice may be in an endless kernel, and comes last.
    pub fn least_busy(&mut self, is_candidate: impl Fn(&Entry) -> bool) -> Option<Taken> {
        let mut best = None;
        for entry in self.entries.iter_mut().filter(|entry| is_candidate(entry)) {
            let Some(ring) = entry.shared.lock() else {
                continue;
            };
            let read_index = ring.read_index();
            let is_stuck = read_index == entry.last_read_index;
            entry.last_read_index = read_index;
            let load = (is_stuck, ring.unstarted_packets());
            // Of equals the newest wins, since the oldest queue has been busy longest.
            if best.is_none_or(|(_, best_load)| load <= best_load) {
                best = Some((entry.shared, load));
            }
        }
        let (shared, _) = best?;
        Some(Taken {
            shared,
            ring: shared.lock()?,
        })
    }

    /// Notes that `class` is starved, and closes the streams' queues. Busy streams would otherwise
    /// never let one drain.
    pub fn drain_for(&mut self, class: &QueueClass) -> Result<()> {
        self.starved.get_or_insert_with(|| class.clone());
        for entry in self.entries.iter().filter(|entry| entry.is_for_streams()) {
            if let Some(mut ring) = entry.shared.lock() {
                ring.checkpoint()?;
                ring.close();
            }
        }
        Ok(())
    }

    /// If a queue has drained, sets it aside for the starved class, and reopens the others.
    pub fn hold_a_drained_queue_for_starved_class(&mut self) {
        if self.starved.is_none() {
            return;
        }
        let is_unheld = |entry: &Entry| entry.is_for_streams() && entry.held_for.is_none();
        let drained = self
            .entries
            .iter_mut()
            .find(|entry| is_unheld(entry) && entry.lock_if_idle().is_some());
        let Some(drained) = drained else { return };
        drained.held_for = self.starved.take();
        self.entries
            .iter_mut()
            .filter(|entry| is_unheld(entry))
            .for_each(Entry::reopen);
    }
}

impl Entry {
    pub fn vacant(shared: &'static SharedRing) -> Self {
        Self {
            shared,
            class: None,
            held_for: None,
            gate: None,
            last_read_index: 0,
            last_write_index: 0,
            unused_sweeps: 0,
        }
    }

    pub fn has_class(&self, class: &QueueClass) -> bool {
        self.class.as_ref() == Some(class)
    }

    /// Whether it has a queue that counts against the limit over all classes.
    pub fn is_for_streams(&self) -> bool {
        self.class
            .as_ref()
            .is_some_and(|class| *class != QueueClass::Reserve)
    }

    pub fn is_at_gate(&self) -> bool {
        self.gate.as_ref().is_some_and(|gate| !gate.is_passed())
    }

    /// Whether it is neither at a gate nor held for another class.
    pub fn is_open_to(&self, class: &QueueClass) -> bool {
        !self.is_at_gate() && self.held_for.as_ref().is_none_or(|holder| holder == class)
    }

    /// Whether `class` may take it, and it is of just that class.
    pub fn is_own(&self, class: &QueueClass) -> bool {
        self.is_open_to(class) && self.has_class(class)
    }

    /// Whether `class` may take it, and it differs from that class in priority at most.
    pub fn can_run(&self, class: &QueueClass) -> bool {
        self.is_open_to(class) && self.class.as_ref().is_some_and(|own| class.can_run_on(own))
    }

    pub fn reopen(&mut self) {
        self.held_for = None;
        if let Some(mut ring) = self.shared.lock() {
            ring.reopen();
        }
    }

    pub fn lock_if_idle(&self) -> Option<LockedRing> {
        self.shared.lock().filter(|ring| ring.is_idle())
    }

    /// Returns whether it was idle. This runs under the pool's lock, so that no other queue is made
    /// while this one still counts against the GPU's limit.
    pub fn destroy_if_idle(&mut self) -> bool {
        let was_idle = self.shared.take_if_idle().is_some();
        if was_idle {
            self.class = None;
            self.held_for = None;
        }
        was_idle
    }
}
