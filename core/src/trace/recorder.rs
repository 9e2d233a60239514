//! The process's one recorder, and the hooks that feed it.

use std::io;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::clock::{Nanoseconds, now};
use super::events::Events;
use super::file;
use super::ranges::{self, Owner, Ranges};
use super::switches::Listener;
use crate::report;

const FLUSH_AT_BYTES: usize = 64 << 10;

/// Whether there is a recorder, and its file can still be written.
static HAS_FILE: AtomicBool = AtomicBool::new(false);
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

struct Recorder {
    path: PathBuf,
    events: Events,
    ranges: Ranges,
    /// Nothing that began before this belongs in the trace.
    beginning: Nanoseconds,
    /// When recording last started, or `None` while it is paused.
    recording_since: Option<Nanoseconds>,
    /// Whether the program has ever started or stopped the recording.
    is_steered: bool,
    /// Once this is set, no later flush can be counted on, so each event is written at once.
    is_exiting: bool,
}

impl Recorder {
    fn new(path: PathBuf) -> Self {
        let beginning = now();
        Self {
            path,
            events: Events::of_this_process(),
            ranges: Ranges::default(),
            beginning,
            recording_since: Listener::File.listens().then_some(beginning),
            is_steered: false,
            is_exiting: false,
        }
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.events.unwritten);
        if !text.is_empty() && has_file() {
            self.check(file::append(&self.path, &text));
        }
    }

    fn check(&self, written: io::Result<()>) {
        if let Err(cause) = written {
            HAS_FILE.store(false, Relaxed);
            Listener::File.set(false);
            report::start_logging();
            log::warn!(
                "tracing stops: cannot write to {}: {cause} (COXA_TRACE)",
                self.path.display()
            );
        }
    }

    /// Takes back all that this process has recorded, except the names of its tracks.
    fn begin_anew(&mut self) {
        self.flush();
        let is_ours = |line: &str| self.events.is_own_since(line, self.beginning);
        self.check(file::remove(&self.path, is_ours));
        self.beginning = now();
        self.recording_since = None;
    }
}

/// Starts a trace in this file.
pub(super) fn start(path: PathBuf) {
    extern "C" fn at_exit() {
        with_recorder(|recorder| {
            if let Some(since) = recorder.recording_since {
                std::mem::take(&mut recorder.ranges).write_all(&mut recorder.events, since, now());
            }
            recorder.is_exiting = true;
        });
    }
    Listener::File.set(true);
    *RECORDER.lock() = Some(Recorder::new(path));
    HAS_FILE.store(true, Relaxed);
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(at_exit) };
}

/// Whether the process has a trace, even a paused one.
pub fn has_file() -> bool {
    HAS_FILE.load(Relaxed)
}

/// Goes on recording. A program whose first word on the matter is this wants nothing from before.
pub fn resume() {
    with_recorder(|recorder| {
        if !std::mem::replace(&mut recorder.is_steered, true) {
            recorder.begin_anew();
        }
        recorder.recording_since.get_or_insert_with(now);
        Listener::File.set(has_file());
    });
}

/// Stops recording. Work that was submitted before is still recorded when it ends.
pub fn pause() {
    with_recorder(|recorder| {
        recorder.is_steered = true;
        Listener::File.set(false);
        if let Some(since) = recorder.recording_since.take() {
            recorder
                .ranges
                .write_all(&mut recorder.events, since, now());
        }
        recorder.flush();
    });
}

fn with_recorder(body: impl FnOnce(&mut Recorder)) {
    // In such a child, the lock may have been held by a thread that the child does not have.
    if !has_file() || device_rocm::fork::is_child() {
        return;
    }
    let mut recorder = RECORDER.lock();
    let Some(recorder) = &mut *recorder else {
        return;
    };
    // A child that was forked before any GPU work must not write its parent's events again.
    if recorder.events.pid != std::process::id() {
        *recorder = Recorder::new(recorder.path.clone());
    }
    body(recorder);
    if recorder.is_exiting || recorder.events.unwritten.len() >= FLUSH_AT_BYTES {
        recorder.flush();
    }
}

/// Records something that began at `start`, unless the trace has begun anew since.
pub(super) fn record_if_after(start: Nanoseconds, record: impl FnOnce(&mut Events)) {
    with_recorder(|recorder| {
        if start >= recorder.beginning {
            record(&mut recorder.events);
        }
    });
}

fn record_now(record: impl FnOnce(&mut Events)) {
    if Listener::File.listens() {
        with_recorder(|recorder| record(&mut recorder.events));
    }
}

pub(super) fn this_thread() -> u64 {
    nix::unistd::gettid().as_raw() as u64
}

/// The time at which an API call begins, if it is to be recorded.
pub(super) fn call_start() -> Option<Nanoseconds> {
    // This makes a forked child's recorder, whose beginning must not be later than the call's.
    let mut start = None;
    record_now(|_| start = Some(now()));
    start
}

/// Records an API call that began at `start` and ends now.
pub fn call(name: &str, start: Nanoseconds) {
    let end = now();
    record_if_after(start, |events| {
        events.slice(this_thread(), "call", name, start..end)
    });
}

/// Ends an arrow in the call that this thread is in.
pub fn end_arrow_here(name: &str) {
    record_now(|events| events.end_arrow(this_thread(), name, now()));
}

pub(super) fn mark(name: &str) {
    record_now(|events| events.instant(this_thread(), ranges::CATEGORY, name, now()));
}

pub(super) fn open_range(owner: Owner, name: String) {
    with_recorder(|recorder| recorder.ranges.open(owner, this_thread(), name, now()));
}

pub(super) fn close_range(owner: Owner) {
    with_recorder(|recorder| {
        recorder
            .ranges
            .close(owner, &mut recorder.events, recorder.recording_since, now());
    });
}

/// Writes what is known so far, because a process may end without running its exit handlers.
pub(crate) fn flush() {
    with_recorder(Recorder::flush);
}
