//! All captures, found by their streams and events.
//!
//! They are under one lock. Calls on the streams and events that are in no capture nearly always
//! find that out from a filter, without it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use coxa_core::{AtomicGpuSet, GpuSet};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::record::Capture;
use crate::error::{Error, Result, error};
use crate::event::Event;
use crate::handles::Handle;
use crate::stream::{Role, Stream};

const FILTER_BITS: u32 = 10;
/// 2^64 over the golden ratio, which spreads consecutive keys evenly (Fibonacci hashing).
const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

pub static CAPTURES: Mutex<Captures> = Mutex::new(Captures {
    by_id: BTreeMap::new(),
    streams: FxHashMap::with_hasher(FxBuildHasher),
    events: FxHashMap::with_hasher(FxBuildHasher),
});
static IS_ANY: AtomicBool = AtomicBool::new(false);
/// The devices whose null stream would have to wait for a capture.
static BLOCKED_DEVICES: AtomicGpuSet = AtomicGpuSet::new();
static STREAM_FILTER: Filter = Filter::new();
static EVENT_FILTER: Filter = Filter::new();

/// A counting Bloom filter with one hash: how many keys have each hash. It changes only under the
/// lock.
struct Filter([AtomicU32; 1 << FILTER_BITS]);

impl Filter {
    const fn new() -> Self {
        Self([const { AtomicU32::new(0) }; _])
    }

    fn count(&self, key: u64) -> &AtomicU32 {
        &self.0[(key.wrapping_mul(SPREAD) >> (u64::BITS - FILTER_BITS)) as usize]
    }
}

pub fn is_any() -> bool {
    IS_ANY.load(Relaxed)
}

/// False if the stream is in no capture, and would wait for none.
pub fn may_affect_stream(stream: &Stream) -> bool {
    match stream.role {
        Role::Null => BLOCKED_DEVICES.get().contains(stream.device_index()),
        _ => STREAM_FILTER.count(stream.id).load(Relaxed) != 0,
    }
}

/// False if the event is in no capture.
pub fn may_affect_event(event: &Event) -> bool {
    EVENT_FILTER.count(event.handle.0).load(Relaxed) != 0
}

pub struct Captures {
    pub by_id: BTreeMap<u64, Capture>,
    /// The capture that each stream is in, and its place among the members.
    streams: FxHashMap<u64, (u64, usize)>,
    /// The capture that each event was last recorded in.
    events: FxHashMap<Handle<Event>, u64>,
}

impl Captures {
    pub fn insert(&mut self, capture: Capture) {
        capture.graph.lock().captures += 1;
        self.by_id.insert(capture.id, capture);
        IS_ANY.store(true, Relaxed);
    }

    pub fn remove(&mut self, id: u64) -> Option<Capture> {
        let capture = self.by_id.remove(&id)?;
        let mut graph = capture.graph.lock();
        // A child graph may have been discarded meanwhile, and its count with it.
        graph.captures = graph.captures.saturating_sub(1);
        drop(graph);
        for member in &capture.members {
            self.streams.remove(&member.stream.id);
            STREAM_FILTER.count(member.stream.id).fetch_sub(1, Relaxed);
        }
        for &event in capture.events.keys() {
            self.forget_event(event);
        }
        BLOCKED_DEVICES.set(
            self.by_id
                .values()
                .fold(GpuSet::EMPTY, |all, other| all.union(other.blocked_devices)),
        );
        IS_ANY.store(!self.by_id.is_empty(), Relaxed);
        Some(capture)
    }

    /// Adds a stream that is in no capture to one.
    pub fn add_member(&mut self, id: u64, stream: &Arc<Stream>) {
        let Some(capture) = self.by_id.get_mut(&id) else {
            return;
        };
        self.streams
            .insert(stream.id, (id, capture.add_member(stream)));
        STREAM_FILTER.count(stream.id).fetch_add(1, Relaxed);
        BLOCKED_DEVICES.set(BLOCKED_DEVICES.get().union(capture.blocked_devices));
    }

    /// Notes that an event, which was in no capture, has been recorded in one.
    pub fn add_event(&mut self, id: u64, event: Handle<Event>) {
        self.events.insert(event, id);
        EVENT_FILTER.count(event.0).fetch_add(1, Relaxed);
    }

    pub fn forget_event(&mut self, event: Handle<Event>) {
        let Some(id) = self.events.remove(&event) else {
            return;
        };
        EVENT_FILTER.count(event.0).fetch_sub(1, Relaxed);
        if let Some(capture) = self.by_id.get_mut(&id) {
            capture.events.remove(&event);
        }
    }

    /// The capture that a stream is in, and its place among the members.
    pub fn of_stream(&mut self, stream: &Stream) -> Option<(&mut Capture, usize)> {
        let (id, member) = self.streams.get(&stream.id)?;
        Some((self.by_id.get_mut(id)?, *member))
    }

    pub fn of_event(&mut self, event: &Event) -> Option<&mut Capture> {
        self.by_id.get_mut(self.events.get(&event.handle)?)
    }

    /// If this is a null stream that would have to wait for a capture: that capture, and the error
    /// for it.
    pub fn behind_null(&mut self, stream: &Stream) -> Option<(&mut Capture, Error)> {
        if stream.role != Role::Null {
            return None;
        }
        let blocks =
            |capture: &&mut Capture| capture.blocked_devices.contains(stream.device_index());
        let capture = self.by_id.values_mut().find(blocks)?;
        let error = error!(
            StreamCaptureImplicit,
            "the null stream would wait for a stream that is being captured"
        );
        Some((capture, error))
    }

    /// The same as [`of_stream`](Self::of_stream), for a call that would put work in the stream.
    pub fn enter(&mut self, stream: &Stream) -> Result<Option<(&mut Capture, usize)>> {
        if let Some((capture, error)) = self.behind_null(stream) {
            return Err(capture.invalidate(error));
        }
        let Some((capture, member)) = self.of_stream(stream) else {
            return Ok(None);
        };
        capture.check_valid()?;
        Ok(Some((capture, member)))
    }
}
