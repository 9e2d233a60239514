//! Starting the library, and asking what it is.

use crate::api::prelude::*;

/// The last release under each soname whose names are all exported.
pub(in crate::api) fn version(abi: Abi) -> c_int {
    let minor = match abi {
        Abi::Hip5 => 7,
        Abi::Hip6 => 4,
        Abi::Hip7 => 2,
    };
    c_int::from(abi.major()) * 10_000_000 + minor * 100_000
}

#[entry_point(node = "4.2")]
fn hipInit(_: Query, flags: c_uint) -> Result {
    no_flags(flags)
}

#[entry_point(node = "4.2")]
fn hipRuntimeGetVersion(caller: &EntryPoint, out: Out<c_int>) -> Result {
    out.set(version(caller.abi))
}

#[entry_point(node = "4.2")]
fn hipDriverGetVersion(caller: &EntryPoint, out: Out<c_int>) -> Result {
    out.set(version(caller.abi))
}

#[entry_point(node = "4.5")]
fn amd_dbgapi_get_build_name(_: &EntryPoint) -> *const c_char {
    concat!("Coxa ", env!("CARGO_PKG_VERSION"), "\0")
        .as_ptr()
        .cast()
}

#[entry_point(node = "4.5")]
fn amd_dbgapi_get_git_hash(_: &EntryPoint) -> *const c_char {
    c"".as_ptr()
}

#[entry_point(node = "4.5")]
fn amd_dbgapi_get_build_id(caller: &EntryPoint) -> usize {
    version(caller.abi) as usize
}
