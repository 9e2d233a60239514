//! Writing events in Chrome's trace format. A *track* is one row of the viewer, which the format
//! calls a thread.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::ops::Range;

use serde_json::{Value, json};

use super::clock::Nanoseconds;
use super::tracer::Activity;

/// Above any thread's id, and within the 31 bits that viewers keep.
const FIRST_STREAM_TRACK: u64 = 1 << 24;
const VULKAN_TRACK: u64 = FIRST_STREAM_TRACK - 1;
/// A viewer attaches an arrow to the slice that it points into, so a slice must have an inside.
const SHORTEST_SLICE: Nanoseconds = 4;

/// What a piece of a stream's work is called, and how it is tied to work elsewhere.
pub struct Label {
    /// The kind of work, by which viewers filter.
    pub category: &'static str,
    /// The text on its slice.
    pub name: String,
    /// Its end of an arrow, if it waits or is waited for.
    pub arrow: Option<Arrow>,
    /// What a tracer is told of it, if anything.
    pub activity: Option<Activity>,
}

/// One end of an arrow from work to what waits for it. Both ends have the same name, even in
/// different processes.
pub enum Arrow {
    /// The work is waited for.
    Starts(String),
    /// The work waits.
    Ends(String),
    /// The work signals a semaphore. Vulkan's own work is not in the trace, so its track has only
    /// such ends.
    ToVulkan,
    /// The work waits for a semaphore.
    FromVulkan,
}

impl Label {
    /// A label with no arrow.
    pub fn plain(category: &'static str, name: impl ToString) -> Self {
        Self {
            category,
            name: name.to_string(),
            arrow: None,
            activity: None,
        }
    }

    /// The same, for work of which a tracer hears too.
    pub fn with(self, activity: Activity) -> Self {
        Self {
            activity: Some(activity),
            ..self
        }
    }
}

/// The events of one process that are not in the file yet.
pub struct Events {
    pub pid: u32,
    /// Each event has a comma and a newline before it.
    pub unwritten: String,
    named_tracks: HashSet<u64>,
}

impl Events {
    /// Starts with the event that names this process.
    pub fn of_this_process() -> Self {
        let mut events = Self {
            pid: std::process::id(),
            unwritten: String::new(),
            named_tracks: HashSet::new(),
        };
        let program = std::env::args_os().next().unwrap_or_default();
        events.push(
            0,
            json!({"ph": "M", "name": "process_name", "args": {"name": program.to_string_lossy()}}),
        );
        events
    }

    fn push(&mut self, track: u64, mut event: Value) {
        event["pid"] = self.pid.into();
        event["tid"] = track.into();
        write!(self.unwritten, ",\n{event}").ok();
    }

    fn name_track(&mut self, track: u64, name: &dyn Display) {
        if self.named_tracks.insert(track) {
            self.push(
                track,
                json!({"ph": "M", "name": "thread_name", "args": {"name": name.to_string()}}),
            );
        }
    }

    pub fn slice(&mut self, track: u64, category: &str, name: &str, time: Range<Nanoseconds>) {
        let start = microseconds(time.start);
        let length = microseconds(time.end - time.start);
        self.push(
            track,
            json!({"ph": "X", "cat": category, "name": name, "ts": start, "dur": length}),
        );
    }

    /// A slice that need not nest in the others of its track.
    pub fn free_slice(
        &mut self,
        track: u64,
        category: &str,
        name: &str,
        id: u64,
        time: Range<Nanoseconds>,
    ) {
        for (phase, time) in [("b", time.start), ("e", time.end)] {
            let time = microseconds(time);
            self.push(
                track,
                json!({"ph": phase, "cat": category, "name": name, "id2": {"local": id}, "ts": time}),
            );
        }
    }

    pub fn instant(&mut self, track: u64, category: &str, name: &str, time: Nanoseconds) {
        let time = microseconds(time);
        self.push(
            track,
            json!({"ph": "i", "cat": category, "name": name, "ts": time}),
        );
    }

    /// Whether a line of the file is one of this process's events, from `since` on. An earlier
    /// process may have had the same id.
    pub fn is_own_since(&self, line: &str, since: Nanoseconds) -> bool {
        serde_json::from_str::<Value>(line).is_ok_and(|event| {
            event["pid"] == self.pid
                && event["ts"]
                    .as_f64()
                    .is_some_and(|time| time >= microseconds(since))
        })
    }

    fn start_arrow(&mut self, track: u64, name: &str, time: Nanoseconds) {
        self.flow_event(track, "s", name, time);
    }

    pub fn end_arrow(&mut self, track: u64, name: &str, time: Nanoseconds) {
        self.flow_event(track, "f", name, time);
    }

    fn flow_event(&mut self, track: u64, phase: &str, name: &str, time: Nanoseconds) {
        // Viewers want a number as the id, and keep it in a double. Six bytes fit in that exactly.
        let id = md5::compute(name).0[..6]
            .iter()
            .fold(0, |id, &byte| id << 8 | u64::from(byte));
        let time = microseconds(time);
        self.push(
            track,
            json!({"ph": phase, "bp": "e", "cat": "wait", "name": "wait", "id": id, "ts": time}),
        );
    }

    /// Adds a piece of work to the track of a stream, with its arrow.
    pub fn work(
        &mut self,
        stream_id: u64,
        stream_name: &dyn Display,
        label: Label,
        time: Range<Nanoseconds>,
    ) {
        let track = FIRST_STREAM_TRACK + stream_id;
        let start = time.start;
        let end = time.end.max(start + SHORTEST_SLICE);
        self.name_track(track, stream_name);
        self.slice(track, label.category, &label.name, start..end);
        // Both ends of an arrow to or from Vulkan are made here, so any unique name will do for it.
        let unique_name = format!("{} {track} {start}", self.pid);
        match label.arrow {
            None => {}
            Some(Arrow::Starts(name)) => self.start_arrow(track, &name, start + 1),
            Some(Arrow::Ends(name)) => self.end_arrow(track, &name, end - 1),
            Some(Arrow::ToVulkan) => {
                self.vulkan_slice(label.category, end + 1);
                self.start_arrow(track, &unique_name, start + 1);
                self.end_arrow(VULKAN_TRACK, &unique_name, end + 1);
            }
            Some(Arrow::FromVulkan) => {
                self.vulkan_slice(label.category, end - 2);
                self.start_arrow(VULKAN_TRACK, &unique_name, end - 2);
                self.end_arrow(track, &unique_name, end - 1);
            }
        }
    }

    fn vulkan_slice(&mut self, category: &str, around: Nanoseconds) {
        self.name_track(VULKAN_TRACK, &"Vulkan");
        self.slice(
            VULKAN_TRACK,
            category,
            "semaphore signalled",
            around - 1..around + 1,
        );
    }
}

fn microseconds(time: Nanoseconds) -> f64 {
    time as f64 / 1000.0
}
