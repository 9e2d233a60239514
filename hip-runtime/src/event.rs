//! Events: the last record of a point in a stream.

use std::sync::Arc;

use coxa_core::Core;
use coxa_core::ipc::{RecordId, SharedEvent};
use coxa_core::trace::tracer::Activity;
use coxa_core::trace::{self, Arrow, Label};
use coxa_core::work::{Marker, Report};
use hsa_backend::{WaitMode, acquire_everywhere};
use parking_lot::Mutex;

use crate::device::Device;
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::status::Status;
use crate::stream::{LogicalTime, Stream};

pub static EVENTS: Table<Event> = Table::new(Tag::Event, "event", Status::InvalidHandle);

pub enum EventKind {
    /// Its records are stamped with the GPU's clock.
    Timed,
    Untimed,
    /// Other processes may record it and wait for it. It is not timed.
    Shared(SharedEvent),
}

pub struct Event {
    pub handle: Handle<Self>,
    pub device: usize,
    core: &'static Core,
    kind: EventKind,
    /// Whether a thread that waits for it sleeps at once, as `hipEventBlockingSync` asks.
    is_blocking: bool,
    /// The last record that this process has made.
    last: Mutex<Option<Record>>,
}

#[derive(Clone)]
struct Record {
    /// `None` if the stream had never had work.
    marker: Option<Marker>,
    time: LogicalTime,
    /// Its id among the records of all processes, if the event is shared.
    shared_id: Option<RecordId>,
    /// How many came before it in this process.
    number: u64,
}

/// What a wait that starts now must wait for.
enum Target<'a> {
    Nothing,
    Local(Marker, LogicalTime),
    OtherProcess(&'a SharedEvent, RecordId),
}

impl Event {
    pub fn create(device: &Device, kind: EventKind, is_blocking: bool) -> Result<Handle<Self>> {
        let make = |handle| Self {
            handle,
            device: device.index(),
            core: device.core,
            kind,
            is_blocking,
            last: Mutex::new(None),
        };
        EVENTS.insert(|handle| Arc::new(make(handle)))
    }

    /// Ends the handle. A graph may keep the event itself, but no other process can open it any
    /// more.
    pub fn destroy(handle: Handle<Self>) -> Result {
        if let Some(shared) = EVENTS.remove(handle)?.shared() {
            shared.revoke_export();
        }
        Ok(())
    }

    pub fn shared(&self) -> Option<&SharedEvent> {
        match &self.kind {
            EventKind::Shared(shared) => Some(shared),
            EventKind::Timed | EventKind::Untimed => None,
        }
    }

    fn is_timed(&self) -> bool {
        matches!(self.kind, EventKind::Timed)
    }

    /// Whether `stream` can record it. A shared event belongs to no device in particular.
    pub fn suits(&self, stream: &Stream) -> bool {
        self.device == stream.device_index() || self.shared().is_some()
    }

    #[inline(always)]
    pub fn record(&self, stream: &Stream) -> Result {
        ensure!(
            self.suits(stream),
            InvalidHandle,
            "the event is of device {} and the stream of device {}",
            self.device,
            stream.device_index()
        );
        if trace::is_on() {
            return Ok(self.record_traced(stream)?);
        }
        Ok(self.record_untraced(stream)?)
    }

    #[cold]
    fn record_traced(&self, stream: &Stream) -> coxa_core::Result {
        let label = || self.label("record", self.record_name().map(Arrow::Starts));
        stream.traced(|| self.record_untraced(stream), label)
    }

    #[inline(always)]
    fn record_untraced(&self, stream: &Stream) -> coxa_core::Result {
        let time = stream.logical_time();
        let (shared_id, marker) = match &self.kind {
            EventKind::Timed => (None, Some(stream.record_timed()?)),
            EventKind::Untimed => (None, stream.record()?),
            EventKind::Shared(shared) => {
                let (id, marker) = self.record_shared(shared, stream)?;
                (Some(id), marker)
            }
        };
        let mut last = self.last.lock();
        let number = last.as_ref().map_or(0, |last| last.number + 1);
        *last = Some(Record {
            marker,
            time,
            shared_id,
            number,
        });
        Ok(())
    }

    fn record_shared(
        &self,
        shared: &SharedEvent,
        stream: &Stream,
    ) -> coxa_core::Result<(RecordId, Option<Marker>)> {
        if shared.has_stream_waits()
            && let Some((id, marker)) = stream.record_shared(shared)?
        {
            return Ok((id, Some(marker)));
        }
        let marker = stream.record()?;
        let id = shared.record(self.core.completions, stream.timeline(), marker.as_ref())?;
        Ok((id, marker))
    }

