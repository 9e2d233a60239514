//! Runs the function of an entry point: catches its panic, reports its error, and remembers that as
//! the thread's last.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::context::{Call, Query};
use super::entry_point::{Abi, EntryPoint};
use crate::Status;
use crate::error::{Error, Result};
use crate::runtime::Runtime;
use crate::thread_state::{self, ThreadState};

/// Runs a call that uses the GPUs.
#[inline(always)]
pub fn call(entry_point: &'static EntryPoint, body: impl FnOnce(Call<'_>) -> Result) -> Status {
    run(
        entry_point,
        #[inline(always)]
        |thread| {
            body(Call {
                runtime: Runtime::get()?,
                thread,
                entry_point,
            })
        },
    )
}

/// Runs a call that needs a device to exist, but opens none.
#[inline]
pub fn query(entry_point: &'static EntryPoint, body: impl FnOnce(Query<'_>) -> Result) -> Status {
    run(entry_point, |thread| {
        body(Query {
            machine: Query::machine()?,
            thread,
            abi: entry_point.abi,
        })
    })
}

/// Runs a call that works without any device.
#[inline]
pub fn anywhere(
    entry_point: &'static EntryPoint,
    body: impl FnOnce(&'static EntryPoint) -> Result,
) -> Status {
    run(entry_point, |_| body(entry_point))
}

/// Runs a call that leaves the thread's last error alone.
#[inline]
pub fn plain<T>(
    entry_point: &'static EntryPoint,
    after_panic: T,
    body: impl FnOnce(&'static EntryPoint) -> T,
) -> T {
    guarded(|| body(entry_point)).unwrap_or(after_panic)
}

/// Keeps a panic from reaching C. A panic gives `None`.
#[inline]
pub fn guarded<T>(body: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(body)).ok()
}

// A launch is one function from here down, which the optimiser does not choose by itself.
#[inline(always)]
fn run(entry_point: &'static EntryPoint, body: impl FnOnce(&ThreadState) -> Result) -> Status {
    thread_state::with(
        #[inline(always)]
        |thread| {
            coxa_core::call::set_name(entry_point.name);
            let caught = catch_unwind(AssertUnwindSafe(
                #[inline(always)]
                || body(thread),
            ));
            let mut outcome = caught.unwrap_or_else(|_| Err(Error::panicked()));
            if coxa_core::call::has_epilogue() {
                outcome = run_epilogue(outcome);
            }
            if let Err(error) = outcome {
                return fail(thread, entry_point, error);
            }
            // Before HIP 7 the last error is that of the last call.
            if entry_point.abi < Abi::Hip7 {
                thread.last_error.set(Status::Success);
            }
            Status::Success
        },
    )
}

#[cold]
fn run_epilogue(outcome: Result) -> Result {
    let waited =
        guarded(|| Ok(coxa_core::call::run_epilogue()?)).unwrap_or_else(|| Err(Error::panicked()));
    outcome.and(waited)
}

#[cold]
fn fail(thread: &ThreadState, entry_point: &EntryPoint, error: Error) -> Status {
    guarded(|| error.report(entry_point.name));
    if error.status() != Status::NotReady {
        thread.last_error.set(error.status());
    }
    error.status()
}
