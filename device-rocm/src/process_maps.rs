//! What `/proc` says of the process's own mappings.

use std::fs::File;
use std::io::Read;
use std::ops::Range;

use crate::error::{Error, Result};

const MAPS: &str = "/proc/self/maps";
const MAX_MAP_COUNT: &str = "/proc/sys/vm/max_map_count";

/// A part of one of the kernel's mappings (VMAs).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedPages {
    /// Its addresses.
    pub range: Range<u64>,
    /// Whether it was mapped with `MAP_SHARED`.
    pub is_shared: bool,
}

/// The parts of the process's mappings that lie in `range`, in order.
pub fn mapped_pages(range: Range<u64>) -> Result<Vec<MappedPages>> {
    let maps = std::fs::read(MAPS).map_err(|source| Error::Call {
        call: "reading /proc/self/maps",
        source,
    })?;
    Ok(String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(|line| part_within(line, &range))
        .collect())
}

/// A line begins as in `7f0000000000-7f0000002000 r--s`.
fn part_within(line: &str, range: &Range<u64>) -> Option<MappedPages> {
    let (start, rest) = line.split_once('-')?;
    let (end, rest) = rest.split_once(' ')?;
    let start = u64::from_str_radix(start, 16).ok()?.max(range.start);
    let end = u64::from_str_radix(end, 16).ok()?.min(range.end);
    let &[_, _, _, sharing, ..] = rest.as_bytes() else {
        return None;
    };
    (start < end).then_some(MappedPages {
        range: start..end,
        is_shared: sharing == b's',
    })
}

/// `vm.max_map_count`, if the process has too many mappings to split one more in three.
///
/// This uses the stack only, since the allocator may need a mapping too.
pub(crate) fn reached_mapping_limit() -> Option<usize> {
    const MAPPINGS_FOR_A_SPLIT: usize = 3;
    let mut bytes = [0; 4096];
    let length = File::open(MAX_MAP_COUNT).ok()?.read(&mut bytes).ok()?;
    let limit: usize = str::from_utf8(&bytes[..length]).ok()?.trim().parse().ok()?;
    let mut maps = File::open(MAPS).ok()?;
    let mut count = 0;
    while let Ok(length @ 1..) = maps.read(&mut bytes) {
        count += bytes[..length]
            .iter()
            .filter(|&&byte| byte == b'\n')
            .count();
    }
    (count + MAPPINGS_FOR_A_SPLIT >= limit).then_some(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_to_the_range() {
        let line = "1000-5000 r--s 00000000 fe:00 12 /a file-name";
        let expected = MappedPages {
            range: 0x2000..0x5000,
            is_shared: true,
        };
        assert_eq!(part_within(line, &(0x2000..0x9000)), Some(expected));
        assert_eq!(part_within(line, &(0x5000..0x9000)), None);
    }
}
