//! The format strings of code that was built with `-mprintf-kind=buffered`.

use std::collections::HashMap;

/// A code object's constant formats, by their hashes. A kernel prints only the hash.
#[derive(Default)]
pub struct Formats(HashMap<u64, Vec<u8>>);

impl Formats {
    /// Takes entries of the metadata, as in `0:0:HASH,FORMAT`. Those of another form are OpenCL's.
    pub fn extend<'a>(&mut self, entries: impl IntoIterator<Item = &'a [u8]>) {
        self.0.extend(entries.into_iter().filter_map(parse_entry));
    }

    pub fn get(&self, hash: u64) -> Option<&[u8]> {
        self.0.get(&hash).map(Vec::as_slice)
    }
}

fn parse_entry(entry: &[u8]) -> Option<(u64, Vec<u8>)> {
    let mut parts = entry.strip_prefix(b"0:0:")?.splitn(2, |&byte| byte == b',');
    let hash = u64::from_str_radix(str::from_utf8(parts.next()?).ok()?, 16).ok()?;
    Some((hash, parts.next()?.to_vec()))
}
