//! Error codes and the last error.

use super::boundary::{anywhere, guarded};
use super::prelude::*;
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

pub extern "C" fn hipGetLastError() -> Status {
    last_error(true)
}

pub extern "C" fn hipPeekAtLastError() -> Status {
    last_error(false)
}

pub extern "C" fn hipGetErrorName(code: u32) -> *const c_char {
    describe(code).map_or(c"hipErrorUnknown", |(name, _)| name).as_ptr()
}

pub extern "C" fn hipGetErrorString(code: u32) -> *const c_char {
    describe(code).map_or(c"unknown error", |(_, text)| text).as_ptr()
}

fn describe_known(code: u32, out: Out<*const c_char>, text: *const c_char) -> Result {
    out.set(text)?;
    ensure!(describe(code).is_some(), InvalidValue, "{code} is not a hipError_t");
    Ok(())
}

pub extern "C" fn hipDrvGetErrorName(code: u32, name: Out<*const c_char>) -> Status {
    anywhere(|| describe_known(code, name, hipGetErrorName(code)))
}

pub extern "C" fn hipDrvGetErrorString(code: u32, text: Out<*const c_char>) -> Status {
    anywhere(|| describe_known(code, text, hipGetErrorString(code)))
}
