//! Events that other processes can open, record and wait for.
//!
//! A GPU cannot interrupt another process. So while only threads wait for a process's events, the
//! recorder's completion thread marks a record as complete on the event's page, and wakes them.
//! Once streams wait too, GPUs write the records and poll for them, with no thread in between.

use std::sync::{Arc, OnceLock};

use hsa_backend::{Gpu, Stall, System};

use super::board::Board;
use super::boards::{Boards, JoinedBoard};
use super::broker::{Broker, Export};
use super::client::Client;
use super::event_page::{EventPage, RecordId, Writer};
use super::event_wait::{EventWait, GpuEventWait};
use super::gpu_counts::GpuCounts;
use super::server::Answer;
use super::wire::{HandleBytes, Object, Open, PoolName, Reply};
use crate::error::{Result, ensure, error};
use crate::memory::Export as _;
use crate::trace;
use crate::work::{Completions, HostStep, LockedTimeline, Marker, Poller, Timeline};

/// Makes and opens shared events.
pub struct SharedEvents {
    system: &'static System,
    broker: &'static Broker,
    client: &'static Client,
    boards: Boards,
    counts: &'static GpuCounts,
}

/// One process's hold on a shared event.
pub struct SharedEvent {
    page: Arc<EventPage>,
    poller: Arc<Poller<EventWait>>,
    counts: &'static GpuCounts,
    export: OnceLock<Export>,
}

impl SharedEvents {
    pub(super) fn new(
        system: &'static System,
        broker: &'static Broker,
        client: &'static Client,
    ) -> Self {
        Self {
            system,
            broker,
            client,
            boards: Boards::default(),
            counts: Box::leak(Box::new(GpuCounts::new(system))),
        }
    }

    /// Lets go of what GPUs have finished with.
    #[inline]
    pub(crate) fn retire(&self) {
        self.counts.retire();
    }

    /// Makes an event that this process can export.
    pub fn create(&self) -> Result<SharedEvent> {
        let JoinedBoard { board, poller } = self.boards.own()?.clone();
        Ok(SharedEvent::new(
            EventPage::create(board)?,
            poller,
            self.counts,
        ))
    }

    /// The handle of an event that this process has made.
    pub fn export(&self, event: &SharedEvent) -> Result<HandleBytes> {
        ensure!(
            event.page.is_own(),
            InvalidArgument,
            "the event was opened from a handle; pass that handle on instead"
        );
        if let Some(export) = event.export.get() {
            return Ok(export.handle());
        }
        let page = Arc::downgrade(&event.page);
        let answer = move |open: &Open| Some(grant(&*page.upgrade()?, open));
        let export = self
            .broker
            .export(Object::Event, PoolName::default(), answer)?;
        Ok(event.export.get_or_init(|| export).handle())
    }

    /// Opens another process's event.
    pub fn open(&self, bytes: &HandleBytes) -> Result<SharedEvent> {
        let handle = self.broker.check_foreign(bytes, Object::Event)?;
        let entry = self.boards.of(handle.broker);
        let mut locked = None;
        let stall = || Stall {
            what: format!("another thread's open from process {}", handle.pid),
            progress: 0,
        };
        self.system.wait_outside(&stall, |limit| -> Result<bool> {
            locked = entry.try_lock_for(limit);
            Ok(locked.is_some())
        })?;
        let mut entry = locked.expect("the wait ends only with the lock");
        let (joined, offset) = match entry.get() {
            Some(joined) => (
                joined,
                self.client.request_without_descriptor(&handle)?.offset,
            ),
            None => {
                let grant = self.client.request_with_descriptor(&handle)?;
                let file = grant
                    .descriptor
                    .ok_or_else(|| error!(UnusableIpcHandle, "the exporter sent no event board"))?;
                (JoinedBoard::new(Board::join(file)?), grant.offset)
            }
        };
        entry.set(&joined);
        Ok(SharedEvent::new(
            EventPage::open(joined.board, offset)?,
            joined.poller,
            self.counts,
        ))
    }
}

/// The exporter's half of an open.
fn grant(page: &EventPage, open: &Open) -> Answer {
    let offset = page.add_user();
    let mut answer = Answer::bare(Reply::Granted {
        buffer_serial: 0,
        offset,
        size: device_rocm::PAGE,
        flags: 0,
    });
    if open.wants_descriptor {
        // The descriptor is not duplicated, because closing the duplicate would drop this process's
        // lock.
        answer.descriptor = Some(page.board().clone());
    }
    answer
}

