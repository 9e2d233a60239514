//! Clang's offload bundles, plain and compressed: one code object for each target.
//!
//! The formats are in clang's `ClangOffloadBundler` page.

use std::io::Read;

use super::elf::{CodeObject, whole_file};
use super::image::{Image, MAX_IMAGE_SIZE};
use crate::error::{Error, Result};
use crate::target::{GpuModel, TargetId};

/// The most entries in a bundle.
pub const MAX_BUNDLE_ENTRIES: u64 = 1024;
const MAX_NAME_LENGTH: u64 = 1024;
const PLAIN_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";

// A compressed bundle's header. The two numbers have two bytes each.
const VERSION_OFFSET: u64 = 4;
const METHOD_OFFSET: u64 = 6;
const METHOD_ZLIB: u64 = 0;
const METHOD_ZSTD: u64 = 1;
/// The header ends with this much of the plain bundle's MD5.
const DIGEST_SIZE: u64 = 8;

struct Entry {
    target: TargetId,
    offset: u64,
    size: u64,
}

/// Parses the code object that suits `gpu` best, from a bundle or a bare ELF file.
pub fn select(image: Image<'_>, gpu: &GpuModel) -> Result<CodeObject> {
    let fit = |target: &TargetId| target.fit(&gpu.target, gpu.generation.generic_target);
    let object = decompressed(image, |image| {
        if !image.starts_with(PLAIN_MAGIC) {
            return CodeObject::parse(whole_file(image)?);
        }
        let entries = entries(image)?;
        let usable = entries.iter().filter(|entry| fit(&entry.target).is_some());
        match usable.max_by_key(|entry| fit(&entry.target)) {
            Some(entry) => CodeObject::parse(image.bytes(entry.offset, entry.size)?),
            None => Err(no_code_for(gpu, entries.iter().map(|entry| &entry.target))),
        }
    })?;
    // A bare file has not been checked yet, and a bundle's entry may be misnamed.
    if fit(object.target()).is_none() {
        return Err(no_code_for(gpu, [object.target()]));
    }
    Ok(object)
}

fn no_code_for<'a>(gpu: &GpuModel, available: impl IntoIterator<Item = &'a TargetId>) -> Error {
    let names: Vec<_> = available.into_iter().map(ToString::to_string).collect();
    Error::NoCodeForGpu {
        wanted: gpu.target.to_string(),
        processor: gpu.target.processor.clone(),
        available: if names.is_empty() {
            "no GPU at all".into()
        } else {
            names.join(", ")
        },
    }
}

/// The targets that a bundle has code for.
pub fn targets(image: Image<'_>) -> Result<Vec<TargetId>> {
    decompressed(image, |image| {
        if !image.starts_with(PLAIN_MAGIC) {
            return Err(Error::invalid_code("it is not an offload bundle"));
        }
        Ok(entries(image)?
            .into_iter()
            .map(|entry| entry.target)
            .collect())
    })
}

/// The magic is followed by a count, and then by each entry's offset, size, length of name, and
/// name. All the numbers have eight bytes. Entries for the host or other vendors are left out.
fn entries(bundle: Image<'_>) -> Result<Vec<Entry>> {
    const ENTRY_HEADER_SIZE: u64 = 24;
    let mut at = PLAIN_MAGIC.len() as u64;
    let count = bundle.number(at, 8)?;
    if count > MAX_BUNDLE_ENTRIES {
        return Err(Error::invalid_code(format!(
            "the bundle claims {count} entries; the limit is {MAX_BUNDLE_ENTRIES}"
        )));
    }
    at += 8;
    let mut entries = Vec::new();
    for _ in 0..count {
        let header = Image::new(bundle.bytes(at, ENTRY_HEADER_SIZE)?);
        let offset = header.number(0, 8)?;
        let size = header.number(8, 8)?;
        let name_length = header.number(16, 8)?;
        if name_length > MAX_NAME_LENGTH {
            return Err(Error::invalid_code(format!(
                "a bundle entry's name claims {name_length} bytes"
            )));
        }
        if bundle
            .length()
            .is_some_and(|length| offset.saturating_add(size) > length)
        {
            return Err(Error::invalid_code("the bundle is cut short"));
        }
        let name = String::from_utf8_lossy(bundle.bytes(at + ENTRY_HEADER_SIZE, name_length)?);
        if let Some(target) = TargetId::from_triple(&name) {
            entries.push(Entry {
                target,
                offset,
                size,
            });
        }
        at += ENTRY_HEADER_SIZE + name_length;
    }
    Ok(entries)
}

/// Calls `then` with the image, or with what it decompresses to.
fn decompressed<T>(image: Image<'_>, then: impl FnOnce(Image<'_>) -> Result<T>) -> Result<T> {
    if !image.starts_with(COMPRESSED_MAGIC) {
        return then(image);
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
    let input = image.reader(size_at + size_width + DIGEST_SIZE);
    let decoder: Box<dyn Read> = match image.number(METHOD_OFFSET, 2)? {
        METHOD_ZLIB => Box::new(flate2::read::ZlibDecoder::new(input)),
        METHOD_ZSTD => {
            Box::new(ruzstd::decoding::StreamingDecoder::new(input).map_err(Error::invalid_code)?)
        }
        method => {
            return Err(Error::invalid_code(format!(
                "compression method {method} is unknown"
            )));
        }
    };
    let mut plain = Vec::new();
    decoder
        .take(size)
        .read_to_end(&mut plain)
        .map_err(Error::invalid_code)?;
    if md5::compute(&plain)[..digest.len()] != *digest {
        return Err(Error::invalid_code(
            "the compressed bundle does not match its checksum",
        ));
    }
    then(Image::new(&plain))
}
