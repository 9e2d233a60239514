//! The C function of every call. `build.rs` writes them, and their table, from the declarations.

use std::ffi::{c_char, c_void};

use super::boundary::{self, Answer};
use super::prelude::*;

include!(concat!(env!("OUT_DIR"), "/table.rs"));

/// The C function of the call `id`.
///
/// It is null if there is none, or if `fingerprint` shows that the asker has other ids.
pub fn function(fingerprint: u64, id: u32) -> *const c_void {
    match FUNCTIONS.get(id as usize) {
        Some(&function) if fingerprint == FINGERPRINT => function,
        _ => std::ptr::null(),
    }
}
