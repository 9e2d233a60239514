//! Events.

use crate::api::prelude::*;
use crate::error::Error;
use crate::event::{EVENTS, Event};
use crate::graph::Work;

/// Asks a capture for a node that records or waits, instead of an edge.
pub(in crate::api) const EXTERNAL: c_uint = 1;

fn uncaptured(event: Handle<Event>) -> Result<Arc<Event>> {
    let event = EVENTS.get(event)?;
    capture::refuse_on_event(&event).map(|()| event)
}

#[entry_point(node = "4.2")]
fn hipEventCreate(hip: Call, event: Out<Handle<Event>>) -> Result {
    event.fill(|| Event::create(hip.runtime, hip.current().index(), 0))
}

#[entry_point(node = "4.2")]
fn hipEventCreateWithFlags(hip: Call, event: Out<Handle<Event>>, flags: c_uint) -> Result {
    event.fill(|| Event::create(hip.runtime, hip.current().index(), flags))
}

#[entry_point(node = "4.2")]
fn hipEventDestroy(_: Call, event: Handle<Event>) -> Result {
    let is_stale = |error: Error| {
        if event.is_null() { error } else { error.with_status(Status::ContextIsDestroyed) }
    };
    EVENTS.remove(event).map_err(is_stale)?.shared.iter().for_each(|shared| shared.revoke_export());
    Ok(())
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
    if is_captured { Ok(()) } else { event.record(hip.runtime, &stream) }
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
fn hipEventSynchronize(hip: Call, event: Handle<Event>) -> Result {
    uncaptured(event)?.synchronize(&hip).map(|()| hip.after_synchronize())
}

#[entry_point(node = "4.2")]
fn hipEventElapsedTime(
    hip: Call,
    milliseconds: Out<f32>,
    start: Handle<Event>,
    end: Handle<Event>,
) -> Result {
    milliseconds.fill(|| uncaptured(start)?.elapsed(&hip, &*uncaptured(end)?))
}
