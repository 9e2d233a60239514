//! The bytes of a bundle or code object, whose length HIP's API often does not give.

use std::io;
use std::marker::PhantomData;

use device_rocm::{Access, PAGE};

use crate::error::{Error, Result};

/// The most bytes in a bundle or a code object, before and after decompression.
pub const MAX_IMAGE_SIZE: u64 = 4 << 30;

/// Bytes that are read only where a header says that there are some.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    start: u64,
    /// If the length is unknown, each range is checked against the process's mappings instead.
    length: Option<u64>,
    bytes: PhantomData<&'a [u8]>,
}

impl<'a> Image<'a> {
    /// An image of known length.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            start: bytes.as_ptr() as u64,
            length: Some(bytes.len() as u64),
            bytes: PhantomData,
        }
    }

    /// An image of unknown length.
    ///
    /// # Safety
    ///
    /// What is mapped from `start` on must stay mapped and unchanged for `'a`.
    pub unsafe fn at(start: u64) -> Self {
        Self {
            start,
            length: None,
            bytes: PhantomData,
        }
    }

    pub(super) fn length(&self) -> Option<u64> {
        self.length
    }

    pub(super) fn bytes(&self, offset: u64, size: u64) -> Result<&'a [u8]> {
        let end = offset
            .checked_add(size)
            .filter(|&end| end <= MAX_IMAGE_SIZE);
        let end = end.ok_or_else(|| {
            Error::invalid_code(format!("it claims to be over {} GiB", MAX_IMAGE_SIZE >> 30))
        })?;
        let present = match self.length {
            Some(length) => end <= length,
            None => {
                self.start.checked_add(end).is_some()
                    && device_rocm::is_accessible(self.start + offset, size, Access::Read)
            }
        };
        if !present || self.start == 0 {
            return Err(Error::invalid_code(format!(
                "it is cut short before byte {end}"
            )));
        }
        // SAFETY: the range is inside the slice, or mapped and vouched for by `Image::at`.
        Ok(
            unsafe {
                std::slice::from_raw_parts((self.start + offset) as *const u8, size as usize)
            },
        )
    }

    /// A little-endian number of up to eight bytes.
    pub(super) fn number(&self, offset: u64, size: u64) -> Result<u64> {
        Ok(self
            .bytes(offset, size)?
            .iter()
            .rev()
            .fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    pub(super) fn starts_with(&self, magic: &[u8]) -> bool {
        self.bytes(0, magic.len() as u64)
            .is_ok_and(|start| start == magic)
    }

    /// Reads on from `offset` for as long as there are bytes. A header says that they go on at least
    /// to `known_end`.
    pub(super) fn reader(self, offset: u64, known_end: u64) -> impl io::BufRead + 'a {
        Reader {
            image: self,
            offset,
            known_end,
            checked: &[],
        }
    }
}

/// Each check of an image of unknown length is a system call, so it covers this much.
const CHECKED_AT_ONCE: u64 = 1 << 20;

struct Reader<'a> {
    image: Image<'a>,
    /// Where `checked` ends.
    offset: u64,
    known_end: u64,
    checked: &'a [u8],
}

impl io::BufRead for Reader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.checked.is_empty() {
            let size = match self.image.length {
                Some(length) => length.saturating_sub(self.offset),
                None if self.offset < self.known_end => {
                    (self.known_end - self.offset).min(CHECKED_AT_ONCE)
                }
                // The next page may be unmapped, so a read stops at the end of this one.
                None => PAGE - self.image.start.wrapping_add(self.offset) % PAGE,
            };
            self.checked = self.image.bytes(self.offset, size).unwrap_or_default();
            self.offset += self.checked.len() as u64;
        }
        Ok(self.checked)
    }

    fn consume(&mut self, count: usize) {
        self.checked = &self.checked[count..];
    }
}

impl io::Read for Reader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        io::BufRead::fill_buf(self)?;
        self.checked.read(into)
    }
}
