//! `libcoxa.so.1`: all of the runtime's code and state, of which a process has one copy.
//!
//! Programs do not link it. They link a stub, such as `libamdhip64.so.6`, which loads this library
//! and asks it for the function behind each of its names. Each front end has one export for that.

use std::ffi::c_void;

/// The C function of the HIP call `id` under the soname `libamdhip64.so.MAJOR`.
///
/// It is null if there is none, or if `fingerprint` shows that the stub is of another build.
#[unsafe(no_mangle)]
pub extern "C" fn coxa_hip_function(fingerprint: u64, major: u32, id: u32) -> *const c_void {
    hsa_runtime::api::note_hip();
    hip_runtime::api::function(fingerprint, major, id)
}

/// The same for HSA's call `id`. Its library has only one soname.
#[unsafe(no_mangle)]
pub extern "C" fn coxa_hsa_function(fingerprint: u64, _major: u32, id: u32) -> *const c_void {
    hsa_runtime::api::function(fingerprint, id)
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        coxa_core::tool::find();
        hip_runtime::api::on_load();
        hsa_runtime::api::on_load();
    }
    on_load
};
