//! Ranges of addresses, and sets of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use device_rocm::Buffer;
use parking_lot::RwLock;

/// Some consecutive addresses.
pub type Span = Range<u64>;

/// The addresses of a buffer.
pub fn span_of(buffer: &Buffer) -> Span {
    buffer.address()..buffer.address() + buffer.size()
}

/// How many bytes a span has.
pub fn size_of_span(span: &Span) -> u64 {
    span.end - span.start
}

/// Whether two spans have a byte in common.
pub fn overlap(first: &Span, second: &Span) -> bool {
    first.start < second.end && second.start < first.end
}

/// The entries of a map of disjoint ranges, keyed by their starts, that have a byte in `span`.
pub fn overlapping<'a, T>(
    map: &'a BTreeMap<u64, T>,
    span: &Span,
    end_of: impl Fn(&T) -> u64,
) -> impl Iterator<Item = (Span, &'a T)> {
    let first = match map.range(..span.start).next_back() {
        Some((&start, entry)) if end_of(entry) > span.start => start,
        _ => span.start,
    };
    map.range(first..span.end)
        .map(move |(&start, entry)| (start..end_of(entry), entry))
}

/// The addresses that the runtime allocates from, whether or not an allocation has them now.
///
/// The CPU may be able to touch freed device memory, which must still not pass for ordinary host
/// memory.
#[derive(Default)]
pub struct ReservedRanges {
    /// The end of each range, by its start.
    ends: RwLock<BTreeMap<u64, u64>>,
}

impl ReservedRanges {
    /// Whether an address is in any of the ranges.
    pub fn contains(&self, address: u64) -> bool {
        self.ends
            .read()
            .range(..=address)
            .next_back()
            .is_some_and(|(_, &end)| address < end)
    }

    /// Adds a range that overlaps no other.
    pub fn insert(&self, span: Span) {
        self.ends.write().insert(span.start, span.end);
    }

    /// Removes the range that begins at `start`.
    pub fn remove(&self, start: u64) {
        self.ends.write().remove(&start);
    }
}

/// A set of addresses, kept as ranges that merge when they touch.
#[derive(Default)]
pub struct Ranges {
    /// The end of each range, by its start.
    ends: BTreeMap<u64, u64>,
    /// The size and the start of each range.
    by_size: BTreeSet<(u64, u64)>,
    bytes: u64,
}

impl Ranges {
    /// How many addresses it has.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The ranges, in the order of their addresses.
    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }

    /// The ranges, from the largest to the smallest.
    pub fn largest_first(&self) -> impl Iterator<Item = Span> {
        self.by_size
            .iter()
            .rev()
            .map(|&(size, start)| start..start + size)
    }

    /// The smallest range of at least `size` bytes.
    pub fn best_fit(&self, size: u64) -> Option<Span> {
        self.by_size
            .range((size, 0)..)
            .next()
            .map(|&(size, start)| start..start + size)
    }

    /// The range that has an address.
    pub fn containing(&self, address: u64) -> Option<Span> {
        let (&start, &end) = self.ends.range(..=address).next_back()?;
        (address < end).then_some(start..end)
    }

    /// Adds addresses, and returns the range that they are now part of.
    pub fn insert(&mut self, span: Span) -> Span {
        let mut merged = span;
        while let Some((&start, &end)) = self.ends.range(..=merged.end).next_back()
            && end >= merged.start
        {
            self.unlink(&(start..end));
            merged = merged.start.min(start)..merged.end.max(end);
        }
        self.link(merged.clone());
        merged
    }

    /// Takes out whichever of these addresses it has.
    pub fn remove(&mut self, span: &Span) {
        while let Some((&start, &end)) = self.ends.range(..span.end).next_back()
            && end > span.start
        {
            self.unlink(&(start..end));
            self.link(start..span.start);
            self.link(span.end..end);
        }
    }

    fn link(&mut self, span: Span) {
        if !span.is_empty() {
            self.ends.insert(span.start, span.end);
            self.by_size.insert((size_of_span(&span), span.start));
            self.bytes += size_of_span(&span);
        }
    }

    fn unlink(&mut self, span: &Span) {
        self.ends.remove(&span.start);
        self.by_size.remove(&(size_of_span(span), span.start));
        self.bytes -= size_of_span(span);
    }
}
