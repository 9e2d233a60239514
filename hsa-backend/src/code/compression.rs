//! Compressed offload bundles, whose format is in clang's `ClangOffloadBundler` page.

use std::borrow::Cow;
use std::io::{self, Read};

use super::image::{Image, MAX_IMAGE_SIZE};
use crate::error::{Error, Result};

const COMPRESSED_MAGIC: &[u8] = b"CCOB";

// A compressed bundle's header. The two numbers have two bytes each.
const VERSION_OFFSET: u64 = 4;
const METHOD_OFFSET: u64 = 6;
/// From version 2 on.
const TOTAL_SIZE_OFFSET: u64 = 8;
const METHOD_ZLIB: u64 = 0;
const METHOD_ZSTD: u64 = 1;
/// The header ends with this much of the plain bundle's MD5.
const DIGEST_SIZE: u64 = 8;
/// A compressed bundle up to this size is unpacked whole, and checked against that. The math
/// libraries have bundles of gigabytes, of which a process needs one entry. Those are read only as
/// far as that entry, and unchecked, as AMD's runtime leaves all.
const MAX_CHECKED_SIZE: u64 = 16 << 20;
/// zstd's own limit. Clang asks for a window of 128 MiB, which is taken while the bundle is unpacked.
const MAX_WINDOW_LOG: u32 = 31;
const SKIPPED_AT_ONCE: usize = 128 << 10;
/// Up to this size, a code object is unpacked into memory that never has to grow.
const MAX_RESERVED: u64 = 256 << 20;
/// No bundle's list of entries is longer.
const MAX_LIST_SIZE: u64 = 2 << 20;

/// An image's bytes without their compression.
pub enum Plain<'a> {
    /// It had none.
    Given(Image<'a>),
    /// `rest` yields what follows `start`, up to `size`.
    Unpacked {
        start: Vec<u8>,
        rest: Box<dyn Read + 'a>,
        size: u64,
    },
}

/// Whether finding a code object in it takes unpacking.
pub fn is_compressed(image: Image<'_>) -> bool {
    image.starts_with(COMPRESSED_MAGIC)
}

impl<'a> Plain<'a> {
    pub fn open(image: Image<'a>) -> Result<Self> {
        if !is_compressed(image) {
            return Ok(Self::Given(image));
        }
        // The plain size moved when version 2 put the compressed size before it. Version 3 widened
        // both.
        let (size_at, size_width) = match image.number(VERSION_OFFSET, 2)? {
            1 => (8, 4),
            2 => (12, 4),
            3 => (16, 8),
            version => {
                return Err(Error::invalid_code(format!(
                    "compressed bundle version {version} is unknown"
                )));
            }
        };
        let size = image.number(size_at, size_width)?;
        let digest = image.bytes(size_at + size_width, DIGEST_SIZE)?;
        if size > MAX_IMAGE_SIZE {
            return Err(Error::invalid_code(format!(
                "it claims to decompress to {size} bytes"
            )));
        }
        let stream_at = size_at + size_width + DIGEST_SIZE;
        let stream_end = if size_at == TOTAL_SIZE_OFFSET {
            0
        } else {
            image.number(TOTAL_SIZE_OFFSET, size_width)?
        };
        let input = image.reader(stream_at, stream_end);
        let mut rest: Box<dyn Read> = match image.number(METHOD_OFFSET, 2)? {
            METHOD_ZLIB => Box::new(flate2::read::ZlibDecoder::new(input)),
            METHOD_ZSTD => {
                let mut decoder = zstd::Decoder::with_buffer(input).map_err(Error::invalid_code)?;
                decoder
                    .window_log_max(MAX_WINDOW_LOG)
                    .map_err(Error::invalid_code)?;
                Box::new(decoder.single_frame())
            }
            method => {
                return Err(Error::invalid_code(format!(
                    "compression method {method} is unknown"
                )));
            }
        };
        let is_checked = size <= MAX_CHECKED_SIZE;
        let mut start = Vec::new();
        append(
            &mut rest,
            if is_checked { size } else { MAX_LIST_SIZE },
            &mut start,
        )?;
        if is_checked && md5::compute(&start)[..digest.len()] != *digest {
            return Err(Error::invalid_code(
                "the compressed bundle does not match its checksum",
            ));
        }
        Ok(Self::Unpacked { start, rest, size })
    }

    /// Its first bytes, which hold at least a bundle's list of entries.
    pub fn start(&self) -> Image<'_> {
        match self {
            Self::Given(image) => *image,
            Self::Unpacked { start, .. } => Image::new(start),
        }
    }

    pub fn length(&self) -> Option<u64> {
        match self {
            Self::Given(image) => image.length(),
            Self::Unpacked { size, .. } => Some(*size),
        }
    }

    /// Takes one range of it, which must lie within its length.
    pub fn into_bytes(self, offset: u64, size: u64) -> Result<Cow<'a, [u8]>> {
        let (start, rest) = match self {
            Self::Given(image) => return image.bytes(offset, size).map(Cow::Borrowed),
            Self::Unpacked { start, rest, .. } => (start, rest),
        };
        let mut all = start.as_slice().chain(rest);
        let mut earlier = io::BufReader::with_capacity(SKIPPED_AT_ONCE, all.by_ref().take(offset));
        io::copy(&mut earlier, &mut io::sink()).map_err(Error::invalid_code)?;
        // The size is a claim from outside, so this takes only addresses, and only so many.
        let mut bytes = Vec::new();
        if bytes
            .try_reserve_exact(size.min(MAX_RESERVED) as usize)
            .is_ok()
        {
            device_rocm::prefer_huge_pages(&mut bytes);
        }
        append(&mut all, size, &mut bytes)?;
        Ok(Cow::Owned(bytes))
    }
}

/// Memory is taken only as bytes arrive, since `count` is a claim from outside.
fn append(from: &mut impl Read, count: u64, to: &mut Vec<u8>) -> Result<()> {
    let read = from
        .take(count)
        .read_to_end(to)
        .map_err(Error::invalid_code)?;
    if (read as u64) < count {
        return Err(Error::invalid_code("the compressed bundle is cut short"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn any_range_of_a_large_bundle_can_be_taken() {
        let size = MAX_CHECKED_SIZE + 1000;
        let plain: Vec<u8> = (0..size).map(|at| (at % 251) as u8).collect();
        let header = [b"CCOB\x01\0\0\0", &(size as u32).to_le_bytes()[..], &[0; 8]].concat();
        let mut encoder = flate2::write::ZlibEncoder::new(header, flate2::Compression::none());
        encoder.write_all(&plain).unwrap();
        let file = encoder.finish().unwrap();
        for offset in [0, MAX_LIST_SIZE - 100, size - 300] {
            let bytes = Plain::open(Image::new(&file))
                .unwrap()
                .into_bytes(offset, 300);
            assert_eq!(*bytes.unwrap(), plain[offset as usize..][..300]);
        }
        let cut_short = Plain::open(Image::new(&file[..file.len() - 200])).unwrap();
        assert!(cut_short.into_bytes(size - 300, 300).is_err());
    }
}
