//! Work that starts when some signals are 0, and ends by subtracting 1 from another.
//!
//! The dependencies may be the host's to release, so they are awaited on the host, and never in a
//! hardware queue. Work that fails leaves a negative value in its signal.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use coxa_core::{Core, call, work};
use hsa_backend::thread;

use super::lanes;
use super::transfer::{Mover, Transfer};
use crate::clock;
use crate::error::{Result, error};
use crate::signal::{Condition, DEPENDENCIES, Signal, Wanted};

/// Whether copies leave their start and end in their signals.
pub static IS_PROFILING: AtomicBool = AtomicBool::new(false);

/// Calls `start` once every dependency has been seen at 0, which may be now. If it is later, an
/// error goes to `done`.
pub fn after_dependencies(
    core: &'static Core,
    mut dependencies: Vec<Signal>,
    done: Option<Signal>,
    start: impl FnOnce() -> Result + Send + 'static,
) -> Result {
    dependencies.retain(|signal| signal.load() != 0);
    let Some(signal) = dependencies.pop() else {
        return start();
    };
    let wanted = Wanted {
        signal,
        condition: Condition::Equal,
        value: 0,
    };
    let mut rest = Some((dependencies, start));
    DEPENDENCIES.add(core, Some(wanted), move |outcome| {
        if let Some((dependencies, start)) = rest.take() {
            let go_on = |_| after_dependencies(core, dependencies, done.clone(), start);
            if let Err(error) = outcome.and_then(go_on) {
                error.report("a copy");
                done.iter().for_each(Signal::fail);
            }
            // This thread serves all copies, so it does not wait for room in one's queue.
            call::skip_epilogue();
        }
        false
    })
}

/// Starts a copy whose dependencies are done.
pub fn start_copy(core: &'static Core, transfer: Transfer, done: Signal) -> Result {
    match transfer.mover {
        Mover::Gpu(gpu, route) if !IS_PROFILING.load(Relaxed) => {
            lanes::submit(core, gpu, route, transfer, done)
        }
        _ => complete_from_worker(Some(done), move || transfer.run()),
    }
}

/// Has a worker do a job that blocks, and complete `done` with the times of the host's clock.
pub fn complete_from_worker(
    done: Option<Signal>,
    job: impl FnOnce() -> Result + Send + 'static,
) -> Result {
    Ok(work::run_on_worker(move || {
        let start = clock::now();
        let outcome = thread::survive(job)
            .unwrap_or_else(|| Err(error!(ERROR, "Coxa has a bug, described above")));
        if let Err(error) = outcome {
            error.report("a copy");
            done.iter().for_each(Signal::fail);
        } else if let Some(done) = done.filter(|done| !done.is_destroyed()) {
            done.memory().start_ts.store(start, Relaxed);
            done.memory().end_ts.store(clock::now(), Relaxed);
            done.update(|value| value.fetch_sub(1, SeqCst));
        }
    })?)
}
