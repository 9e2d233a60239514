//! Events.

use super::prelude::*;
use crate::error::Error;
use crate::event::{EVENTS, Event};
use crate::graph::Work;

/// Asks a capture for a node that records or waits, instead of an edge.
pub(super) const EXTERNAL: c_uint = 1;

fn uncaptured(event: Handle<Event>) -> Result<Arc<Event>> {
    let event = EVENTS.get(event)?;
    capture::refuse_on_event(&event).map(|()| event)
}

pub extern "C" fn hipEventCreate(event: Out<Handle<Event>>) -> Status {
    call(|hip| event.fill(|| Event::create(hip.runtime, hip.current().index(), 0)))
}

pub extern "C" fn hipEventCreateWithFlags(event: Out<Handle<Event>>, flags: c_uint) -> Status {
    call(|hip| event.fill(|| Event::create(hip.runtime, hip.current().index(), flags)))
}

pub extern "C" fn hipEventDestroy(event: Handle<Event>) -> Status {
    call(|_| {
        let is_stale = |error: Error| {
            if event.is_null() { error } else { error.with_status(Status::ContextIsDestroyed) }
        };
        EVENTS.remove(event).map_err(is_stale)?.shared.iter().for_each(|shared| shared.revoke_export());
        Ok(())
    })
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

pub extern "C" fn hipEventRecord(event: Handle<Event>, stream: Handle<Stream>) -> Status {
    call(|hip| record(hip, event, stream, 0))
}

pub extern "C" fn hipEventRecordWithFlags(
    event: Handle<Event>,
    stream: Handle<Stream>,
    flags: c_uint,
) -> Status {
    call(|hip| record(hip, event, stream, flags))
}

pub extern "C" fn hipEventQuery(event: Handle<Event>) -> Status {
    call(|hip| hip.readiness(uncaptured(event)?.query()?))
}

pub extern "C" fn hipEventSynchronize(event: Handle<Event>) -> Status {
    call(|hip| uncaptured(event)?.synchronize(&hip).map(|()| hip.after_synchronize()))
}

pub extern "C" fn hipEventElapsedTime(
    milliseconds: Out<f32>,
    start: Handle<Event>,
    end: Handle<Event>,
) -> Status {
    call(|hip| milliseconds.fill(|| uncaptured(start)?.elapsed(&hip, &*uncaptured(end)?)))
}
