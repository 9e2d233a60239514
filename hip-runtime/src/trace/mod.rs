//! `COXA_TRACE`: a timeline of calls, of each stream's work, and of who waits for whom.
//!
//! Work in a stream is timed by a marker on each side of it. All times are on the host's monotonic
//! clock, which the processes of a job share. With tracing off, each hook is one load and a branch.

mod file;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fmt::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use nix::time::{ClockId, clock_gettime};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::error::Result;
use crate::report;
use crate::runtime::Runtime;
use crate::stream::{Marker, Stream};

const FLUSH_AT_BYTES: usize = 64 << 10;
/// The two clocks drift apart by some microseconds in this time.
const RECALIBRATE_AFTER: Nanoseconds = 1_000_000_000;
/// Above any thread's id, and within the 31 bits that viewers keep.
const FIRST_STREAM_TRACK: u64 = 1 << 24;
const VULKAN_TRACK: u64 = FIRST_STREAM_TRACK - 1;

static IS_ON: AtomicBool = AtomicBool::new(false);
static LOG: Mutex<Option<Log>> = Mutex::new(None);

pub type Nanoseconds = i64;

#[derive(Default)]
struct Log {
    path: PathBuf,
    /// Whose the rest is: a forked child starts afresh.
    pid: u32,
    unwritten: String,
    named_tracks: HashSet<u64>,
    /// For each GPU, its clock at some time on the host's.
    clocks: HashMap<usize, (u64, Nanoseconds)>,
    is_exiting: bool,
}

/// What a piece of a stream's work is called, and how it is tied to work elsewhere.
pub struct Label {
    pub category: &'static str,
    pub name: String,
    pub arrow: Option<Arrow>,
}

/// The two ends of an arrow have one name, even in different processes.
pub enum Arrow {
    Starts(String),
    Ends(String),
    /// Vulkan's own work is not in the trace, so it has a track with only these ends.
    ToVulkan,
    FromVulkan,
}

impl Label {
    pub fn plain(category: &'static str, name: impl ToString) -> Self {
        Self { category, name: name.to_string(), arrow: None }
    }
}

/// Called as the library loads.
pub fn start_if_asked() {
    extern "C" fn at_exit() {
        with_log(|log| log.is_exiting = true);
    }
    let given = std::env::var_os("COXA_TRACE").unwrap_or_default();
    let path = PathBuf::from(OsStr::from_bytes(given.as_bytes().trim_ascii()));
    if path.as_os_str().is_empty() {
        return;
    }
    *LOG.lock() = Some(Log { path: std::path::absolute(&path).unwrap_or(path), ..Log::default() });
    IS_ON.store(true, Relaxed);
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(at_exit) };
}

#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

pub fn now() -> Nanoseconds {
    clock_gettime(ClockId::CLOCK_MONOTONIC).map_or(0, |time| time.tv_sec() * 1_000_000_000 + time.tv_nsec())
}

fn with_log(body: impl FnOnce(&mut Log)) {
    // Another of its parent's threads may have held the lock.
    if device_rocm::fork::is_child() {
        return;
    }
    let mut place = LOG.lock();
    let Some(log) = &mut *place else { return };
    if log.pid != std::process::id() {
        *log = Log { path: std::mem::take(&mut log.path), pid: std::process::id(), ..Log::default() };
        let program = std::env::args_os().next().unwrap_or_default();
        log.push(0, json!({"ph": "M", "name": "process_name", "args": {"name": program.to_string_lossy()}}));
    }
    body(log);
    if log.is_exiting || log.unwritten.len() >= FLUSH_AT_BYTES {
        log.flush();
    }
}

fn microseconds(time: Nanoseconds) -> f64 {
    time as f64 / 1000.0
}

impl Log {
    fn push(&mut self, track: u64, mut event: Value) {
        (event["pid"], event["tid"]) = (self.pid.into(), track.into());
        write!(self.unwritten, ",\n{event}").ok();
    }

    fn flush(&mut self) {
        let events = std::mem::take(&mut self.unwritten);
        if !events.is_empty()
            && is_on()
            && let Err(cause) = file::append(&self.path, &events)
        {
            IS_ON.store(false, Relaxed);
            report::start_logging();
            log::warn!("tracing stops: cannot write to {}: {cause} (COXA_TRACE)", self.path.display());
        }
    }

    fn name_track(&mut self, track: u64, name: impl ToString) {
        if self.named_tracks.insert(track) {
            self.push(track, json!({"ph": "M", "name": "thread_name", "args": {"name": name.to_string()}}));
        }
    }

    fn slice(&mut self, track: u64, category: &str, name: &str, start: Nanoseconds, end: Nanoseconds) {
        let (ts, dur) = (microseconds(start), microseconds(end - start));
        self.push(track, json!({"ph": "X", "cat": category, "name": name, "ts": ts, "dur": dur}));
    }

