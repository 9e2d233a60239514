//! Finding an entry point by its name.

use std::ffi::{CStr, CString};

use super::version::version;
use crate::api::prelude::*;
use crate::api::types::general::{lookup_flag, lookup_result};

#[entry_point(node = "6.1", sonames = [6, 7])]
fn hipGetProcAddress(
    caller: &EntryPoint,
    name: Text,
    function: Out<*mut c_void>,
    version: c_int,
    flags: u64,
    found: Out<u32>,
) -> Result {
    look_up(
        caller.abi,
        name.get("the symbol")?,
        version,
        flags,
        function,
        found,
    )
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
    let flags = match flags {
        lookup_flag::DEFAULT if caller.null_is_per_thread => lookup_flag::PER_THREAD_STREAM,
        lookup_flag::DEFAULT | lookup_flag::LEGACY_STREAM | lookup_flag::PER_THREAD_STREAM => flags,
        _ => return Err(error!(InvalidValue, "the flags {flags:#x} are unknown")),
    };
    look_up(
        caller.abi,
        name.get("the symbol")?,
        version(caller.abi),
        flags,
        function,
        found,
    )
}

/// Finds the variant of a call that the headers of `wanted_version` would choose.
fn look_up(
    abi: Abi,
    name: &CStr,
    wanted_version: c_int,
    flags: u64,
    function: Out<*mut c_void>,
    found: Out<u32>,
) -> Result {
    let name = name.to_string_lossy();
    let mut candidates = Vec::new();
    // Callers write 6.2 as 602 or as 60200000.
    if wanted_version >= 60_000_000 || (600..10_000).contains(&wanted_version) {
        candidates.push(format!("{name}R0600"));
    }
    if flags == lookup_flag::PER_THREAD_STREAM {
        candidates.push(format!("{name}_spt"));
    }
    candidates.push(name.to_string());
    let symbol = candidates
        .iter()
        .find_map(|candidate| exported(abi, candidate));
    function.set(symbol.unwrap_or_default())?;
    if symbol.is_none() {
        found.offer(lookup_result::SYMBOL_NOT_FOUND);
        return Err(error!(InvalidValue, "there is no entry point {name}").expected());
    }
    found.offer(lookup_result::SUCCESS);
    Ok(())
}

/// A symbol of the caller's stub, so that the address equals the one that the program has linked.
fn exported(abi: Abi, name: &str) -> Option<*mut c_void> {
    // dlsym would also find what the C library defines.
    if !name.contains("hip") {
        return None;
    }
    let name = CString::new(name).ok()?;
    let soname = CString::new(format!("libamdhip64.so.{}", abi.major())).ok()?;
    // SAFETY: the name is a C string, and the flags let nothing be loaded.
    let stub = unsafe { libc::dlopen(soname.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    if stub.is_null() {
        return None;
    }
    // SAFETY: the handle is never closed, and the name is a C string.
    let symbol = unsafe { libc::dlsym(stub, name.as_ptr()) };
    (!symbol.is_null()).then_some(symbol)
}
