//! Shows each call to whoever observes calls: the debug log and the trace.
//!
//! While nobody does, a call pays one load and one branch for this, and makes no record.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use log::Level;

use super::entry_point::EntryPoint;
use super::record::Value;
use super::run::guarded;
use coxa_core::{report, trace};

/// `COXA_LOG=calls=debug` shows the calls and nothing else.
const LOG_TARGET: &str = "calls";

/// It starts out true, because the log's settings are read only at the first call.
static MAY_BE_OBSERVED: AtomicBool = AtomicBool::new(true);

/// Runs as `libcoxa.so.1` is loaded.
pub fn on_load() {
    guarded(trace::start_if_asked);
}

#[inline]
pub fn is_observed() -> bool {
    MAY_BE_OBSERVED.load(Relaxed)
}

/// A call that is under way while someone observes calls.
pub struct Observation {
    /// `None` if there is no trace.
    start: Option<trace::Nanoseconds>,
}

impl Observation {
    #[inline(never)]
    pub fn begin(entry_point: &EntryPoint, arguments: &[(&str, Value)]) -> Self {
        guarded(|| log_call(entry_point.name, arguments));
        Self {
            start: trace::is_on().then(trace::now),
        }
    }

    #[inline(never)]
    pub fn end(self, entry_point: &EntryPoint) {
        if let Some(start) = self.start {
            guarded(|| trace::call(entry_point.name, start));
        }
    }
}

fn log_call(name: &str, arguments: &[(&str, Value)]) {
    // These come from a program's constructors, and its `main` may yet set `COXA_LOG`.
    if !name.starts_with("__hipRegister") {
        report::start_logging();
        let is_logged = log::log_enabled!(target: LOG_TARGET, Level::Debug);
        MAY_BE_OBSERVED.store(is_logged || trace::is_on(), Relaxed);
    }
    log::debug!(target: LOG_TARGET, "{name}({})", listed(arguments));
}

fn listed(arguments: &[(&str, Value)]) -> String {
    let arguments: Vec<_> = arguments
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    arguments.join(", ")
}
