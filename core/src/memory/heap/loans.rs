//! Counting the memory that other processes have open. Nothing here touches a buffer.
//!
//! Each open is a *loan*. A piece that is freed while it has loans is *withheld*: its bytes serve
//! no other allocation until the last loan ends. The loans of an importer that has died are
//! *expiring*: they end [`TEARDOWN_TIME`] later.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::time::Duration;

/// How long the GPU may go on running the work of a process that has ended. KFD destroys its queues
/// in `kfd_process_wq_release`, a work item that runs after the process's descriptors are closed.
pub const TEARDOWN_TIME: Duration = Duration::from_millis(500);

/// Where a loan is counted. The address alone would not do, because a later buffer could get the
/// same.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub buffer_serial: u64,
    pub address: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counts {
    open: usize,
    expiring: usize,
}

/// What happens to a loan.
#[derive(Clone, Copy)]
pub enum Change {
    /// Its importer has closed it.
    Close,
    /// Its importer has died.
    StartExpiry,
    /// The dead importer's GPU work has ended too.
    Expire,
}

impl Counts {
    fn apply(&mut self, change: Change) {
        match change {
            Change::Close => self.open -= 1,
            Change::StartExpiry => {
                self.open -= 1;
                self.expiring += 1;
            }
            Change::Expire => self.expiring -= 1,
        }
    }

    fn is_zero(self) -> bool {
        self == Self::default()
    }
}

struct Withheld<P> {
    piece: P,
    size: u64,
    /// The sum of the loans inside it. A pool's piece can have them at many addresses.
    loans: Counts,
}

impl<P> Withheld<P> {
    fn expiring_bytes(&self) -> u64 {
        if self.loans.open == 0 && self.loans.expiring != 0 {
            self.size
        } else {
            0
        }
    }
}

/// One heap's loans. `P` is whatever the heap needs to free a piece later.
pub struct Loans<P> {
    counts: BTreeMap<Place, Counts>,
    /// By their first bytes.
    withheld: BTreeMap<Place, Withheld<P>>,
    expiring_bytes: u64,
}

impl<P> Default for Loans<P> {
    fn default() -> Self {
        Self {
            counts: BTreeMap::new(),
            withheld: BTreeMap::new(),
            expiring_bytes: 0,
        }
    }
}

impl<P> Loans<P> {
    /// The withheld bytes that will be free within [`TEARDOWN_TIME`].
    pub fn expiring_bytes(&self) -> u64 {
        self.expiring_bytes
    }

    pub fn open(&mut self, place: Place) {
        self.counts.entry(place).or_default().open += 1;
    }

    /// Whether any loan is counted in `size` bytes from `start`.
    pub fn has_any_in(&self, start: Place, size: u64) -> bool {
        !self.sum_in(start, size).is_zero()
    }

    fn sum_in(&self, start: Place, size: u64) -> Counts {
        let mut sum = Counts::default();
        for (_, counts) in self.counts.range(
            start..Place {
                address: start.address + size,
                ..start
            },
        ) {
            sum.open += counts.open;
            sum.expiring += counts.expiring;
        }
        sum
    }

    /// Keeps a freed piece that has loans, until [`change`](Self::change) gives it back.
    pub fn withhold(&mut self, start: Place, size: u64, piece: P) {
        let withheld = Withheld {
            piece,
            size,
            loans: self.sum_in(start, size),
        };
        self.expiring_bytes += withheld.expiring_bytes();
        self.withheld.insert(start, withheld);
    }

    /// Changes a loan, unless its buffer is forgotten. Returns the withheld piece that this sets
    /// free, if any.
    pub fn change(&mut self, place: Place, change: Change) -> Option<P> {
        let Entry::Occupied(mut counts) = self.counts.entry(place) else {
            return None;
        };
        counts.get_mut().apply(change);
        if counts.get().is_zero() {
            counts.remove();
        }
        let (&start, withheld) = self
            .withheld
            .range_mut(
                Place {
                    address: 0,
                    ..place
                }..=place,
            )
            .next_back()?;
        if place.address >= start.address + withheld.size {
            return None;
        }
        self.expiring_bytes -= withheld.expiring_bytes();
        withheld.loans.apply(change);
        self.expiring_bytes += withheld.expiring_bytes();
        if !withheld.loans.is_zero() {
            return None;
        }
        self.withheld.remove(&start).map(|withheld| withheld.piece)
    }

    /// Forgets everything about a buffer that the heap drops.
    pub fn forget(&mut self, buffer_serial: u64) {
        let places = Place {
            buffer_serial,
            address: 0,
        }..=Place {
            buffer_serial,
            address: u64::MAX,
        };
        self.counts
            .extract_if(places.clone(), |_, _| true)
            .for_each(drop);
        for (_, withheld) in self.withheld.extract_if(places, |_, _| true) {
            self.expiring_bytes -= withheld.expiring_bytes();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(address: u64) -> Place {
        Place {
            buffer_serial: 1,
            address,
        }
    }

    #[test]
    fn a_withheld_piece_comes_back_with_the_last_loan_inside_it() {
        let mut loans = Loans::default();
        for address in [100, 100, 150, 200] {
            loans.open(at(address));
        }
        loans.withhold(at(100), 100, "piece");
        assert_eq!(
            loans.change(at(200), Change::Close),
            None,
            "that loan is of the next piece"
        );
        assert_eq!(loans.change(at(100), Change::Close), None);
        assert_eq!(loans.change(at(150), Change::Close), None);
        assert_eq!(loans.change(at(100), Change::Close), Some("piece"));
        assert!(!loans.has_any_in(at(0), 1000));
    }

    #[test]
    fn bytes_count_as_expiring_only_once_no_living_importer_has_them() {
        let mut loans = Loans::default();
        loans.open(at(0));
        loans.open(at(0));
        loans.withhold(at(0), 64, "piece");
        assert_eq!(loans.change(at(0), Change::StartExpiry), None);
        assert_eq!(loans.expiring_bytes(), 0);
        assert_eq!(loans.change(at(0), Change::Close), None);
        assert_eq!(loans.expiring_bytes(), 64);
        assert_eq!(loans.change(at(0), Change::Expire), Some("piece"));
        assert_eq!(loans.expiring_bytes(), 0);
    }

    #[test]
    fn a_loan_of_a_dropped_buffer_does_not_touch_a_later_one_at_the_same_address() {
        let mut loans = Loans::default();
        loans.open(at(0));
        loans.forget(1);
        let later = Place {
            buffer_serial: 2,
            address: 0,
        };
        loans.open(later);
        loans.withhold(later, 64, "later piece");
        assert_eq!(loans.change(at(0), Change::Close), None);
        assert_eq!(loans.change(later, Change::Close), Some("later piece"));
    }
}