impl SharedEvent {
    fn new(page: EventPage, poller: Arc<Poller<EventWait>>, counts: &'static GpuCounts) -> Self {
        Self {
            page: Arc::new(page),
            poller,
            counts,
            export: OnceLock::new(),
        }
    }

    /// Stops other processes from opening it. A graph may keep the event itself for longer.
    pub fn revoke_export(&self) {
        if let Some(export) = self.export.get() {
            export.revoke();
        }
    }

    /// The latest record by any process, if there has been one.
    pub fn latest(&self) -> Option<RecordId> {
        self.page.latest()
    }

    /// A name for the latest record, which is the same in every process and does not give the
    /// handle away.
    pub fn record_name(&self) -> Option<String> {
        self.page.record_name()
    }

    /// Makes a marker of `timeline` the latest record. `None` stands for a timeline that never had
    /// work.
    pub fn record(
        &self,
        completions: &'static Completions,
        timeline: &Arc<Timeline>,
        marker: Option<&Marker>,
    ) -> Result<RecordId> {
        let is_done = marker.is_none_or(|marker| matches!(marker.query(), Ok(true)));
        // Such records all have one id, so a trace could not tell them apart.
        if is_done && !trace::is_on() {
            return Ok(self.page.record_as_done());
        }
        let record = self.page.begin_record(timeline.id(), Writer::Host)?;
        let page = self.page.clone();
        let queued = completions.after(timeline, marker.cloned(), move |outcome| {
            page.end_record(record, &outcome)
        });
        if queued.is_err() {
            self.page.end_record(record, &queued);
        }
        queued.map(|()| record)
    }

    /// Whether any stream has waited for an event of this one's exporter.
    pub fn has_stream_waits(&self) -> bool {
        self.page.board().has_stream_waits()
    }

    /// Makes the work so far of a timeline on `gpu` the latest record, which that GPU writes. Call
    /// [`want`](Self::want) before anything sleeps on the marker.
    ///
    /// Returns `None` if [`record`](Self::record) must do instead, or would be quicker.
    pub fn record_on_gpu(
        &self,
        gpu: &Gpu,
        timeline: &mut LockedTimeline<'_>,
    ) -> Result<Option<(RecordId, Marker)>> {
        if timeline.is_idle() || self.page.pin_for(gpu).is_err() || self.counts.start().is_err() {
            return Ok(None);
        }
        let id = timeline.id();
        self.counts.note_failures(id);
        let record = match self.page.begin_record(id, Writer::Gpu) {
            Ok(record) => record,
            // Finished records may still have slots.
            Err(_) => {
                self.counts.retire();
                self.page.begin_record(id, Writer::Gpu)?
            }
        };
        let mut mark = || -> Result<Marker> {
            let count = self.page.count_on(gpu, record)?;
            // SAFETY: `counts` keeps the page until the marker has failed or has a timestamp.
            unsafe { timeline.mark_counted(count) }
        };
        let marker =
            mark().inspect_err(|error| self.page.end_record(record, &Err(error.clone())))?;
        self.counts
            .add_record(id, self.page.clone(), record, marker.clone());
        Ok(Some((record, marker)))
    }

    /// Asks for an interrupt when a GPU writes a record.
    pub fn want(&self, record: RecordId) {
        self.page.want(record);
    }

    /// Whether a record is complete. It fails if the record's work has failed, or its process has
    /// died.
    pub fn query(&self, record: RecordId) -> Result<bool> {
        self.page.query(record)
    }

    /// The same without a system call, so it does not notice a death.
    pub fn is_done(&self, record: RecordId) -> Result<bool> {
        self.page.is_done(record)
    }

    /// Waits until a record is complete.
    pub fn wait(&self, system: &System, record: RecordId) -> Result {
        let stall = || Stall {
            what: self.page.describe(record),
            progress: self.page.progress(record),
        };
        system.wait_outside(&stall, |limit| {
            self.want(record);
            self.page.sleep_unless_over(record, limit);
            self.page.query(record)
        })
    }

    /// A step that makes the later work of a timeline on `gpu` wait for a record.
    pub fn wait_step(&self, gpu: &'static Gpu, record: RecordId) -> HostStep {
        self.page.board().note_stream_wait();
        self.host_wait_step(record).or_on_gpu(GpuEventWait {
            page: self.page.clone(),
            record,
            gpu,
            counts: self.counts,
            poller: self.poller.clone(),
        })
    }

    fn host_wait_step(&self, record: RecordId) -> HostStep {
        HostStep::wait(
            self.poller.clone(),
            EventWait::new(self.page.clone(), record),
        )
    }
}

#[cfg(test)]
mod tests;
