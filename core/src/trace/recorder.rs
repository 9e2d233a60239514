//! The process's one recorder, and the hooks that feed it.

use std::fmt::Display;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::clock::{Calibrations, GpuClock, Nanoseconds, now};
use super::events::{Events, Label};
use super::file;
use crate::{report, settings};

const FLUSH_AT_BYTES: usize = 64 << 10;

static IS_ON: AtomicBool = AtomicBool::new(false);
static RECORDER: Mutex<Option<Recorder>> = Mutex::new(None);

struct Recorder {
    path: PathBuf,
    events: Events,
    calibrations: Calibrations,
    /// Once this is set, no later flush can be counted on, so each event is written at once.
    is_exiting: bool,
}

impl Recorder {
    fn new(path: PathBuf) -> Self {
        Self {
            path,
            events: Events::of_this_process(),
            calibrations: Calibrations::default(),
            is_exiting: false,
        }
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.events.unwritten);
        if text.is_empty() || !is_on() {
            return;
        }
        if let Err(cause) = file::append(&self.path, &text) {
            IS_ON.store(false, Relaxed);
            report::start_logging();
            log::warn!(
                "tracing stops: cannot write to {}: {cause} (COXA_TRACE)",
                self.path.display()
            );
        }
    }
}

/// Turns tracing on if the user has asked for it. It is called once, as the library loads.
pub fn start_if_asked() {
    extern "C" fn at_exit() {
        with_recorder(|recorder| recorder.is_exiting = true);
    }
    let Some(path) = settings::path("COXA_TRACE") else {
        return;
    };
    *RECORDER.lock() = Some(Recorder::new(path));
    IS_ON.store(true, Relaxed);
    // SAFETY: the library is never unloaded, so the handler stays valid.
    unsafe { libc::atexit(at_exit) };
}

/// Whether a trace is being written.
#[inline]
pub fn is_on() -> bool {
    IS_ON.load(Relaxed)
}

fn with_recorder(body: impl FnOnce(&mut Recorder)) {
    // In such a child, the lock may have been held by a thread that the child does not have.
    if device_rocm::fork::is_child() {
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

fn this_thread() -> u64 {
    nix::unistd::gettid().as_raw() as u64
}

/// Records an API call that began at `start` and ends now.
pub fn call(name: &str, start: Nanoseconds) {
    let end = now();
    with_recorder(|recorder| {
        recorder
            .events
            .slice(this_thread(), "call", name, start..end)
    });
}

/// Ends an arrow in the call that this thread is in.
pub fn end_arrow_here(name: &str) {
    with_recorder(|recorder| recorder.events.end_arrow(this_thread(), name, now()));
}

/// Records a stream's work, which ran during `ticks` of its GPU's clock.
pub(crate) fn work(
    stream_id: u64,
    stream_name: &dyn Display,
    clock: &GpuClock,
    ticks: Range<u64>,
    label: Label,
) {
    with_recorder(|recorder| {
        let start = recorder.calibrations.host_time(clock, ticks.start);
        let end = recorder.calibrations.host_time(clock, ticks.end);
        if let (Ok(start), Ok(end)) = (start, end) {
            recorder
                .events
                .work(stream_id, stream_name, label, start..end);
        }
    });
}

/// Writes what is known so far, because a process may end without running its exit handlers.
pub(crate) fn flush() {
    if is_on() {
        with_recorder(Recorder::flush);
    }
}
