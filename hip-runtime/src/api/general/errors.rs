//! Error codes and the last error.

use crate::api::prelude::*;
use crate::runtime::Runtime;
use crate::status::describe;
use crate::thread_state;

#[entry_point(node = "4.2")]
#[entry_point(node = "6.0", sonames = [6, 7], name = hipExtGetLastError)]
fn hipGetLastError(_: &EntryPoint) -> Status {
    let last = thread_state::with(|thread| thread.last_error.replace(Status::Success));
    gpu_failure().unwrap_or(last)
}

#[entry_point(node = "4.2")]
fn hipPeekAtLastError(_: &EntryPoint) -> Status {
    gpu_failure().unwrap_or_else(|| thread_state::with(|thread| thread.last_error.get()))
}

/// The failure of a GPU is the last error of every thread, and cannot be cleared.
fn gpu_failure() -> Option<Status> {
    let failure = Runtime::started()?.system.check().err()?;
    Some(Error::from(failure).status())
}

#[entry_point(node = "4.2")]
fn hipGetErrorName(_: &EntryPoint, code: u32) -> *const c_char {
    describe(code)
        .map_or(c"hipErrorUnknown", |(name, _)| name)
        .as_ptr()
}

#[entry_point(node = "4.2")]
fn hipGetErrorString(_: &EntryPoint, code: u32) -> *const c_char {
    describe(code)
        .map_or(c"unknown error", |(_, text)| text)
        .as_ptr()
}

#[entry_point(node = "5.3")]
fn hipDrvGetErrorName(caller: &EntryPoint, code: u32, name: Out<*const c_char>) -> Result {
    describe_known(code, name, hipGetErrorName(caller, code))
}

#[entry_point(node = "5.3")]
fn hipDrvGetErrorString(caller: &EntryPoint, code: u32, text: Out<*const c_char>) -> Result {
    describe_known(code, text, hipGetErrorString(caller, code))
}

/// The driver-style calls give a text for an unknown code too, but then fail.
fn describe_known(code: u32, out: Out<*const c_char>, text: *const c_char) -> Result {
    out.set(text)?;
    ensure!(
        describe(code).is_some(),
        InvalidValue,
        "{code} is not a hipError_t"
    );
    Ok(())
}
