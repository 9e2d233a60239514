//! Finding an entry point by its name.

use std::ffi::{CStr, CString};

use crate::api::general::version::version;
use crate::api::prelude::*;

/// One of this library's own exports.
fn own_symbol(abi: Abi, name: &str) -> Option<*mut c_void> {
    let name = CString::new(name).ok()?;
    let soname = CString::new(format!("libamdhip64.so.{}", abi.major())).ok()?;
    // SAFETY: both are C strings. The library is already loaded, and is never unloaded.
    let symbol = unsafe {
        let library = libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        if library.is_null() { library } else { libc::dlsym(library, name.as_ptr()) }
    };
    // dlsym would also find what the C library defines.
    Some(symbol).filter(|symbol| !symbol.is_null() && name.to_string_lossy().contains("hip"))
}

fn look_up(
    abi: Abi,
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
    let symbol =
        suffixes.into_iter().flatten().find_map(|suffix| own_symbol(abi, &format!("{name}{suffix}")));
    function.set(symbol.unwrap_or_default())?;
    found.offer(symbol.is_none().into());
    symbol.map(drop).ok_or_else(|| error!(InvalidValue, "there is no entry point {name}").expected())
}

#[entry_point(node = "6.1", sonames = [6, 7])]
fn hipGetProcAddress(
    caller: &EntryPoint,
    name: Text,
    function: Out<*mut c_void>,
    version: c_int,
    flags: u64,
    found: Out<u32>,
) -> Result {
    look_up(caller.abi, name.get("the symbol")?, version, flags == 2, function, found)
}

#[entry_point(node = "7.1", sonames = [7])]
#[entry_point(node = "7.1", sonames = [7], name = hipGetDriverEntryPoint_spt)]
fn hipGetDriverEntryPoint(
    caller: &EntryPoint,
    name: Text,
    function: Out<*mut c_void>,
    flags: u64,
    found: Out<u32>,
) -> Result {
    ensure!(flags <= 2, InvalidValue, "the flags {flags:#x} are unknown");
    let by_default = caller.null_is_per_thread;
    look_up(
        caller.abi,
        name.get("the symbol")?,
        version(caller.abi),
        flags == 2 || flags == 0 && by_default,
        function,
        found,
    )
}
