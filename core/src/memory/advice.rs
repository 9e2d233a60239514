//! What the application has said about the pages of managed memory.
//!
//! It is kept so that it can be asked for again, whether or not the kernel has SVM to act on it.

use std::collections::BTreeMap;
use std::ops::Range;

/// The location of pages for which none was given. It is the value of `hipInvalidDeviceId`.
pub const NO_LOCATION: i32 = -2;

/// The advice for some pages. A location is a GPU's index, or -1 for the CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hints {
    /// Whether they are seldom written.
    pub read_mostly: bool,
    /// Whether GPUs may cache them between synchronisations.
    pub coarse_grained: bool,
    /// The location where they should stay.
    pub preferred: i32,
    /// The location that they were last prefetched to.
    pub last_prefetch: i32,
    /// The GPUs that use them where they are, as bits.
    pub accessed_by: u64,
    /// Whether the CPU does.
    pub accessed_by_cpu: bool,
}

const NO_HINTS: Hints = Hints {
    read_mostly: false,
    coarse_grained: false,
    preferred: NO_LOCATION,
    last_prefetch: NO_LOCATION,
    accessed_by: 0,
    accessed_by_cpu: false,
};

/// The advice for one allocation. Each entry holds from its page up to the next entry's.
#[derive(Default)]
pub struct Advice(BTreeMap<u64, Hints>);

impl Advice {
    fn at(&self, page: u64) -> Hints {
        self.0
            .range(..=page)
            .next_back()
            .map_or(NO_HINTS, |(_, hints)| *hints)
    }

    /// Changes the hints of every part of a range.
    pub fn change(&mut self, pages: Range<u64>, change: impl Fn(&mut Hints)) {
        for edge in [pages.start, pages.end] {
            self.0.insert(edge, self.at(edge));
        }
        self.0.range_mut(pages).for_each(|(_, hints)| change(hints));
    }

    /// The hints of every part of a range.
    pub fn within(&self, pages: Range<u64>) -> Vec<Hints> {
        [self.at(pages.start)]
            .into_iter()
            .chain(self.0.range(pages).map(|(_, hints)| *hints))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_covers_its_own_pages_only() {
        let mut advice = Advice::default();
        advice.change(10..20, |hints| hints.read_mostly = true);
        advice.change(15..30, |hints| hints.preferred = 1);
        let all = |pages, test: fn(&Hints) -> bool| advice.within(pages).iter().all(test);
        assert!(all(10..20, |hints| hints.read_mostly) && !all(9..20, |hints| hints.read_mostly));
        assert!(
            all(15..30, |hints| hints.preferred == 1) && !all(15..31, |hints| hints.preferred == 1)
        );
        assert!(all(20..30, |hints| !hints.read_mostly));
    }
}