    fn label(&self, verb: &str, arrow: Option<Arrow>) -> Label {
        Label {
            category: "event",
            name: format!("{verb} event {}", self.handle),
            arrow,
            activity: Some(Activity::Marker),
        }
    }

    /// The name of the last record in a trace, if one is on. It is the same in every process that
    /// has the event.
    fn record_name(&self) -> Option<String> {
        if !trace::is_on() {
            return None;
        }
        if let Some(shared) = self.shared() {
            return shared.record_name();
        }
        let number = self.last.lock().as_ref()?.number;
        Some(format!("{} {} {number}", std::process::id(), self.handle))
    }

    fn target(&self) -> Target<'_> {
        self.target_after(self.last.lock().clone())
    }

    /// The same for a wait that may sleep, and so needs an interrupt.
    fn target_of_wait(&self) -> Target<'_> {
        let last = self.last.lock().clone();
        if let Some(shared) = self.shared()
            && let Some(id) = last.as_ref().and_then(|own| own.shared_id)
            && shared.latest() == Some(id)
        {
            shared.want(id);
        }
        self.target_after(last)
    }

    fn target_after(&self, last: Option<Record>) -> Target<'_> {
        if let Some(shared) = self.shared()
            && let Some(latest) = shared.latest()
            && last
                .as_ref()
                .is_none_or(|own| own.shared_id != Some(latest))
        {
            return Target::OtherProcess(shared, latest);
        }
        match last {
            Some(Record {
                marker: Some(marker),
                time,
                ..
            }) => Target::Local(marker, time),
            _ => Target::Nothing,
        }
    }

    /// Whether the last record is complete.
    pub fn query(&self) -> Result<bool> {
        match self.target() {
            Target::Nothing => Ok(true),
            Target::Local(marker, _) => Ok(marker
                .query()
                .inspect_err(|_| marker.report_failure(Report::InPassing))?),
            Target::OtherProcess(shared, record) => {
                let is_done = shared.query(record)?;
                if is_done {
                    // The other process may have written memory that our GPUs have cached.
                    acquire_everywhere();
                }
                Ok(is_done)
            }
        }
    }

    /// Waits for the last record.
    pub fn synchronize(&self) -> Result {
        let record_name = self.record_name();
        match self.target_of_wait() {
            Target::Nothing => {}
            Target::Local(marker, _) => {
                let subject = format_args!("event {} on GPU {}", self.handle, self.device);
                let system = self.core.system;
                let mode = if self.is_blocking {
                    WaitMode::Sleep
                } else {
                    system.wait_mode()
                };
                marker.wait_in(system, mode, &subject, Report::InPassing)?;
            }
            Target::OtherProcess(shared, record) => {
                shared.wait(self.core.system, record)?;
                acquire_everywhere();
            }
        }
        if let Some(name) = record_name {
            trace::end_arrow_here(&name);
        }
        self.core.after_synchronize();
        Ok(())
    }

    /// Makes a stream's later work wait for the record that is the last one now.
    pub fn make_stream_wait(&self, stream: &Stream) -> Result {
        let record_name = self.record_name();
        let submit = || match self.target_of_wait() {
            Target::Nothing => Ok(()),
            Target::Local(marker, time) => stream
                .wait_for(&marker)
                .map(|()| stream.note_comes_after(time)),
            Target::OtherProcess(shared, record) => stream.enqueue_wait(
                || shared.is_done(record),
                || shared.wait_step(stream.gpu(), record),
            ),
        };
        Ok(stream.traced(submit, || {
            self.label("wait for", record_name.map(Arrow::Ends))
        })?)
    }

    /// The milliseconds from this event to `end`.
    pub fn elapsed(&self, end: &Self) -> Result<f32> {
        ensure!(
            self.device == end.device,
            InvalidHandle,
            "the events are of different devices"
        );
        ensure!(
            self.is_timed() && end.is_timed(),
            InvalidHandle,
            "an event was created with hipEventDisableTiming"
        );
        let (Target::Local(start, _), Target::Local(end, _)) = (self.target(), end.target()) else {
            return Err(error!(InvalidHandle, "an event has not been recorded"));
        };
        if !(start.query()? && end.query()?) {
            // A program that only polls must learn of a fault too.
            self.core.system.poll()?;
            return Err(Error::not_ready());
        }
        let ticks = end.timestamp().wrapping_sub(start.timestamp()) as i64;
        let ticks_per_millisecond = self.core.machine.gpu(self.device).chip()?.counter_khz;
        Ok((ticks as f64 / f64::from(ticks_per_millisecond)) as f32)
    }
}
