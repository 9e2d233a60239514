//! Runs the function of an entry point: catches its panic, and reports its error.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::{Error, Result};
use crate::queue::monitor;
use crate::session::Hsa;
use crate::status::Status;

/// The result of an entry point, and what C gets for it.
pub trait Answer {
    type C;
    fn into_c(self) -> Self::C;
}

/// A call that returns nothing in C ignores this.
impl Answer for Result {
    type C = Status;
    fn into_c(self) -> Status {
        self.map_or_else(|error| error.status(), |()| Status::SUCCESS)
    }
}

/// A signal's value. By HSA's convention a negative one stands for an error.
impl Answer for Result<i64> {
    type C = i64;
    fn into_c(self) -> i64 {
        self.unwrap_or(-1)
    }
}

/// A queue's index.
impl Answer for Result<u64> {
    type C = u64;
    fn into_c(self) -> u64 {
        self.unwrap_or(0)
    }
}

/// A position among signals, or the largest number for none.
impl Answer for Result<u32> {
    type C = u32;
    fn into_c(self) -> u32 {
        self.unwrap_or(u32::MAX)
    }
}

/// Runs a call that needs `hsa_init`.
#[inline]
pub fn call<T>(name: &'static str, body: impl FnOnce(Hsa) -> Result<T>) -> <Result<T> as Answer>::C
where
    Result<T>: Answer,
{
    coxa_core::call::set_name(name);
    anywhere(name, || body(Hsa::get()?))
}

/// Runs any other. A handle that it finds shows that the runtime is initialised.
#[inline]
pub fn anywhere<T>(name: &'static str, body: impl FnOnce() -> Result<T>) -> <Result<T> as Answer>::C
where
    Result<T>: Answer,
{
    let caught = catch_unwind(AssertUnwindSafe(body));
    let outcome = caught.unwrap_or_else(|_| Err(coxa_core::Error::panicked().into()));
    if let Err(error) = &outcome {
        report(name, error);
    }
    outcome.into_c()
}

/// Tells the user of an error, and the application's callbacks of a GPU's failure.
#[cold]
pub fn report(name: &'static str, error: &Error) {
    let report = || {
        error.report(name);
        if error.is_sticky() {
            monitor::await_failure_callbacks();
        }
    };
    catch_unwind(AssertUnwindSafe(report)).ok();
}
