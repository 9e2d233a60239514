//! The memory tool through which a runtime tells `--check` of the program's allocations.

use std::ffi::{c_int, c_void};

use gpu_sim_check::{Event, TOOL_VERSION};
use gpu_sim_hub::protocol::Request;

use crate::machine::process;
use crate::membership::{address, joined};

type Listener = unsafe extern "C" fn(&Event);

unsafe extern "C" {
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

/// A handler that is registered before `main` starts runs after the destructors of the program and
/// of all its libraries, which may free memory. One of `atexit` would run with this library's own.
extern "C" fn on_load() {
    if address().is_some() {
        // SAFETY: the handler is a plain function, and this library is never unloaded.
        unsafe { on_exit(report_leaks, std::ptr::null_mut()) };
    }
}

#[unsafe(no_mangle)]
extern "C" fn coxa_memory_tool(version: u32) -> Option<Listener> {
    let is_wanted = version == TOOL_VERSION && process().ok()?.allocations().is_some();
    is_wanted.then_some(listen)
}

/// # Safety
///
/// The event must be one that the runtime has made.
unsafe extern "C" fn listen(event: &Event) {
    if let Some(allocations) = joined().and_then(|process| process.allocations()) {
        // SAFETY: the caller's promise.
        unsafe { event.apply(allocations) };
    }
}

extern "C" fn report_leaks(_status: c_int, _: *mut c_void) {
    if let Some(process) = joined()
        && let Some(allocations) = process.allocations()
        && process.link.options.check_leaks
    {
        for leak in gpu_sim_check::leaks(allocations) {
            // With the hub gone there is no run left to fail.
            let _ = process.link.call::<()>(&Request::Finding(leak.into()));
        }
    }
}
