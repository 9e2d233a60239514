//! What a checked kernel may do with a range of global memory.

use std::alloc::{Layout, alloc_zeroed};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Addresses that a checked kernel treats alike.
#[derive(Clone)]
pub struct Region {
    /// Which they are.
    pub addresses: Range<u64>,
    /// What holds for them.
    pub state: RegionState,
}

/// What holds for every byte of a [`Region`].
#[derive(Clone)]
pub enum RegionState {
    /// It is in no live allocation.
    Forbidden,
    /// It may be used, and counts as written.
    Usable,
    /// It may be used, and this says whether it has been written.
    Fresh(Arc<Written>),
}

/// One bit for each byte of an allocation, which is set for good when the byte is written.
///
/// Whatever orders a write before a read of the byte also orders those of its bit, so the bits need
/// no ordering of their own.
pub struct Written {
    start: u64,
    bits: Box<[AtomicU64]>,
    unwritten_bytes: AtomicU64,
}

impl Written {
    /// With no byte of `addresses` written, unless the host has no room for so many bits. They take
    /// memory only as they are set.
    pub fn new(addresses: &Range<u64>) -> Option<Self> {
        let size = addresses.end - addresses.start;
        let words = size.div_ceil(64).max(1) as usize;
        // SAFETY: the layout is not empty, and is that of the box. Zeros are a valid `AtomicU64`.
        let bits = unsafe {
            let first = NonNull::new(alloc_zeroed(Layout::array::<AtomicU64>(words).ok()?))?;
            Box::from_raw(NonNull::slice_from_raw_parts(first.cast(), words).as_ptr())
        };
        Some(Self {
            start: addresses.start,
            bits,
            unwritten_bytes: AtomicU64::new(size),
        })
    }

    /// Whether every byte has been written.
    pub fn is_complete(&self) -> bool {
        self.unwritten_bytes.load(Relaxed) == 0
    }

    /// Each word of bits that `addresses` reach into, with the mask of those that are theirs.
    #[inline]
    fn words(&self, addresses: Range<u64>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let (start, end) = (addresses.start - self.start, addresses.end - self.start);
        (start / 64..end.div_ceil(64)).map(move |index| {
            let below = start.saturating_sub(64 * index);
            let above = (64 * index + 64).saturating_sub(end);
            (
                &self.bits[index as usize],
                u64::MAX << below & u64::MAX >> above,
            )
        })
    }

    /// Whether all of these bytes have been written.
    #[inline]
    pub(crate) fn has_all(&self, addresses: Range<u64>) -> bool {
        self.words(addresses)
            .all(|(word, mask)| word.load(Relaxed) & mask == mask)
    }

    /// Notes that these bytes are written.
    #[inline]
    pub fn set(&self, addresses: Range<u64>) {
        let mut added = 0;
        for (word, mask) in self.words(addresses) {
            if word.load(Relaxed) & mask != mask {
                added += u64::from((mask & !word.fetch_or(mask, Relaxed)).count_ones());
            }
        }
        if added != 0 {
            self.unwritten_bytes.fetch_sub(added, Relaxed);
        }
    }

    /// Notes a copy to these bytes from those of `source` that start at `from`.
    pub fn copy(&self, addresses: Range<u64>, source: &Self, from: u64) {
        let length = addresses.end - addresses.start;
        if source.has_all(from..from + length) {
            return self.set(addresses);
        }
        for offset in (0..length).step_by(64) {
            let count = (length - offset).min(64);
            let missing = source.missing(from + offset..from + offset + count);
            let copied = !missing & u64::MAX >> (64 - count);
            byte_runs(addresses.start + offset, copied).for_each(|run| self.set(run));
        }
    }

    /// Of up to 64 bytes, those that have not been written. The first byte is the lowest bit.
    pub(crate) fn missing(&self, addresses: Range<u64>) -> u64 {
        let (mut missing, mut known) = (0, 0);
        for (word, mask) in self.words(addresses) {
            let bits = (!word.load(Relaxed) & mask).unbounded_shr(mask.trailing_zeros());
            missing |= bits.unbounded_shl(known);
            known += mask.count_ones();
        }
        missing
    }
}

/// The runs of set bits in `mask`, as addresses that are counted from `start`.
pub fn byte_runs(start: u64, mut mask: u64) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let first = (mask != 0).then(|| mask.trailing_zeros())?;
        let end = first + (mask >> first).trailing_ones();
        mask &= u64::MAX.unbounded_shl(end);
        Some(start.saturating_add(first.into())..start.saturating_add(end.into()))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const START: u64 = 0x1003;
    const SIZE: u64 = 300;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_bits_agree_with_a_flag_for_each_byte(
            writes in prop::collection::vec((0..SIZE, 1..200_u64), 0..12),
            (offset, length) in (0..SIZE, 1..=64_u64),
        ) {
            let at = |offset: u64, length: u64| START + offset..START + SIZE.min(offset + length);
            let written = Written::new(&at(0, SIZE)).unwrap();
            let mut flags = [false; (START + SIZE) as usize];
            for (offset, length) in writes {
                written.set(at(offset, length));
                at(offset, length).for_each(|address| flags[address as usize] = true);
            }
            let read = at(offset, length);
            let expected: Vec<_> = read.clone().filter(|&at| !flags[at as usize]).collect();
            let missing = written.missing(read.clone());
            prop_assert_eq!(written.has_all(read.clone()), expected.is_empty());
            prop_assert_eq!(byte_runs(read.start, missing).flatten().collect::<Vec<_>>(), expected);
            prop_assert_eq!(written.is_complete(), !flags[START as usize..].contains(&false));
        }
    }
}
