//! Finds the file of a loaded code object, as a debugger does.
//!
//! A runtime exports an `r_debug` of `<link.h>`, whose entries name their files by the URIs of
//! LLVM's `AMDGPUUsage` ("Loaded Code Object Path Uniform Resource Identifier").

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::lines::Symbols;
use super::modules::{Module, OwnMemory, map_file};

/// Each runtime's library, and the name of its list.
const LISTS: [(&str, &str); 2] = [
    ("libcoxa.so", "coxa_debug_list"),
    ("libhsa-runtime64.so", "_amdgpu_r_debug"),
];
/// The offset of `r_map` in `r_debug`.
const FIRST_ENTRY: u64 = 8;
/// The offsets of `l_name` and `l_next` in `link_map`, which starts with `l_addr`.
const ENTRY_URI: u64 = 8;
const NEXT_ENTRY: u64 = 24;
/// The list is read without its lock, so it may seem to go round in a circle.
const MAX_ENTRIES: usize = 1 << 20;

#[derive(Debug, PartialEq)]
enum Location {
    Memory {
        address: u64,
        size: u64,
    },
    File {
        path: PathBuf,
        offset: u64,
        size: Option<u64>,
    },
}

/// The ELF file to whose addresses the loader has added `bias`, if a runtime lists it.
pub fn file_with_bias(memory: &OwnMemory, bias: u64) -> Option<Vec<u8>> {
    let uri = Module::all().iter().find_map(|module| {
        let (_, name) = LISTS.iter().find(|list| module.is_any_of(&[list.0]))?;
        let list = module.bias + Symbols::parse(&map_file(&module.path)?)?.export(name)?;
        let next = |&entry: &u64| memory.word(entry.checked_add(NEXT_ENTRY)?);
        let entry = std::iter::successors(memory.word(list + FIRST_ENTRY), next)
            .take(MAX_ENTRIES)
            .find(|&entry| memory.word(entry) == Some(bias))?;
        memory.text(memory.word(entry + ENTRY_URI)?)
    })?;
    match parse(str::from_utf8(&uri).ok()?)? {
        Location::Memory { address, size } => memory.bytes(address, size),
        Location::File { path, offset, size } => {
            let file = map_file(&path)?;
            let rest = file.get(offset as usize..)?;
            Some(
                rest.get(..size.map_or(rest.len(), |size| size as usize))?
                    .into(),
            )
        }
    }
}

fn parse(uri: &str) -> Option<Location> {
    let (scheme, rest) = uri.split_once("://")?;
    let (path, range) = rest.split_once(['#', '?']).unwrap_or((rest, ""));
    let number = |name: &str| {
        let text = range.split('&').find_map(|part| part.strip_prefix(name))?;
        match text.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => text.parse().ok(),
        }
    };
    match scheme {
        "memory" => Some(Location::Memory {
            address: number("offset=")?,
            size: number("size=")?,
        }),
        "file" => {
            let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
            Some(Location::File {
                path: OsStr::from_bytes(&path).into(),
                offset: number("offset=").unwrap_or(0),
                size: number("size="),
            })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_kinds_of_uri_are_understood() {
        let in_memory = Location::Memory {
            address: 0x7000,
            size: 64,
        };
        assert_eq!(parse("memory://12#offset=0x7000&size=64"), Some(in_memory));
        let in_file = Location::File {
            path: "/a b/c".into(),
            offset: 4096,
            size: Some(16),
        };
        assert_eq!(
            parse("file:///a%20b/c?offset=4096&size=0x10"),
            Some(in_file)
        );
        assert_eq!(parse("memory://12"), None);
    }
}
