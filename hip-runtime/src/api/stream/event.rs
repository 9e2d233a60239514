//! Events.

use crate::api::prelude::*;
use crate::error::Error;
use crate::event::{EVENTS, Event, EventKind};
use crate::graph::Work;

/// Asks a capture for a node that records or waits, instead of an edge.
pub(in crate::api) const EXTERNAL: c_uint = 1;

fn uncaptured(event: Handle<Event>) -> Result<Arc<Event>> {
    let event = EVENTS.get(event)?;
    capture::refuse_on_event(&event).map(|()| event)
}

#[entry_point(node = "4.2")]
fn hipEventCreate(hip: Call, event: Out<Handle<Event>>) -> Result {
    event.fill(|| Event::create(hip.current(), EventKind::Timed))
}

#[entry_point(node = "4.2")]
fn hipEventCreateWithFlags(hip: Call, event: Out<Handle<Event>>, flags: c_uint) -> Result {
    event.fill(|| Event::create(hip.current(), kind_of(hip, flags)?))
}

const BLOCKING_SYNC: u32 = 1;
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
/// No system fence, release to the device, release to the system. Every record releases to the system.
const FENCE_FLAGS: u32 = 0xe000_0000;

fn kind_of(hip: Call<'_>, flags: c_uint) -> Result<EventKind> {
    let unknown = flags & !(BLOCKING_SYNC | DISABLE_TIMING | INTERPROCESS | FENCE_FLAGS);
    ensure!(unknown == 0, InvalidValue, "the event flags {unknown:#x} are unknown");
    ensure!(
        (flags & FENCE_FLAGS).count_ones() <= 1,
        InvalidValue,
        "an event takes at most one of the release flags"
    );
    let is_timed = flags & DISABLE_TIMING == 0;
    if flags & INTERPROCESS == 0 {
        return Ok(if is_timed { EventKind::Timed } else { EventKind::Untimed });
    }
    ensure!(!is_timed, InvalidValue, "hipEventInterprocess needs hipEventDisableTiming");
    Ok(EventKind::Shared(hip.core.ipc.events.create()?))
}

#[entry_point(node = "4.2")]
fn hipEventDestroy(_: Call, event: Handle<Event>) -> Result {
    let is_stale = |error: Error| {
        if event.is_null() { error } else { error.with_status(Status::ContextIsDestroyed) }
    };
    Event::destroy(event).map_err(is_stale)
}

#[inline(always)]
fn record(hip: Call<'_>, event: Handle<Event>, stream: Handle<Stream>, flags: c_uint) -> Result {
    let (event, stream) = (EVENTS.get(event)?, hip.stream(stream)?);
    ensure!(flags <= EXTERNAL, InvalidValue, "the flags {flags:#x} are unknown");
    let is_captured = capture::is_any()
        && match flags {
            EXTERNAL => capture::takes(&stream, || Ok(Work::Record(event.clone()).into()))?,
            _ => capture::takes_record(&stream, &event)?,
        };
    if is_captured { Ok(()) } else { event.record(&stream) }
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipEventRecord_spt)]
fn hipEventRecord(hip: Call, event: Handle<Event>, stream: Handle<Stream>) -> Result {
    record(hip, event, stream, 0)
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipEventRecordWithFlags(hip: Call, event: Handle<Event>, stream: Handle<Stream>, flags: c_uint) -> Result {
    record(hip, event, stream, flags)
}

#[entry_point(node = "4.2")]
fn hipEventQuery(hip: Call, event: Handle<Event>) -> Result {
    hip.readiness(uncaptured(event)?.query()?)
}

#[entry_point(node = "4.2")]
fn hipEventSynchronize(_: Call, event: Handle<Event>) -> Result {
    uncaptured(event)?.synchronize()
}

#[entry_point(node = "4.2")]
fn hipEventElapsedTime(_: Call, milliseconds: Out<f32>, start: Handle<Event>, end: Handle<Event>) -> Result {
    milliseconds.fill(|| uncaptured(start)?.elapsed(&*uncaptured(end)?))
}
