//! Where the segments of a code object's file lie in memory.

use std::borrow::Cow;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::error::{Error, Result};

/// The most GPU memory that a code object can occupy, its zeroed globals included.
pub const MAX_LOADED_SIZE: u64 = 256 << 30;
/// How far the initialised part may spread beyond the size of the file.
const MAX_PADDING: u64 = 64 << 20;
/// Segments keep their offsets within this much, and so the alignment of what is in them.
const SEGMENT_ALIGNMENT: u64 = 4096;

/// The part of a segment that the file holds.
struct Segment {
    in_file: Range<usize>,
    start: usize,
}

impl Segment {
    fn end(&self) -> usize {
        self.start + self.in_file.len()
    }
}

pub struct Layout {
    /// The address in the file that becomes the start of the loaded object.
    pub base: u64,
    /// The size with the zeros that follow the initialised part.
    pub size: u64,
    /// They are in order, and do not overlap in memory.
    segments: Vec<Segment>,
}

impl Layout {
    pub fn of(header: &FileHeader64<LE>, file: &[u8]) -> Result<Self> {
        let mut base = None;
        let mut segments = Vec::new();
        let mut size = 0;
        for segment in header.program_headers(LE, file)? {
            if segment.p_type(LE) != elf::PT_LOAD {
                continue;
            }
            let bytes = segment
                .data(LE, file)
                .map_err(|()| Error::invalid_code("a segment is cut short"))?;
            let address = segment.p_vaddr(LE);
            let start =
                address.wrapping_sub(*base.get_or_insert(address - address % SEGMENT_ALIGNMENT));
            let length = segment.p_memsz(LE);
            let end = start.saturating_add(length);
            if start < size || end > MAX_LOADED_SIZE || bytes.len() as u64 > length {
                return Err(Error::invalid_code("a segment is misplaced"));
            }
            size = end;
            if !bytes.is_empty() {
                if start > file.len() as u64 + MAX_PADDING {
                    return Err(Error::invalid_code("its segments lie too far apart"));
                }
                let offset = segment.p_offset(LE) as usize;
                segments.push(Segment {
                    in_file: offset..offset + bytes.len(),
                    start: start as usize,
                });
            }
        }
        match base.filter(|_| !segments.is_empty()) {
            Some(base) => Ok(Self {
                base,
                size,
                segments,
            }),
            None => Err(Error::invalid_code("it has nothing to load")),
        }
    }

    pub fn initialised_size(&self) -> usize {
        self.segments.last().map_or(0, Segment::end)
    }

    /// The file's bytes from this offset in memory to the end of their segment.
    pub fn bytes_at<'a>(&self, file: &'a [u8], offset: usize) -> Option<&'a [u8]> {
        let index = self
            .segments
            .partition_point(|segment| segment.end() <= offset);
        let segment = self.segments.get(index)?;
        file[segment.in_file.clone()].get(offset.checked_sub(segment.start)?..)
    }

    /// Turns the file into the initialised part.
    pub fn arrange(&self, file: Cow<'_, [u8]>) -> Vec<u8> {
        match file {
            Cow::Owned(file) if self.only_moves_up() => self.arrange_in_place(file),
            file => self.arrange_copy(&file),
        }
    }

    /// The initialised part of a file that is still needed.
    pub fn arrange_copy(&self, file: &[u8]) -> Vec<u8> {
        let mut contents = vec![0; self.initialised_size()];
        device_rocm::prefer_huge_pages(&mut contents);
        for segment in &self.segments {
            contents[segment.start..segment.end()].copy_from_slice(&file[segment.in_file.clone()]);
        }
        contents
    }

    /// A linker packs the segments in the file, and spreads them in memory.
    fn only_moves_up(&self) -> bool {
        self.segments
            .iter()
            .all(|segment| segment.in_file.start <= segment.start)
    }

    /// From the last segment on, no move overwrites what has yet to move.
    fn arrange_in_place(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        let mut next_start = self.initialised_size();
        bytes.reserve_exact(next_start.saturating_sub(bytes.len()));
        bytes.resize(next_start, 0);
        for segment in self.segments.iter().rev() {
            bytes.copy_within(segment.in_file.clone(), segment.start);
            bytes[segment.end()..next_start].fill(0);
            next_start = segment.start;
        }
        bytes[..next_start].fill(0);
        bytes.shrink_to_fit();
        bytes
    }
}
