//! The records of shared events that this process's GPUs write, and the waits that they make.
//!
//! Neither needs the host in order to go on. The thread `coxa-records` tidies up after them, a batch
//! at a time. A GPU wakes it sooner only for a record on which some thread sleeps.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use hsa_backend::{Gate, Stall, System, WaitManner, thread};
use once_cell::sync::OnceCell;
use parking_lot::{Condvar, Mutex};

use super::event_page::{EventPage, RecordId};
use crate::error::Result;
use crate::work::Marker;

const BATCH_INTERVAL: Duration = Duration::from_millis(200);

/// A record that a GPU is to write.
struct Record {
    page: Arc<EventPage>,
    id: RecordId,
    marker: Marker,
    is_failure_noted: bool,
}

#[derive(Default)]
struct Pending {
    /// Each timeline's records in their order, by its id. No list is empty.
    records: HashMap<u64, VecDeque<Record>>,
    /// Each gate with the page that its kernel reads.
    gates: Vec<(Gate, Arc<EventPage>)>,
}

/// What the GPUs have yet to do with events' pages.
pub struct GpuCounts {
    system: &'static System,
    pending: Mutex<Pending>,
    /// It changes under the lock.
    has_any: AtomicBool,
    added: Condvar,
    thread: OnceCell<()>,
}

impl Record {
    /// Whether the GPU is done with the page. The kernel of a failed marker is dropped.
    fn is_over(&self) -> bool {
        self.marker.is_complete()
            && (self.marker.failure().is_some() || self.marker.timestamp() != 0)
    }
}

impl GpuCounts {
    pub fn new(system: &'static System) -> Self {
        Self {
            system,
            pending: Mutex::default(),
            has_any: AtomicBool::new(false),
            added: Condvar::new(),
            thread: OnceCell::new(),
        }
    }

    /// Must succeed before anything is added.
    pub fn start(&'static self) -> Result {
        let spawn = || thread::spawn("coxa-records", || self.run()).map(drop);
        Ok(self.thread.get_or_try_init(spawn).map(drop)?)
    }

    /// Notes the failures of a timeline's records on their pages. This must come before its next
    /// record, whose count would otherwise pass them off as complete.
    pub fn note_failures(&self, timeline_id: u64) {
        if let Some(records) = self.pending.lock().records.get_mut(&timeline_id) {
            for record in records.iter_mut().rev() {
                if record.is_failure_noted || record.marker.failure().is_none() {
                    break;
                }
                record.page.note_failure(record.id);
                record.is_failure_noted = true;
            }
        }
    }

    pub fn add_record(&self, timeline_id: u64, page: Arc<EventPage>, id: RecordId, marker: Marker) {
        let mut pending = self.pending.lock();
        let record = Record {
            page,
            id,
            marker,
            is_failure_noted: false,
        };
        pending
            .records
            .entry(timeline_id)
            .or_default()
            .push_back(record);
        self.note_added();
    }

    pub fn add_gate(&self, gate: Gate, page: Arc<EventPage>) {
        let mut pending = self.pending.lock();
        pending.gates.push((gate, page));
        self.note_added();
    }

    fn note_added(&self) {
        if !self.has_any.swap(true, Relaxed) {
            self.added.notify_one();
        }
    }

    /// Ends the records that are over, and lets go of the pages that no GPU needs.
    #[inline]
    pub fn retire(&self) {
        if self.has_any.load(Relaxed) {
            self.retire_pending();
        }
    }

    fn retire_pending(&self) {
        let health: Result = self.system.check().map_err(Into::into);
        let mut pending = self.pending.lock();
        let mut pages = Vec::new();
        for records in pending.records.values_mut() {
            while let Some(record) =
                records.pop_front_if(|first| first.is_over() || health.is_err())
            {
                let outcome = match record.marker.query() {
                    Ok(false) => health.clone(),
                    outcome => outcome.map(drop),
                };
                record.page.end_gpu_record(record.id, &outcome);
                pages.push(record.page);
            }
        }
        pending.records.retain(|_, records| !records.is_empty());
        let ended = pending
            .gates
            .extract_if(.., |(gate, _)| gate.is_passed() || health.is_err());
        pages.extend(ended.map(|(_, page)| page));
        let has_any = !pending.records.is_empty() || !pending.gates.is_empty();
        self.has_any.store(has_any, Relaxed);
        drop(pending);
        if health.is_err() {
            // A trap stops only one wave, and others may still read the pages.
            std::mem::forget(pages);
        }
    }

    fn has_record_to_end(&self) -> bool {
        let pending = self.pending.lock();
        pending.records.values().any(|records| records[0].is_over())
    }

    fn run(&self) {
        let stall = || Stall {
            what: "the records of interprocess events".into(),
            progress: 0,
        };
        loop {
            self.added
                .wait_while(&mut self.pending.lock(), |_| !self.has_any.load(Relaxed));
            let manner = WaitManner {
                is_active: false,
                is_polled: false,
                deadline: Some(Instant::now() + BATCH_INTERVAL),
            };
            // If a GPU has failed, the next step finds that too.
            let _ = self
                .system
                .wait_as(manner, &mut || self.has_record_to_end(), &stall);
            thread::survive(|| self.retire());
        }
    }
}
