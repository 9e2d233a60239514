//! Clang's offload bundles, plain and compressed: one code object for each target.

use std::io::Read;

use super::{CodeObject, Image, MAX_IMAGE_SIZE, TargetId};
use crate::{Error, GpuModel, Result};

/// The most entries in a bundle.
pub const MAX_BUNDLE_ENTRIES: u64 = 1024;
const MAX_NAME_LENGTH: u64 = 1024;
const PLAIN: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED: &[u8] = b"CCOB";

struct Entry {
    target: TargetId,
    offset: u64,
    size: u64,
}

/// Parses the code object that suits `gpu` best, from a bundle or a bare ELF file.
pub fn select(image: Image<'_>, gpu: &GpuModel) -> Result<CodeObject> {
    let fit = |target: &TargetId| target.fit(&gpu.target, gpu.generation.generic_target);
    let none_of = |targets: Vec<&TargetId>| Error::NoCodeForGpu {
        wanted: gpu.target.to_string(),
        processor: gpu.target.processor.clone(),
        available: match targets.is_empty() {
            true => "no GPU at all".into(),
            false => targets.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "),
        },
    };
    let object = decompressed(image, |image| {
        if !image.starts_with(PLAIN) {
            return CodeObject::parse(super::elf::whole_file(image)?);
        }
        let entries = entries(image)?;
        match entries
            .iter()
            .filter(|entry| fit(&entry.target).is_some())
            .max_by_key(|entry| fit(&entry.target))
        {
            Some(entry) => CodeObject::parse(image.bytes(entry.offset, entry.size)?),
            None => Err(none_of(entries.iter().map(|entry| &entry.target).collect())),
        }
    })?;
    match fit(object.target()) {
        Some(_) => Ok(object),
        None => Err(none_of(vec![object.target()])),
    }
}

/// The targets that a bundle has code for.
pub fn targets(image: Image<'_>) -> Result<Vec<TargetId>> {
    decompressed(image, |image| match image.starts_with(PLAIN) {
        true => Ok(entries(image)?.into_iter().map(|entry| entry.target).collect()),
        false => Err(Error::invalid_code("it is not an offload bundle")),
    })
}

fn entries(bundle: Image<'_>) -> Result<Vec<Entry>> {
    let mut at = PLAIN.len() as u64;
    let count = bundle.number(at, 8)?;
    if count > MAX_BUNDLE_ENTRIES {
        return Err(Error::invalid_code(format!(
            "the bundle claims {count} entries; the limit is {MAX_BUNDLE_ENTRIES}"
        )));
    }
    at += 8;
    let mut entries = Vec::new();
    for _ in 0..count {
        let header = Image::new(bundle.bytes(at, 24)?);
        let (offset, size, name_length) = (header.number(0, 8)?, header.number(8, 8)?, header.number(16, 8)?);
        if name_length > MAX_NAME_LENGTH {
            return Err(Error::invalid_code(format!("a bundle entry's name claims {name_length} bytes")));
        }
        if bundle.length().is_some_and(|length| offset.saturating_add(size) > length) {
            return Err(Error::invalid_code("the bundle is cut short"));
        }
        let name = String::from_utf8_lossy(bundle.bytes(at + 24, name_length)?);
        entries.extend(TargetId::from_triple(&name).map(|target| Entry { target, offset, size }));
        at += 24 + name_length;
    }
    Ok(entries)
}

/// Calls `then` with the image, or with what it decompresses to.
fn decompressed<T>(image: Image<'_>, then: impl FnOnce(Image<'_>) -> Result<T>) -> Result<T> {
    if !image.starts_with(COMPRESSED) {
        return then(image);
    }
    let (size_at, size_width) = match image.number(4, 2)? {
        1 => (8, 4),
        2 => (12, 4),
        3 => (16, 8),
        version => {
            return Err(Error::invalid_code(format!("compressed bundle version {version} is unknown")));
        }
    };
    let (size, digest) = (image.number(size_at, size_width)?, image.bytes(size_at + size_width, 8)?);
    if size > MAX_IMAGE_SIZE {
        return Err(Error::invalid_code(format!("it claims to decompress to {size} bytes")));
    }
    let input = image.reader(size_at + size_width + 8);
    let decoder: Box<dyn Read> = match image.number(6, 2)? {
        0 => Box::new(flate2::read::ZlibDecoder::new(input)),
        1 => Box::new(ruzstd::decoding::StreamingDecoder::new(input).map_err(Error::invalid_code)?),
        method => return Err(Error::invalid_code(format!("compression method {method} is unknown"))),
    };
    let mut plain = Vec::new();
    decoder.take(size).read_to_end(&mut plain).map_err(Error::invalid_code)?;
    if md5::compute(&plain)[..8] != *digest {
        return Err(Error::invalid_code("the compressed bundle does not match its checksum"));
    }
    then(Image::new(&plain))
}
