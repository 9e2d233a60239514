//! Reading code objects, by HSA 1.1's readers and by the calls that those replaced.

use super::prelude::*;
use super::sharing::descriptor;
use crate::executable::{CODE_OBJECTS, READERS, Reader};

/// # Safety
///
/// As for [`Array::get`].
unsafe fn read_memory(bytes: &Array<u8>, size: u64) -> Result<Reader> {
    Reader::check_size(size)?;
    // SAFETY: the caller's promise.
    Ok(Reader::of_memory(unsafe {
        bytes.get(size as usize, "the code object")
    }?))
}

/// # Safety
///
/// The descriptor must stay open during the call.
pub(super) unsafe fn read_file(
    file: i32,
    offset: u64,
    size: Option<u64>,
    reader: &Out<u64>,
) -> Result {
    // SAFETY: the caller's promise.
    let file =
        unsafe { descriptor(file) }.map_err(|error| error.with_status(Status::INVALID_FILE))?;
    reader.fill(|| Ok(READERS.add(Reader::of_file(file, offset, size)?)))
}

pub unsafe fn hsa_code_object_reader_create_from_file(
    _: Hsa,
    file: i32,
    reader: Out<u64>,
) -> Result {
    // SAFETY: the descriptor is open during the call.
    unsafe { read_file(file, 0, None, &reader) }
}

pub unsafe fn hsa_code_object_reader_create_from_memory(
    _: Hsa,
    bytes: Array<u8>,
    size: u64,
    reader: Out<u64>,
) -> Result {
    // SAFETY: there are `size` bytes.
    reader.fill(|| Ok(READERS.add(unsafe { read_memory(&bytes, size) }?)))
}

pub fn hsa_code_object_reader_destroy(_: Hsa, reader: u64) -> Result {
    READERS.remove(reader).map(drop)
}

pub unsafe fn hsa_code_object_deserialize(
    _: Hsa,
    bytes: Array<u8>,
    size: u64,
    _options: u64,
    object: Out<u64>,
) -> Result {
    // SAFETY: there are `size` bytes.
    object.fill(|| Ok(CODE_OBJECTS.add(unsafe { read_memory(&bytes, size) }?)))
}

pub unsafe fn hsa_code_object_serialize(
    _: Hsa,
    object: u64,
    allocate: Option<AllocateSerialized>,
    data: u64,
    _options: u64,
    address: Out<u64>,
    size: Out<u64>,
) -> Result {
    let object = CODE_OBJECTS.get(object)?;
    let allocate = required(allocate, "the allocator")?;
    let bytes = &object.bytes;
    size.set(bytes.len() as u64)?;
    address.fill(|| {
        let mut room = 0;
        each([()], |()| allocate(bytes.len(), data, &mut room))?;
        ensure!(
            room != 0,
            OUT_OF_RESOURCES,
            "the allocator has returned null"
        );
        // SAFETY: the application has just allocated that many bytes.
        unsafe { (room as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(room)
    })
}

pub fn hsa_code_object_destroy(_: Hsa, object: u64) -> Result {
    CODE_OBJECTS.remove(object).map(drop)
}
