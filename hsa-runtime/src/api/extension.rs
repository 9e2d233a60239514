//! Which extensions there are, and their tables of functions.

use std::ffi::{CStr, c_char};

use super::prelude::*;
use super::{image, loader, table};
use crate::image::texture_unit;

const IMAGES: u16 = 1;
const AMD_PROFILER: u16 = 0x200;
const AMD_LOADER: u16 = 0x201;
/// The loader extension is at version 1.3.
const LOADER_MINOR: u16 = 3;

const NAMES: [(u16, &CStr); 8] = [
    (0, c"HSA_EXTENSION_FINALIZER"),
    (IMAGES, c"HSA_EXTENSION_IMAGES"),
    (2, c"HSA_EXTENSION_PERFORMANCE_COUNTERS"),
    (3, c"HSA_EXTENSION_PROFILING_EVENTS"),
    (AMD_PROFILER, c"HSA_EXTENSION_AMD_PROFILER"),
    (AMD_LOADER, c"HSA_EXTENSION_AMD_LOADER"),
    (0x202, c"HSA_EXTENSION_AMD_AQLPROFILE"),
    (0x203, c"HSA_EXTENSION_AMD_PC_SAMPLING"),
];

/// A bit for each extension that the system or a GPU has.
pub fn mask(has_images: bool) -> [u8; 128] {
    let mut mask = [0; _];
    mask[0] = u8::from(has_images) << IMAGES;
    for extension in [AMD_PROFILER, AMD_LOADER] {
        mask[usize::from(extension / 8)] |= 1 << (extension % 8);
    }
    mask
}

fn name_of(extension: u16) -> Result<&'static CStr> {
    let found = NAMES.iter().find(|(number, _)| *number == extension);
    found
        .map(|(_, name)| *name)
        .ok_or_else(|| error!(INVALID_ARGUMENT, "{extension:#x} is no extension"))
}

/// The minor version that goes with a major one, if the extension is there in that.
fn minor_version(extension: u16, major: u16) -> Result<Option<u16>> {
    name_of(extension)?;
    Ok(match (extension, major) {
        (AMD_LOADER, 1) => Some(LOADER_MINOR),
        (AMD_PROFILER | IMAGES, 1) => Some(0),
        _ => None,
    })
}

pub fn hsa_extension_get_name(_: Hsa, extension: u16, name: Out<*const c_char>) -> Result {
    name.set(name_of(extension)?.as_ptr())
}

pub fn hsa_system_extension_supported(
    _: Hsa,
    extension: u16,
    major: u16,
    minor: u16,
    result: Out<bool>,
) -> Result {
    result.set(minor_version(extension, major)?.is_some_and(|newest| minor <= newest))
}

pub fn hsa_system_major_extension_supported(
    _: Hsa,
    extension: u16,
    major: u16,
    minor: Out<u16>,
    result: Out<bool>,
) -> Result {
    let newest = minor_version(extension, major)?;
    minor.set(newest.unwrap_or(0))?;
    result.set(newest.is_some())
}

pub fn hsa_agent_extension_supported(
    hsa: Hsa,
    extension: u16,
    agent: u64,
    major: u16,
    minor: u16,
    result: Out<bool>,
) -> Result {
    hsa_system_extension_supported(
        hsa,
        extension,
        major_on(hsa, agent, extension, major)?,
        minor,
        result,
    )
}

pub fn hsa_agent_major_extension_supported(
    hsa: Hsa,
    extension: u16,
    agent: u64,
    major: u16,
    minor: Out<u16>,
    result: Out<bool>,
) -> Result {
    hsa_system_major_extension_supported(
        hsa,
        extension,
        major_on(hsa, agent, extension, major)?,
        minor,
        result,
    )
}

/// A CPU has no extension, and some GPUs have no images. That is the answer for the version 0.
fn major_on(hsa: Hsa, agent: u64, extension: u16, major: u16) -> Result<u16> {
    let is_gpu = hsa.agents.get(agent)?.gpu_index().is_some();
    let lacks_images = extension == IMAGES && texture_unit(hsa.agents, agent).is_err();
    Ok(if is_gpu && !lacks_images { major } else { 0 })
}

pub unsafe fn hsa_system_get_extension_table(
    hsa: Hsa,
    extension: u16,
    major: u16,
    minor: u16,
    table: Array<usize>,
) -> Result {
    let by_minor: &[usize] = match extension {
        IMAGES => &[image::FUNCTIONS_OF_1_0],
        _ => &loader::FUNCTIONS_BY_MINOR,
    };
    let functions = by_minor.get(usize::from(minor));
    let functions = functions.ok_or_else(|| {
        error!(
            INVALID_ARGUMENT,
            "no extension has the minor version {minor}"
        )
    })?;
    // SAFETY: the table has room for the functions of its version.
    unsafe {
        hsa_system_get_major_extension_table(
            hsa,
            extension,
            major,
            functions * size_of::<usize>(),
            table,
        )
    }
}

pub unsafe fn hsa_system_get_major_extension_table(
    _: Hsa,
    extension: u16,
    major: u16,
    length: usize,
    table: Array<usize>,
) -> Result {
    let name = name_of(extension)?.to_string_lossy();
    let functions = match (extension, major) {
        (AMD_LOADER, 1) => loader::functions().to_vec(),
        (IMAGES, 1) => table::of_images().to_vec(),
        _ => {
            let error = error!(
                NOT_SUPPORTED,
                "there is no table of {name} in version {major}"
            );
            // Programs try the extensions that they can do without.
            return Err(error.expected());
        }
    };
    let count = functions.len().min(length / size_of::<usize>());
    ensure!(count != 0, INVALID_ARGUMENT, "the table has no room");
    // SAFETY: the table has `length` bytes.
    unsafe { table.write(&functions[..count], "the table") }
}
