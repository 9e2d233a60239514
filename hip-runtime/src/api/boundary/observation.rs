//! Shows each call to whoever observes calls: the debug log, the trace, and a tool's tracer.
//!
//! While nobody does, a call pays one load and one branch for this, and makes no record.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use log::Level;

use super::entry_point::{Abi, EntryPoint};
use super::record::Value;
use super::run::guarded;
use super::tracer::{self, RawArgument, TracedCall};
use crate::thread_state;
use coxa_core::trace::tracer::{Callback, callback};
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

/// Makes `callback` the tracer, in place of any other.
///
/// # Safety
///
/// It must follow roctracer's protocol, with the layouts of this version of HIP.
pub unsafe fn register_tracer(abi: Abi, callback: Option<Callback>) {
    // SAFETY: the caller's promise.
    unsafe { tracer::register(abi, callback) };
    MAY_BE_OBSERVED.store(true, SeqCst);
}

/// A call that is under way while someone observes calls.
pub struct Observation {
    /// `None` if there is no trace.
    start: Option<trace::Nanoseconds>,
    traced: Option<TracedCall>,
}

impl Observation {
    #[inline(never)]
    pub fn begin(
        entry_point: &EntryPoint,
        arguments: &[(&str, Value)],
        raw: &[RawArgument<'_>],
    ) -> Self {
        guarded(|| log_call(entry_point.name, arguments));
        Self {
            traced: keeping_last_error(|| TracedCall::enter(entry_point.name, raw)).flatten(),
            start: guarded(trace::begin_call).flatten(),
        }
    }

    #[inline(never)]
    pub fn end(self, entry_point: &EntryPoint) {
        if let Some(start) = self.start {
            guarded(|| trace::call(entry_point.name, start));
        }
        if let Some(traced) = self.traced {
            keeping_last_error(|| traced.exit());
        }
    }
}

/// Runs a tracer's callback. The calls that it makes must not change what the program sees.
fn keeping_last_error<T>(body: impl FnOnce() -> T) -> Option<T> {
    let last_error = thread_state::with(|thread| thread.last_error.get());
    let outcome = guarded(body);
    thread_state::with(|thread| thread.last_error.set(last_error));
    outcome
}

fn log_call(name: &str, arguments: &[(&str, Value)]) {
    // These come from a program's constructors, and its `main` may yet set `COXA_LOG`.
    if !name.starts_with("__hipRegister") {
        report::start_logging();
        let is_logged = log::log_enabled!(target: LOG_TARGET, Level::Debug);
        if !is_logged && !trace::has_file() && callback().is_none() {
            MAY_BE_OBSERVED.store(false, SeqCst);
            // Another thread may have registered a tracer meanwhile.
            MAY_BE_OBSERVED.fetch_or(callback().is_some(), SeqCst);
        }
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
