//! The C function of every call under every soname. `build.rs` writes the table from the
//! declarations.

use std::ffi::c_void;

const FIRST_MAJOR: u32 = 5;
const FINGERPRINT: u64 = include!(concat!(env!("OUT_DIR"), "/fingerprint.rs"));

/// A row for each call's id, and a column for each soname. It is null where a soname lacks the
/// call.
const FUNCTIONS: &[[*const c_void; 3]] = include!(concat!(env!("OUT_DIR"), "/functions.rs"));

/// The C function of the call `id` under `libamdhip64.so.MAJOR`.
///
/// It is null if there is none, or if `fingerprint` shows that the asker has other ids.
pub fn function(fingerprint: u64, major: u32, id: u32) -> *const c_void {
    let row = FUNCTIONS.get(id as usize);
    let column = major.wrapping_sub(FIRST_MAJOR) as usize;
    match row.and_then(|row| row.get(column)) {
        Some(&function) if fingerprint == FINGERPRINT => function,
        _ => std::ptr::null(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_stub_of_this_build_gets_a_function() {
        let is_in_every_soname = |row: &[*const c_void; 3]| !row.contains(&std::ptr::null());
        let id = FUNCTIONS.iter().position(is_in_every_soname).unwrap() as u32;
        assert!(!function(FINGERPRINT, 6, id).is_null());
        assert!(function(FINGERPRINT ^ 1, 6, id).is_null());
        assert!(function(FINGERPRINT, 4, id).is_null());
        assert!(function(FINGERPRINT, 8, id).is_null());
        assert!(function(FINGERPRINT, 6, FUNCTIONS.len() as u32).is_null());
    }
}
