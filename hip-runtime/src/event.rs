//! Events: the last record of a point in a stream.

use std::sync::Arc;

use hsa_backend::acquire_everywhere;
use parking_lot::Mutex;

use crate::Status;
use crate::error::{Error, Result, ensure, error};
use crate::handles::{Handle, Table, Tag};
use crate::ipc::{SharedEvent, Ticket};
use crate::runtime::Runtime;
use crate::stream::{Marker, Moment, Report, Stream};
use crate::trace::{self, Arrow, Label};

pub static EVENTS: Table<Event> = Table::new(Tag::Event, "event", Status::InvalidHandle);

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// No system fence, release to the device, release to the system. Every record releases to the system.
const FENCE_FLAGS: u32 = 0xe000_0000;

pub struct Event {
    pub handle: Handle<Self>,
    pub device: usize,
    pub timed: bool,
    /// For an event that other processes may record and wait for.
    pub shared: Option<Arc<SharedEvent>>,
    last: Mutex<Option<Record>>,
}

#[derive(Clone)]
struct Record {
    /// `None` if the stream had never had work.
    marker: Option<Marker>,
    moment: Moment,
    /// Which of the shared event's records this was.
    ticket: Option<Ticket>,
    /// How many came before it in this process.
    number: u64,
}

/// What a wait that starts now must wait for.
enum Target {
    Nothing,
    Local(Marker, Moment),
    Remote(Arc<SharedEvent>, Ticket),
}

impl Event {
    pub fn create(runtime: &'static Runtime, device: usize, flags: u32) -> Result<Handle<Self>> {
        let unknown = flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | FENCE_FLAGS);
        ensure!(unknown == 0, InvalidValue, "the event flags {unknown:#x} are unknown");
        ensure!(
            (flags & FENCE_FLAGS).count_ones() <= 1,
            InvalidValue,
            "an event takes at most one of the release flags"
        );
        let timed = flags & DISABLE_TIMING == 0;
        ensure!(
            flags & INTERPROCESS == 0 || !timed,
            InvalidValue,
            "hipEventInterprocess needs hipEventDisableTiming"
        );
        let shared = (flags & INTERPROCESS != 0).then(|| SharedEvent::create(runtime)).transpose()?;
        Self::add(device, timed, shared)
    }

    pub fn add(device: usize, timed: bool, shared: Option<Arc<SharedEvent>>) -> Result<Handle<Self>> {
        EVENTS.insert(|handle| Arc::new(Self { handle, device, timed, shared, last: Mutex::new(None) }))
    }

    #[inline(always)]
    pub fn record(&self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        let (own, other) = (self.device, stream.device_index());
        // A shared event belongs to no device in particular.
        ensure!(
            own == other || self.shared.is_some(),
            InvalidHandle,
            "the event is of device {own} and the stream of device {other}"
        );
        if trace::is_on() {
            let label = || self.label("record", self.record_name().map(Arrow::Starts));
            return trace::work(stream, || self.mark(runtime, stream), label);
        }
        self.mark(runtime, stream)
    }

    #[inline(always)]
    fn mark(&self, runtime: &'static Runtime, stream: &Arc<Stream>) -> Result {
        let (moment, marker) = (stream.moment(), stream.record(self.timed)?);
        let ticket = match &self.shared {
            Some(shared) => Some(shared.record(runtime, stream, &marker)?),
            None => None,
        };
        let mut last = self.last.lock();
        *last =
            Some(Record { marker, moment, ticket, number: last.as_ref().map_or(0, |last| last.number + 1) });
        Ok(())
    }

    fn label(&self, verb: &str, arrow: Option<Arrow>) -> Label {
        Label { category: "event", name: format!("{verb} event {}", self.handle), arrow }
    }

    /// Names the last record in a trace, alike in every process that has the event.
    fn record_name(&self) -> Option<String> {
        match &self.shared {
            Some(shared) => shared.record_name(),
            None => {
                Some(format!("{} {} {}", std::process::id(), self.handle, self.last.lock().as_ref()?.number))
            }
        }
    }

    fn target(&self) -> Target {
        let last = self.last.lock().clone();
        if let Some(shared) = &self.shared
            && let Some(latest) = shared.latest()
            && last.as_ref().is_none_or(|record| record.ticket != Some(latest))
        {
            return Target::Remote(shared.clone(), latest);
        }
        last.and_then(|record| Some(Target::Local(record.marker?, record.moment))).unwrap_or(Target::Nothing)
    }

    pub fn query(&self) -> Result<bool> {
        match self.target() {
            Target::Nothing => Ok(true),
            Target::Local(marker, _) => {
                marker.query().inspect_err(|_| marker.report_failure(Report::InPassing))
            }
            Target::Remote(shared, ticket) => {
                let is_done = shared.query(ticket)?;
                if is_done {
                    acquire_everywhere();
                }
                Ok(is_done)
            }
        }
    }

    pub fn synchronize(&self, runtime: &Runtime) -> Result {
        let name = trace::is_on().then(|| self.record_name()).flatten();
        match self.target() {
            Target::Nothing => {}
            Target::Local(marker, _) => {
                let subject = format_args!("event {} on GPU {}", self.handle, self.device);
                marker
                    .wait(runtime.system, &subject)
                    .inspect_err(|_| marker.report_failure(Report::InPassing))?
            }
            Target::Remote(shared, ticket) => {
                shared.wait(runtime.system, ticket)?;
                acquire_everywhere();
            }
        }
        name.iter().for_each(|name| trace::end_arrow_here(name));
        Ok(())
    }

    /// Makes a stream's later work wait for the record that is the last one now.
    pub fn hold(&self, stream: &Arc<Stream>) -> Result {
        let name = trace::is_on().then(|| self.record_name()).flatten();
        let submit = || match self.target() {
            Target::Nothing => Ok(()),
            Target::Local(marker, moment) => stream.wait_for(&marker).map(|()| stream.follow(moment)),
            Target::Remote(shared, ticket) => shared.hold(stream, ticket),
        };
        trace::work(stream, submit, || self.label("wait for", name.map(Arrow::Ends)))
    }

    /// The milliseconds from this event to `end`.
    pub fn elapsed(&self, runtime: &Runtime, end: &Self) -> Result<f32> {
        ensure!(self.device == end.device, InvalidHandle, "the events are of different devices");
        ensure!(self.timed && end.timed, InvalidHandle, "an event was created with hipEventDisableTiming");
        let (Target::Local(start, _), Target::Local(end, _)) = (self.target(), end.target()) else {
            return Err(error!(InvalidHandle, "an event has not been recorded"));
        };
        if !(start.query()? && end.query()?) {
            runtime.system.poll()?;
            return Err(Error::not_ready());
        }
        let ticks = end.timestamp().wrapping_sub(start.timestamp()) as i64;
        Ok((ticks as f64 / f64::from(runtime.machine.devices[self.device].chip()?.counter_khz)) as f32)
    }
}
