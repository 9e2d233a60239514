//! Events.

use super::prelude::*;
use crate::event::{EVENTS, Event};

pub extern "C" fn hipEventCreate(event: Out<Handle<Event>>) -> Status {
    call(|hip| event.fill(|| Event::create(hip.runtime, hip.current().index(), 0)))
}

pub extern "C" fn hipEventCreateWithFlags(event: Out<Handle<Event>>, flags: c_uint) -> Status {
    call(|hip| event.fill(|| Event::create(hip.runtime, hip.current().index(), flags)))
}

pub extern "C" fn hipEventDestroy(event: Handle<Event>) -> Status {
    call(|_| {
        EVENTS.remove(event)?.shared.iter().for_each(|shared| shared.revoke_export());
        Ok(())
    })
}

#[inline]
fn record(hip: Call<'_>, event: Handle<Event>, stream: Handle<Stream>, flags: c_uint) -> Result {
    let (event, stream) = (EVENTS.get(event)?, hip.stream(stream)?);
    ensure!(flags == 0, InvalidValue, "the flags {flags:#x} are unknown");
    event.record(hip.runtime, &stream)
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
    call(|hip| hip.readiness(EVENTS.get(event)?.query()?))
}

pub extern "C" fn hipEventSynchronize(event: Handle<Event>) -> Status {
    call(|hip| EVENTS.get(event)?.synchronize(&hip).map(|()| hip.after_synchronize()))
}

pub extern "C" fn hipEventElapsedTime(
    milliseconds: Out<f32>,
    start: Handle<Event>,
    end: Handle<Event>,
) -> Status {
    call(|hip| milliseconds.fill(|| EVENTS.get(start)?.elapsed(&hip, &*EVENTS.get(end)?)))
}