    /// `phase` is "s" at an arrow's start and "f" at its end. Viewers want a number as its id.
    fn arrow(&mut self, track: u64, phase: &str, name: &str, time: Nanoseconds) {
        let id = md5::compute(name).0[..6].iter().fold(0, |id, &byte| id << 8 | u64::from(byte));
        let ts = microseconds(time);
        self.push(track, json!({"ph": phase, "bp": "e", "cat": "wait", "name": "wait", "id": id, "ts": ts}));
    }

    fn host_time(&mut self, runtime: &Runtime, device: usize, marker: &Marker) -> Result<Nanoseconds> {
        let (ticks, time) = match self.clocks.get(&device) {
            Some(&(ticks, time)) if now() - time < RECALIBRATE_AFTER => (ticks, time),
            _ => {
                let (before, ticks, after) = (now(), runtime.devices[device].gpu.vm().clock()?, now());
                *self.clocks.entry(device).insert_entry((ticks, before.midpoint(after))).get()
            }
        };
        let kilohertz = i128::from(runtime.machine.devices[device].chip()?.counter_khz.max(1));
        let since = i128::from(marker.timestamp().wrapping_sub(ticks) as i64) * 1_000_000 / kilohertz;
        Ok(time + since as Nanoseconds)
    }

    #[inline(always)]
    fn work(
        &mut self,
        stream: &Stream,
        Label { category, name, arrow }: Label,
        start: Nanoseconds,
        end: Nanoseconds,
    ) {
        // An arrow belongs to the slice that it touches, so the slice needs an inside.
        let (track, end) = (FIRST_STREAM_TRACK + stream.id, end.max(start + 4));
        self.name_track(track, stream);
        self.slice(track, category, &name, start, end);
        let own = format!("{} {track} {start}", self.pid);
        let (from, to) = match &arrow {
            None => return,
            Some(Arrow::Starts(name)) => return self.arrow(track, "s", name, start + 1),
            Some(Arrow::Ends(name)) => return self.arrow(track, "f", name, end - 1),
            Some(Arrow::ToVulkan) => ((track, start + 1), (VULKAN_TRACK, end + 1)),
            Some(Arrow::FromVulkan) => ((VULKAN_TRACK, end - 2), (track, end - 1)),
        };
        let time = if from.0 == track { to.1 } else { from.1 };
        self.name_track(VULKAN_TRACK, "Vulkan");
        self.slice(VULKAN_TRACK, category, "semaphore signalled", time - 1, time + 1);
        self.arrow(from.0, "s", &own, from.1);
        self.arrow(to.0, "f", &own, to.1);
    }
}

fn this_thread() -> u64 {
    nix::unistd::gettid().as_raw() as u64
}

/// Notes a call that began at `start` and ends now.
pub fn call(name: &str, start: Nanoseconds) {
    let end = now();
    with_log(|log| log.slice(this_thread(), "call", name, start, end));
}

/// Ends an arrow in the call that this thread is in.
pub fn end_arrow_here(name: &str) {
    with_log(|log| log.arrow(this_thread(), "f", name, now()));
}

/// Writes what is known so far, for a process that may end without running its exit handlers.
#[inline]
pub fn flush() {
    if is_on() {
        with_log(Log::flush);
    }
}

/// Runs `submit`, which puts work in a stream. `label` is asked afterwards, and only for a trace.
#[inline(always)]
pub fn work<T>(
    stream: &Arc<Stream>,
    submit: impl FnOnce() -> Result<T>,
    label: impl FnOnce() -> Label,
) -> Result<T> {
    if is_on() { timed(stream, submit, label) } else { submit() }
}

#[cold]
#[inline(never)]
fn timed<T>(
    stream: &Arc<Stream>,
    submit: impl FnOnce() -> Result<T>,
    label: impl FnOnce() -> Label,
) -> Result<T> {
    let (start, outcome) = (stream.record(true)?, submit()?);
    start.map_or(Ok(()), |start| finish(stream, start, label())).map(|()| outcome)
}

#[cold]
fn finish(stream: &Arc<Stream>, start: Marker, label: Label) -> Result {
    let (Some(runtime), Some(end)) = (Runtime::started(), stream.record(true)?) else { return Ok(()) };
    let (own, device) = (stream.clone(), stream.device_index());
    runtime.outputs.after(stream, Some(end.clone()), move |outcome| {
        with_log(|log| {
            if let (Ok(()), Ok(start), Ok(end)) =
                (outcome, log.host_time(runtime, device, &start), log.host_time(runtime, device, &end))
            {
                log.work(&own, label, start, end);
            }
        });
    })
}
