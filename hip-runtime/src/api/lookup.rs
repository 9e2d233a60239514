//! Finding an entry point by its name.

use std::ffi::{CStr, CString};

use super::boundary::anywhere;
use super::prelude::*;
use super::version::version;

/// One of this library's own exports.
fn own_symbol(name: &str) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    let soname = CString::new(format!("libamdhip64.so.{}", abi())).ok()?;
    // SAFETY: both are C strings. The library is already loaded, and is never unloaded.
    let symbol = unsafe {
        let library = libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
    };
    // dlsym would also find what the C library defines.
    Some(symbol).filter(|symbol| !symbol.is_null() && name.to_string_lossy().contains("hip"))
}

fn entry_point(
    name: &CStr,
    wanted_version: c_int,
    per_thread: bool,
    function: Out<*mut c_void>,
    found: Out<u32>,
) -> Result {
    let name = name.to_string_lossy();
    // Callers write 6.2 as 602 or as 60200000.
    let has_new_properties = wanted_version >= 60_000_000 || (600..10_000).contains(&wanted_version);
    let suffixes = [has_new_properties.then_some("R0600"), per_thread.then_some("_spt"), Some("")];
    let symbol = suffixes.into_iter().flatten().find_map(|suffix| own_symbol(&format!("{name}{suffix}")));
    function.set(symbol.unwrap_or_default())?;
    found.offer(symbol.is_none().into());
    symbol.map(drop).ok_or_else(|| error!(InvalidValue, "there is no entry point {name}").expected())
}

pub extern "C" fn hipGetProcAddress(
    name: Text,
    function: Out<*mut c_void>,
    version: c_int,
    flags: u64,
    found: Out<u32>,
) -> Status {
    anywhere(|| entry_point(name.get("the symbol")?, version, flags == 2, function, found))
}

pub extern "C" fn hipGetDriverEntryPoint(
    name: Text,
    function: Out<*mut c_void>,
    flags: u64,
    found: Out<u32>,
) -> Status {
    anywhere(|| {
        ensure!(flags <= 2, InvalidValue, "the flags {flags:#x} are unknown");
        let by_default = crate::thread_state::with(|thread| thread.null_is_per_thread.get());
        entry_point(
            name.get("the symbol")?,
            version(),
            flags == 2 || flags == 0 && by_default,
            function,
            found,
        )
    })
}
