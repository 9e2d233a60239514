//! Starting the library, and asking what it is.

use super::boundary::anywhere;
use super::prelude::*;

/// The last release under each soname whose names are all exported.
pub(super) fn version() -> c_int {
    let minor = match abi() {
        5 => 7,
        6 => 4,
        _ => 2,
    };
    c_int::from(abi()) * 10_000_000 + minor * 100_000
}

pub extern "C" fn hipInit(flags: c_uint) -> Status {
    query(|_, _| no_flags(flags))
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
