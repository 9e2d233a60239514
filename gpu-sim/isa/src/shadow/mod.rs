//! What a checked workgroup remembers beside its registers and its LDS. `check` keeps it up to date.

mod races;

pub use races::{LdsAccess, LdsUse, Races};

use crate::operand::Operand;
use crate::{Bus, CallChain, Region};

const CACHED_REGIONS: usize = 16;

/// The state of the checks, for one workgroup after another.
#[derive(Default)]
pub struct Shadow {
    pub regions: Regions,
    pub races: Races,
    /// By wave.
    pub doubts: Vec<Vec<Doubt>>,
}

/// A register that was loaded from bytes of which some are unwritten or out of bounds.
///
/// A compiler may have widened the load, or be copying a structure's padding. So the load is a
/// mistake only if the register is used.
pub struct Doubt {
    pub register: Operand,
    /// In each lane, a bit for each of the register's bytes that was not written.
    pub unwritten: [u8; 64],
    /// The lanes in which none of it is any good.
    pub bad_lanes: u64,
    /// Whether it came from outside the allocation.
    pub is_outside: bool,
    /// Where each lane's word came from.
    pub addresses: [u64; 64],
    /// How many bytes came from there.
    pub bytes: u32,
    pub load: CallChain,
}

/// The regions that the bus has described in this turn.
#[derive(Default)]
pub struct Regions(Vec<Region>);

impl Regions {
    /// The region that holds `address`.
    #[inline]
    pub fn at(&mut self, bus: &mut dyn Bus, address: u64) -> &Region {
        let holds = |region: &Region| region.addresses.contains(&address);
        match self.0.iter().position(holds) {
            Some(index) => &self.0[index],
            None => self.ask(bus, address),
        }
    }

    #[cold]
    fn ask(&mut self, bus: &mut dyn Bus, address: u64) -> &Region {
        self.0.truncate(CACHED_REGIONS - 1);
        self.0.insert(0, bus.region(address));
        &self.0[0]
    }

    /// Allocations come and go between turns.
    pub fn forget(&mut self) {
        self.0.clear();
    }
}
