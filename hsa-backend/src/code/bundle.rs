//! Clang's offload bundles: one code object for each target.
//!
//! The format is in clang's `ClangOffloadBundler` page.

use std::borrow::Cow;

use super::compression::{Plain, is_compressed};
use super::elf::{CodeObject, whole_file};
use super::image::Image;
use crate::error::{Error, Result};
use crate::target::{GpuModel, TargetId};

/// The most entries in a bundle.
pub const MAX_BUNDLE_ENTRIES: u64 = 1024;
const MAX_NAME_LENGTH: u64 = 1024;
const PLAIN_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";

#[derive(Clone)]
struct Entry {
    target: TargetId,
    offset: u64,
    size: u64,
}

/// Parses the code object that suits `gpu` best, from a bundle or a bare ELF file.
pub fn select(image: Image<'_>, gpu: &GpuModel) -> Result<CodeObject> {
    let plain = Plain::open(image)?;
    let file = match (best_entry(&plain, gpu)?, plain.length()) {
        (Some(entry), _) => plain.into_bytes(entry.offset, entry.size)?,
        (None, Some(length)) => plain.into_bytes(0, length)?,
        (None, None) => whole_file(image)?.into(),
    };
    parse_for(file, gpu)
}

/// The same for a file that has been read. Its memory becomes the code object's, with no second copy.
pub fn select_in_file(mut file: Vec<u8>, gpu: &GpuModel) -> Result<CodeObject> {
    if is_compressed(Image::new(&file)) {
        return select(Image::new(&file), gpu);
    }
    let entry = best_entry(&Plain::Given(Image::new(&file)), gpu)?;
    if let Some(entry) = entry {
        file.truncate((entry.offset + entry.size) as usize);
        file.drain(..entry.offset as usize);
    }
    parse_for(file.into(), gpu)
}

fn fit(target: &TargetId, gpu: &GpuModel) -> Option<u32> {
    target.fit(&gpu.target, gpu.generation.generic_target)
}

/// Returns `None` if it is no bundle.
fn best_entry(plain: &Plain<'_>, gpu: &GpuModel) -> Result<Option<Entry>> {
    if !plain.start().starts_with(PLAIN_MAGIC) {
        return Ok(None);
    }
    let entries = entries(plain)?;
    let usable = entries
        .iter()
        .filter(|entry| fit(&entry.target, gpu).is_some());
    match usable.max_by_key(|entry| fit(&entry.target, gpu)) {
        Some(entry) => Ok(Some(entry.clone())),
        None => Err(no_code_for(gpu, entries.iter().map(|entry| &entry.target))),
    }
}

fn parse_for(file: Cow<'_, [u8]>, gpu: &GpuModel) -> Result<CodeObject> {
    whole_file(Image::new(&file))?;
    let object = CodeObject::parse(file)?;
    // A bare file has not been checked yet, and a bundle's entry may be misnamed.
    if fit(object.target(), gpu).is_none() {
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
    let plain = Plain::open(image)?;
    if !plain.start().starts_with(PLAIN_MAGIC) {
        return Err(Error::invalid_code("it is not an offload bundle"));
    }
    Ok(entries(&plain)?
        .into_iter()
        .map(|entry| entry.target)
        .collect())
}

/// The magic is followed by a count, and then by each entry's offset, size, length of name, and
/// name. All the numbers have eight bytes. Entries for the host or other vendors are left out.
fn entries(plain: &Plain<'_>) -> Result<Vec<Entry>> {
    const ENTRY_HEADER_SIZE: u64 = 24;
    let bundle = plain.start();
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
        if plain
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
