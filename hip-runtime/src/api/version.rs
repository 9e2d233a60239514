//! The library itself: its version, and its entry points by name.

use std::ffi::{CStr, CString};

use super::boundary::anywhere;
use super::prelude::*;

/// The last release under each soname whose names are all exported.
fn version() -> c_int {
    let minor = match abi() {
        5 => 7,
        6 => 4,
        _ => 2,
    };
    c_int::from(abi()) * 10_000_000 + minor * 100_000
}

pub extern "C" fn hipInit(flags: c_uint) -> Status {
    query(|_, _| {
        ensure!(flags == 0, InvalidValue, "the flags must be 0");
        Ok(())
    })
}

pub extern "C" fn hipRuntimeGetVersion(out: Out<c_int>) -> Status {
    anywhere(|| out.set(version()))
}

pub extern "C" fn hipDriverGetVersion(out: Out<c_int>) -> Status {
    anywhere(|| out.set(version()))
}

pub extern "C" fn amd_dbgapi_get_build_name() -> *const c_char {
    concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

pub extern "C" fn amd_dbgapi_get_git_hash() -> *const c_char {
    c"".as_ptr()
}

pub extern "C" fn amd_dbgapi_get_build_id() -> usize {
    version() as usize
}

/// Tracing callbacks are not supported, and these three have no status with which to say so.
pub extern "C" fn hipApiName(_id: u32) -> *const c_char {
    c"unknown".as_ptr()
}

pub extern "C" fn hipEnableActivityCallback(_operation: c_uint, _enable: bool) -> bool {
    super::unsupported("hipEnableActivityCallback");
    false
}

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
