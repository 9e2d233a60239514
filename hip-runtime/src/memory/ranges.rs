//! A set of addresses, kept as ranges that merge when they touch.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Some consecutive addresses.
pub type Span = Range<u64>;

pub fn size_of_span(span: &Span) -> u64 {
    span.end - span.start
}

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
    map.range(first..span.end).map(move |(&start, entry)| (start..end_of(entry), entry))
}

#[derive(Default)]
pub struct Ranges {
    /// The end of each range, by its start.
    ends: BTreeMap<u64, u64>,
    /// The size and the start of each range.
    by_size: BTreeSet<(u64, u64)>,
    bytes: u64,
}

impl Ranges {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn iter(&self) -> impl Iterator<Item = Span> {
        self.ends.iter().map(|(&start, &end)| start..end)
    }

    pub fn largest_first(&self) -> impl Iterator<Item = Span> {
        self.by_size.iter().rev().map(|&(size, start)| start..start + size)
    }

    /// The smallest range of at least `size` bytes.
    pub fn best_fit(&self, size: u64) -> Option<Span> {
        self.by_size.range((size, 0)..).next().map(|&(size, start)| start..start + size)
    }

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
