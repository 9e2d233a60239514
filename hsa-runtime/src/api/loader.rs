//! AMD's loader extension. Its functions are not exported: the application gets them as a table.

use std::sync::Arc;

use super::boundary::call;
use super::code_object::read_file;
use super::prelude::*;
use crate::executable::{EXECUTABLES, LOADED_CODE, LoadedCode, Storage};

/// `hsa_ven_amd_loader_loaded_code_object_info_t`.
mod attribute {
    pub const EXECUTABLE: u32 = 1;
    pub const KIND: u32 = 2;
    pub const AGENT: u32 = 3;
    pub const STORAGE_TYPE: u32 = 4;
    pub const STORAGE_MEMORY_BASE: u32 = 5;
    pub const STORAGE_MEMORY_SIZE: u32 = 6;
    pub const STORAGE_FILE: u32 = 7;
    pub const LOAD_DELTA: u32 = 8;
    pub const LOAD_BASE: u32 = 9;
    pub const LOAD_SIZE: u32 = 10;
    pub const URI_LENGTH: u32 = 11;
    pub const URI: u32 = 12;
}

const KIND_AGENT: u32 = 2;
const STORAGE_TYPE_FILE: u32 = 1;
const STORAGE_TYPE_MEMORY: u32 = 2;

/// How many functions the table of each minor version has.
pub const FUNCTIONS_BY_MINOR: [usize; 4] = [3, 5, 6, 7];

/// The table of the newest version.
pub fn functions() -> [usize; 7] {
    [
        query_host_address as *const (),
        query_segment_descriptors as *const (),
        query_executable as *const (),
        iterate_loaded_code_objects as *const (),
        loaded_code_object_get_info as *const (),
        reader_create_from_file_with_offset_size as *const (),
        iterate_executables as *const (),
    ]
    .map(|function| function as usize)
}

fn code_at(address: u64) -> Result<Arc<LoadedCode>> {
    let mut all = LOADED_CODE.all().into_iter().map(|(_, code)| code);
    let found = all.find(|code| address.wrapping_sub(code.address) < code.size);
    found.ok_or_else(|| {
        error!(INVALID_ARGUMENT, "{address:#x} is in no loaded code object").expected()
    })
}

/// The answer is in the runtime's copy of the file, and so shows no relocation.
extern "C" fn query_host_address(address: u64, on_host: Out<u64>) -> Status {
    call("hsa_ven_amd_loader_query_host_address", |_| {
        let code = code_at(address)?;
        let offset = code.linkage.file_offset(address - code.address);
        let offset = offset
            .ok_or_else(|| error!(INVALID_ARGUMENT, "the file has no bytes for {address:#x}"))?;
        on_host.set(code.reader.bytes.as_ptr() as u64 + offset)
    })
}

/// # Safety
///
/// There must be room for as many descriptors as `count` says.
unsafe extern "C" fn query_segment_descriptors(
    descriptors: Array<SegmentDescriptor>,
    count: Option<&mut usize>,
) -> Status {
    call("hsa_ven_amd_loader_query_segment_descriptors", |_| {
        let count = required(count, "the count")?;
        let mut all = Vec::new();
        for (_, code) in LOADED_CODE.all() {
            all.extend(
                code.linkage
                    .segments
                    .iter()
                    .map(|segment| SegmentDescriptor {
                        agent: Agent::Gpu(code.gpu).handle(),
                        executable: code.executable,
                        storage_type: STORAGE_TYPE_MEMORY,
                        storage_base: code.reader.bytes.as_ptr() as u64,
                        storage_size: code.reader.bytes.len() as u64,
                        storage_offset: segment.file_offset,
                        segment_base: code.address + segment.offset,
                        segment_size: segment.size,
                    }),
            );
        }
        ensure!(
            descriptors.is_null() == (*count == 0),
            INVALID_ARGUMENT,
            "only one of the array and its count is null"
        );
        if descriptors.is_null() {
            *count = all.len();
            return Ok(());
        }
        ensure!(
            *count == all.len(),
            INCOMPATIBLE_ARGUMENTS,
            "there are {} segments, not {count}",
            all.len()
        );
        // SAFETY: the caller's promise.
        unsafe { descriptors.write(&all, "the descriptors") }
    })
}

extern "C" fn query_executable(address: u64, executable: Out<u64>) -> Status {
    call("hsa_ven_amd_loader_query_executable", |_| {
        executable.set(code_at(address)?.executable)
    })
}

extern "C" fn iterate_loaded_code_objects(
    executable: u64,
    callback: Option<VisitIn>,
    data: u64,
) -> Status {
    call(
        "hsa_ven_amd_loader_executable_iterate_loaded_code_objects",
        |_| {
            let loaded = EXECUTABLES.get(executable)?.loaded_code();
            let callback = required(callback, "the callback")?;
            each(loaded, |code| callback(executable, code, data))
        },
    )
}

extern "C" fn loaded_code_object_get_info(code: u64, attribute: u32, value: Value) -> Status {
    use attribute::*;
    call("hsa_ven_amd_loader_loaded_code_object_get_info", |_| {
        let code = LOADED_CODE.get(code)?;
        let reader = &code.reader;
        match (attribute, reader.storage) {
            (EXECUTABLE, _) => value.set(code.executable),
            (KIND, _) => value.set(KIND_AGENT),
            (AGENT, _) => value.set(Agent::Gpu(code.gpu).handle()),
            (STORAGE_TYPE, Storage::File(_)) => value.set(STORAGE_TYPE_FILE),
            (STORAGE_TYPE, Storage::Memory(_)) => value.set(STORAGE_TYPE_MEMORY),
            (STORAGE_FILE, Storage::File(descriptor)) => value.set(descriptor),
            (STORAGE_MEMORY_BASE, Storage::Memory(address)) => value.set(address),
            (STORAGE_MEMORY_SIZE, _) => value.set(reader.bytes.len() as u64),
            (LOAD_DELTA | LOAD_BASE, _) => value.set(code.address),
            (LOAD_SIZE, _) => value.set(code.size),
            (URI_LENGTH, _) => value.set(reader.uri.len() as u32),
            (URI, _) => value.set_bytes(reader.uri.as_bytes()),
            _ => Err(unknown_attribute(attribute, "this loaded code object")),
        }
    })
}

/// # Safety
///
/// The descriptor must stay open during the call.
unsafe extern "C" fn reader_create_from_file_with_offset_size(
    file: i32,
    offset: u64,
    size: u64,
    reader: Out<u64>,
) -> Status {
    // SAFETY: the caller's promise.
    let read = |_| unsafe { read_file(file, offset, Some(size), &reader) };
    call(
        "hsa_ven_amd_loader_code_object_reader_create_from_file_with_offset_size",
        read,
    )
}

extern "C" fn iterate_executables(callback: Option<Visit>, data: u64) -> Status {
    call("hsa_ven_amd_loader_iterate_executables", |_| {
        let callback = required(callback, "the callback")?;
        each(EXECUTABLES.all(), |(executable, _)| {
            callback(executable, data)
        })
    })
}
