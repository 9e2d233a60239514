//! Error codes and the last error.

use crate::api::boundary::guarded;
use crate::api::prelude::*;
use crate::runtime::Runtime;
use crate::status::describe;
use crate::thread_state;

fn last_error(reset: bool) -> Status {
    thread_state::with(|thread| {
        let last = if reset { thread.last_error.replace(Status::Success) } else { thread.last_error.get() };
        // A GPU's failure cannot be cleared.
        let failure = Runtime::started().and_then(|runtime| runtime.system.check().err());
        failure.and_then(|failure| guarded(|| crate::error::Error::from(failure).status())).unwrap_or(last)
    })
}

#[entry_point(node = "4.2")]
#[entry_point(node = "6.0", sonames = [6, 7], name = hipExtGetLastError)]
fn hipGetLastError(_: &EntryPoint) -> Status {
    last_error(true)
}

#[entry_point(node = "4.2")]
fn hipPeekAtLastError(_: &EntryPoint) -> Status {
    last_error(false)
}

#[entry_point(node = "4.2")]
fn hipGetErrorName(_: &EntryPoint, code: u32) -> *const c_char {
    describe(code).map_or(c"hipErrorUnknown", |(name, _)| name).as_ptr()
}

#[entry_point(node = "4.2")]
fn hipGetErrorString(_: &EntryPoint, code: u32) -> *const c_char {
    describe(code).map_or(c"unknown error", |(_, text)| text).as_ptr()
}

fn describe_known(code: u32, out: Out<*const c_char>, text: *const c_char) -> Result {
    out.set(text)?;
    ensure!(describe(code).is_some(), InvalidValue, "{code} is not a hipError_t");
    Ok(())
}

#[entry_point(node = "5.3")]
fn hipDrvGetErrorName(caller: &EntryPoint, code: u32, name: Out<*const c_char>) -> Result {
    describe_known(code, name, hipGetErrorName(caller, code))
}

#[entry_point(node = "5.3")]
fn hipDrvGetErrorString(caller: &EntryPoint, code: u32, text: Out<*const c_char>) -> Result {
    describe_known(code, text, hipGetErrorString(caller, code))
}
