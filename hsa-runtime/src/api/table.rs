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

/// `hsa_ext_images_1_pfn_t`.
pub fn of_images() -> [usize; 13] {
    [
        hsa_ext_image_get_capability as *const (),
        hsa_ext_image_data_get_info as *const (),
        hsa_ext_image_create as *const (),
        hsa_ext_image_destroy as *const (),
        hsa_ext_image_copy as *const (),
        hsa_ext_image_import as *const (),
        hsa_ext_image_export as *const (),
        hsa_ext_image_clear as *const (),
        hsa_ext_sampler_create as *const (),
        hsa_ext_sampler_destroy as *const (),
        hsa_ext_image_get_capability_with_layout as *const (),
        hsa_ext_image_data_get_info_with_layout as *const (),
        hsa_ext_image_create_with_layout as *const (),
    ]
    .map(|function| function as usize)
}
