//! Events.

use crate::api::prelude::*;
use crate::api::types::stream::{event_flag, event_use};
use crate::enqueue::{self, CaptureAs};
use crate::event::{EVENTS, Event, EventKind};
use crate::graph::capture;

#[entry_point(node = "4.2")]
fn hipEventCreate(hip: Call, event: Out<Handle<Event>>) -> Result {
    hipEventCreateWithFlags(hip, event, 0)
}

#[entry_point(node = "4.2")]
fn hipEventCreateWithFlags(hip: Call, event: Out<Handle<Event>>, flags: c_uint) -> Result {
    let is_blocking = flags & event_flag::BLOCKING_SYNC != 0;
    event.fill(|| Event::create(hip.current(), kind_of(hip, flags)?, is_blocking))
}

fn kind_of(hip: Call<'_>, flags: c_uint) -> Result<EventKind> {
    let unknown = flags & !event_flag::ALL;
    ensure!(
        unknown == 0,
        InvalidValue,
        "the event flags {unknown:#x} are unknown"
    );
    // Every record releases to the system, which satisfies each of these flags.
    ensure!(
        (flags & event_flag::FENCES).count_ones() <= 1,
        InvalidValue,
        "an event takes at most one of the release flags"
    );
    let is_timed = flags & event_flag::DISABLE_TIMING == 0;
    if flags & event_flag::INTERPROCESS == 0 {
        return Ok(if is_timed {
            EventKind::Timed
        } else {
            EventKind::Untimed
        });
    }
    ensure!(
        !is_timed,
        InvalidValue,
        "hipEventInterprocess needs hipEventDisableTiming"
    );
    Ok(EventKind::Shared(hip.runtime.core.ipc.events.create()?))
}

#[entry_point(node = "4.2")]
fn hipEventDestroy(_: Call, event: Handle<Event>) -> Result {
    let is_stale = |error: Error| {
        if event.is_null() {
            error
        } else {
            error.with_status(Status::ContextIsDestroyed)
        }
    };
    Event::destroy(event).map_err(is_stale)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipEventRecord_spt)]
fn hipEventRecord(hip: Call, event: Handle<Event>, stream: Handle<Stream>) -> Result {
    let event = EVENTS.lend(event)?;
    let stream = hip.lend_stream(stream)?;
    enqueue::record(&stream, &event, CaptureAs::Edge)
}

#[entry_point(node = "6.4", sonames = [6, 7])]
fn hipEventRecordWithFlags(
    hip: Call,
    event: Handle<Event>,
    stream: Handle<Stream>,
    flags: c_uint,
) -> Result {
    let event = EVENTS.lend(event)?;
    let stream = hip.lend_stream(stream)?;
    let capture_as = match flags {
        event_use::DEFAULT => CaptureAs::Edge,
        event_use::EXTERNAL => CaptureAs::Node,
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    enqueue::record(&stream, &event, capture_as)
}

#[entry_point(node = "4.2")]
#[entry_point(node = "5.2", name = hipStreamWaitEvent_spt)]
fn hipStreamWaitEvent(
    hip: Call,
    stream: Handle<Stream>,
    event: Handle<Event>,
    flags: c_uint,
) -> Result {
    let event = EVENTS.get(event)?;
    let stream = hip
        .stream(stream)
        .map_err(|error| error.with_status(Status::InvalidHandle))?;
    let capture_as = match flags {
        event_use::DEFAULT => CaptureAs::Edge,
        event_use::EXTERNAL if hip.abi() >= Abi::Hip7 => CaptureAs::Node,
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    enqueue::wait(&stream, &event, capture_as)
}

#[entry_point(node = "4.2")]
fn hipEventQuery(hip: Call, event: Handle<Event>) -> Result {
    hip.answer_query(|| uncaptured(event)?.query())
}

#[entry_point(node = "4.2")]
fn hipEventSynchronize(_: Call, event: Handle<Event>) -> Result {
    uncaptured(event)?.synchronize()
}

#[entry_point(node = "4.2")]
fn hipEventElapsedTime(
    _: Call,
    milliseconds: Out<f32>,
    start: Handle<Event>,
    end: Handle<Event>,
) -> Result {
    milliseconds.fill(|| uncaptured(start)?.elapsed(&*uncaptured(end)?))
}

/// Looks up an event whose last record must be a real one, and not one in a capture.
fn uncaptured(event: Handle<Event>) -> Result<Arc<Event>> {
    let event = EVENTS.get(event)?;
    capture::refuse_on_event(&event)?;
    Ok(event)
}
