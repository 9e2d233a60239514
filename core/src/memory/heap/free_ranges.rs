//! The unused parts of a heap's shared buffers. A request gets the smallest that holds it, and a
//! freed range merges with its neighbours.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::slabs::SLAB_SIZE;

#[derive(Clone, Copy, Debug)]
pub enum Alignment {
    Page,
    /// For `SLAB_SIZE` bytes only.
    Slab,
}

#[derive(Default)]
pub struct FreeRanges {
    /// The end of each range, by its start.
    ends: BTreeMap<u64, u64>,
    /// The length and the start of each range.
    by_length: BTreeSet<(u64, u64)>,
    /// The same for the ranges that have room for an aligned slab.
    fit_for_slabs: BTreeSet<(u64, u64)>,
    bytes: u64,
}

impl FreeRanges {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn take(&mut self, size: u64, alignment: Alignment) -> Option<u64> {
        let (start, address) = match alignment {
            Alignment::Page => {
                let &(_, start) = self.by_length.range((size, 0)..).next()?;
                (start, start)
            }
            Alignment::Slab => {
                let &(_, start) = self.fit_for_slabs.first()?;
                (start, start.next_multiple_of(SLAB_SIZE))
            }
        };
        let end = self.remove(start)?;
        self.insert(start..address);
        self.insert(address + size..end);
        Some(address)
    }

    /// Frees a range of the buffer at `bounds`. If that leaves all of the buffer free, it forgets
    /// the buffer and returns true.
    pub fn give(&mut self, mut range: Range<u64>, bounds: Range<u64>) -> bool {
        if let Some((&start, &end)) = self.ends.range(bounds.start..range.start).next_back()
            && end == range.start
        {
            self.remove(start);
            range.start = start;
        }
        if range.end < bounds.end
            && let Some(end) = self.remove(range.end)
        {
            range.end = end;
        }
        if range == bounds {
            return true;
        }
        self.insert(range);
        false
    }

    fn insert(&mut self, Range { start, end }: Range<u64>) {
        if start == end {
            return;
        }
        self.ends.insert(start, end);
        self.by_length.insert((end - start, start));
        if start.next_multiple_of(SLAB_SIZE) + SLAB_SIZE <= end {
            self.fit_for_slabs.insert((end - start, start));
        }
        self.bytes += end - start;
    }

    /// Returns the end of the range that began at `start`, if one did.
    fn remove(&mut self, start: u64) -> Option<u64> {
        let end = self.ends.remove(&start)?;
        self.by_length.remove(&(end - start, start));
        self.fit_for_slabs.remove(&(end - start, start));
        self.bytes -= end - start;
        Some(end)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The model has one entry for each of these.
    const UNIT: u64 = SLAB_SIZE / 8;
    const BUFFER_UNITS: usize = 32;
    /// They touch, so that a merge across their border would show.
    const BUFFERS: usize = 3;

    #[derive(Clone, Debug)]
    enum Step {
        Take(usize),
        TakeSlab,
        Give(Index),
    }

    fn step() -> impl Strategy<Value = Step> {
        prop_oneof![
            (1..12usize).prop_map(Step::Take),
            Just(Step::TakeSlab),
            any::<Index>().prop_map(Step::Give)
        ]
    }

    fn bytes(units: &Range<usize>) -> Range<u64> {
        units.start as u64 * UNIT..units.end as u64 * UNIT
    }

    fn buffer_of(unit: usize) -> Range<usize> {
        let start = unit / BUFFER_UNITS * BUFFER_UNITS;
        start..start + BUFFER_UNITS
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ranges_are_handed_out_once_and_whenever_there_is_room(steps in vec(step(), 0..200)) {
            let mut ranges = FreeRanges::default();
            let mut is_free = [false; BUFFERS * BUFFER_UNITS];
            let mut taken = Vec::new();
            for buffer in (0..BUFFERS).map(|index| buffer_of(index * BUFFER_UNITS)) {
                let rest = buffer.start + 1..buffer.end;
                prop_assert!(!ranges.give(bytes(&rest), bytes(&buffer)));
                is_free[rest].fill(true);
                taken.push(buffer.start..buffer.start + 1);
            }
            for step in steps {
                let (units, stride, alignment) = match step {
                    Step::Take(units) => (units, 1, Alignment::Page),
                    Step::TakeSlab => (8, 8, Alignment::Slab),
                    Step::Give(_) if taken.is_empty() => continue,
                    Step::Give(index) => {
                        let range = taken.swap_remove(index.index(taken.len()));
                        let buffer = buffer_of(range.start);
                        is_free[range.clone()].fill(true);
                        let is_all_free = !is_free[buffer.clone()].contains(&false);
                        prop_assert_eq!(ranges.give(bytes(&range), bytes(&buffer)), is_all_free);
                        if is_all_free {
                            is_free[buffer].fill(false);
                        }
                        continue;
                    }
                };
                let fits = |start: usize| {
                    start.is_multiple_of(stride)
                        && start + units <= buffer_of(start).end
                        && !is_free[start..start + units].contains(&false)
                };
                match ranges.take(units as u64 * UNIT, alignment) {
                    Some(address) => {
                        let start = (address / UNIT) as usize;
                        prop_assert!(fits(start));
                        is_free[start..start + units].fill(false);
                        taken.push(start..start + units);
                    }
                    None => prop_assert!(!(0..is_free.len()).any(fits)),
                }
                prop_assert_eq!(ranges.bytes(), is_free.iter().filter(|&&free| free).count() as u64 * UNIT);
            }
        }
    }
}
