//! The bytes of a code object. They are copied, so the application may free its own at any time.

use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

use hsa_backend::code::MAX_IMAGE_SIZE;

use crate::error::{Result, ensure, error};
use crate::handles::{Table, Tag};
use crate::status::Status;

pub static READERS: Table<Reader> = Table::new(
    Tag::Reader,
    "code object reader",
    Status::INVALID_CODE_OBJECT_READER,
);
/// What HSA 1.0 had in place of readers.
pub static CODE_OBJECTS: Table<Reader> =
    Table::new(Tag::CodeObject, "code object", Status::INVALID_CODE_OBJECT);

/// Where the application had the bytes.
#[derive(Clone, Copy)]
pub enum Storage {
    Memory(u64),
    File(i32),
}

pub struct Reader {
    pub bytes: Vec<u8>,
    pub storage: Storage,
    /// The same, in the form of LLVM's `AMDGPUUsage`, for debuggers and profilers.
    pub uri: String,
}

impl Reader {
    /// The caller has checked the size.
    pub fn of_memory(bytes: &[u8]) -> Self {
        let address = bytes.as_ptr() as u64;
        Self {
            bytes: bytes.to_vec(),
            storage: Storage::Memory(address),
            uri: format!(
                "memory://{}#offset={address:#x}&size={}",
                std::process::id(),
                bytes.len()
            ),
        }
    }

    /// Reads `size` bytes at `offset`, or with no size all that follow.
    pub fn of_file(descriptor: BorrowedFd<'_>, offset: u64, size: Option<u64>) -> Result<Self> {
        let number = descriptor.as_raw_fd();
        let unreadable = |cause| error!(INVALID_FILE, "cannot read descriptor {number}: {cause}");
        let file = File::from(descriptor.try_clone_to_owned().map_err(unreadable)?);
        let available = file
            .metadata()
            .map_err(unreadable)?
            .len()
            .saturating_sub(offset);
        let size = size.unwrap_or(available);
        ensure!(
            size <= available,
            INVALID_FILE,
            "the file ends before byte {offset} + {size}"
        );
        Self::check_size(size)?;
        let mut bytes = vec![0; size as usize];
        file.read_exact_at(&mut bytes, offset).map_err(unreadable)?;

        let path = std::fs::read_link(format!("/proc/self/fd/{number}")).unwrap_or_default();
        let path = percent_encoding::percent_encode(path.as_os_str().as_bytes(), ESCAPED_IN_PATHS);
        Ok(Self {
            bytes,
            storage: Storage::File(number),
            uri: format!("file://{path}#offset={offset}&size={size}"),
        })
    }

    pub fn check_size(size: u64) -> Result {
        ensure!(size != 0, INVALID_ARGUMENT, "the code object is empty");
        ensure!(
            size <= MAX_IMAGE_SIZE,
            INVALID_CODE_OBJECT,
            "the code object has over {} GiB",
            MAX_IMAGE_SIZE >> 30
        );
        Ok(())
    }
}

const ESCAPED_IN_PATHS: &percent_encoding::AsciiSet = &percent_encoding::NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'-');
