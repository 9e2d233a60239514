//! Paths as bytes, with no heap.

use core::ffi::c_char;

const PATH_MAX: usize = 4096;

/// A path that is also a C string.
pub struct PathBuffer {
    bytes: [u8; PATH_MAX],
    length: usize,
}

impl PathBuffer {
    pub const EMPTY: Self = Self {
        bytes: [0; PATH_MAX],
        length: 0,
    };

    /// The parts, one after another, or `None` if they are too long for a path.
    pub fn of(parts: &[&[u8]]) -> Option<Self> {
        let mut path = Self::EMPTY;
        parts.iter().try_for_each(|part| path.push(part))?;
        Some(path)
    }

    /// Returns `None`, and stays as it is, if there is no room.
    pub fn push(&mut self, part: &[u8]) -> Option<()> {
        let end = Some(self.length + part.len()).filter(|&end| end < PATH_MAX)?;
        self.bytes.get_mut(self.length..end)?.copy_from_slice(part);
        self.length = end;
        Some(())
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.length).unwrap_or_default()
    }

    pub fn as_ptr(&self) -> *const c_char {
        self.bytes.as_ptr().cast()
    }
}

pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// All that comes before the file's name, with its slash.
pub fn directory(path: &[u8]) -> &[u8] {
    path.strip_suffix(file_name(path)).unwrap_or_default()
}

/// Whether the loader opens this name as it stands, with no search.
pub fn has_directory(path: &[u8]) -> bool {
    path.contains(&b'/')
}
