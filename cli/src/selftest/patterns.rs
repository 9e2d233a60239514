//! The words that the checks copy around, and their comparison.

use anyhow::{Result, bail};

/// `count` different words, each raised by `added`.
pub fn pattern(count: u32, added: u32) -> Vec<u32> {
    (0..count)
        .map(|index| index.wrapping_mul(0x0101_0305).wrapping_add(added))
        .collect()
}

pub fn compare(found: &[u32], expected: &[u32]) -> Result<()> {
    let mut wrong = found
        .iter()
        .zip(expected)
        .enumerate()
        .filter(|(_, (found, expected))| found != expected);
    let Some((index, (found, expected))) = wrong.next() else {
        return Ok(());
    };
    bail!(
        "word {index} is {found:#x}, not {expected:#x}, and {} more are wrong",
        wrong.count()
    )
}
