//! Finds two waves that use one byte of LDS between the same two barriers, where one writes it.
//!
//! The order in which the waves ran does not matter, so neither does the scheduler. Writes mark
//! their bytes at once. Loads are only logged, and are compared with the marks at the next barrier.
//! Most kernels write and read in separate phases, and their loads then cost no more than the log.

use std::ops::Range;

use crate::lanes::{self, Lanes};
use crate::{AccessKind, CallChain};

/// From this many entries on, a log takes only each wave's first access to each byte.
const LONG_LOG: usize = 2048;

/// What an instruction does with LDS.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LdsUse {
    Load,
    Store,
    /// An atomic other than a compare-and-swap.
    Update,
    /// It races only with stores, because a loop around it starts with a plain load.
    CompareAndSwap,
}

impl LdsUse {
    pub fn kind(self) -> AccessKind {
        match self {
            Self::Load => AccessKind::Read,
            Self::Store => AccessKind::Write,
            Self::Update | Self::CompareAndSwap => AccessKind::Atomic,
        }
    }
}

/// One instruction of one wave.
pub struct LdsAccess {
    pub wave: usize,
    pub chain: CallChain,
    pub purpose: LdsUse,
    pub bytes: usize,
    mask: u64,
    /// Lanes outside `mask` repeat the offset of the first inside, so that loops need no mask.
    offsets: [u16; 64],
}

/// The waves that have used the bytes of an access, one bit each.
#[derive(Clone, Copy)]
struct Waves {
    /// Those that have used any.
    anywhere: u32,
    /// Those that have used all.
    everywhere: u32,
}

/// An access that races, its lane, the write that it races with, and that one's lane.
pub type Race<'a> = [(&'a LdsAccess, usize); 2];

impl LdsAccess {
    /// `mask` is not empty, and its lanes lie in LDS.
    #[inline(always)]
    pub fn new(
        (wave, chain): (usize, CallChain),
        (purpose, bytes): (LdsUse, usize),
        offsets: &Lanes,
        mask: u64,
    ) -> Self {
        let mut filled = Lanes([offsets[mask.trailing_zeros() as usize % 64]; 64]);
        filled.merge(offsets, mask);
        Self {
            wave,
            chain,
            purpose,
            bytes,
            mask,
            offsets: std::array::from_fn(|lane| filled[lane] as u16),
        }
    }

    /// The bytes that a lane uses.
    pub fn bytes_of(&self, lane: usize) -> Range<usize> {
        let start = usize::from(self.offsets[lane]);
        start..start + self.bytes
    }

    /// Its bit in a set of waves. A workgroup has at most 32.
    fn wave_bit(&self) -> u32 {
        1 << self.wave
    }

    #[inline(always)]
    fn hull(&self) -> Range<usize> {
        let low = self.offsets.iter().fold(u16::MAX, |low, &at| low.min(at));
        let high = self.offsets.iter().fold(0, |high: u16, &at| high.max(at));
        usize::from(low)..usize::from(high) + self.bytes
    }

    /// Replaces the set of waves of each of its bytes, and sums the old sets up.
    #[inline(always)]
    fn visit(&self, waves: &mut [u32], change: impl Fn(u32) -> u32 + Copy) -> Waves {
        // With a constant size, each lane is one or two host instructions.
        #[inline(always)]
        fn sized<const BYTES: usize>(
            offsets: &[u16],
            waves: &mut [u32],
            change: impl Fn(u32) -> u32,
        ) -> Waves {
            let (mut anywhere, mut everywhere) = ([0; BYTES], [u32::MAX; BYTES]);
            for &offset in offsets {
                let sets = &mut waves[usize::from(offset)..][..BYTES];
                for byte in 0..BYTES {
                    anywhere[byte] |= sets[byte];
                    everywhere[byte] &= sets[byte];
                    sets[byte] = change(sets[byte]);
                }
            }
            Waves {
                anywhere: anywhere.into_iter().fold(0, |all, set| all | set),
                everywhere: everywhere.into_iter().fold(u32::MAX, |all, set| all & set),
            }
        }
        let offsets = &self.offsets[..64 - self.mask.leading_zeros() as usize];
        match self.bytes {
            1 => sized::<1>(offsets, waves, change),
            2 => sized::<2>(offsets, waves, change),
            4 => sized::<4>(offsets, waves, change),
            8 => sized::<8>(offsets, waves, change),
            12 => sized::<12>(offsets, waves, change),
            _ => sized::<16>(offsets, waves, change),
        }
    }

    /// Adds its wave to the set of each of its bytes.
    #[inline(always)]
    fn mark(&self, waves: &mut [u32]) -> Waves {
        let bit = self.wave_bit();
        self.visit(waves, |set| set | bit)
    }

    /// The first lane and byte that pass a test.
    fn find(&self, test: impl Fn(usize, usize) -> bool) -> Option<(usize, usize)> {
        lanes::active(self.mask)
            .find_map(|lane| Some((lane, self.bytes_of(lane).find(|&byte| test(lane, byte))?)))
    }
}

/// The loads, or the swaps, since the last barrier.
#[derive(Default)]
struct Log {
    accesses: Vec<LdsAccess>,
    /// For each byte of LDS, the waves that have used it. It is empty until the log is long, and
    /// from then on keeps accesses out that add nothing.
    waves: Vec<u32>,
}

impl Log {
    #[inline(always)]
    fn push(&mut self, access: LdsAccess, lds_bytes: usize) {
        if self.accesses.len() >= LONG_LOG {
            self.waves.resize(lds_bytes, 0);
            if access.mark(&mut self.waves).everywhere & access.wave_bit() != 0 {
                return;
            }
        }
        self.accesses.push(access);
    }

    fn clear(&mut self) {
        self.accesses.clear();
        self.waves.clear();
    }
}

/// The writes of one kind since the last barrier.
#[derive(Default)]
struct Writes {
    accesses: Vec<LdsAccess>,
    /// For each byte of LDS, the waves that have written it. It is empty until the first write.
    waves: Vec<u32>,
    /// The bytes from the first that was written to the last.
    hull: Range<usize>,
}

impl Writes {
    /// Marks its bytes, and returns the waves that had marked them.
    #[inline(always)]
    fn mark(&mut self, access: &LdsAccess, lds_bytes: usize) -> Waves {
        self.waves.resize(lds_bytes, 0);
        let hull = access.hull();
        self.hull = if self.hull.is_empty() {
            hull
        } else {
            self.hull.start.min(hull.start)..self.hull.end.max(hull.end)
        };
        access.mark(&mut self.waves)
    }

    /// Logs a write, unless its wave had written all of those bytes `before`.
    #[inline(always)]
    fn log(&mut self, access: LdsAccess, before: Waves) {
        if before.everywhere & access.wave_bit() == 0 {
            self.accesses.push(access);
        }
    }

    /// Whether another wave has written a byte of `access`.
    #[inline(always)]
    fn touch(&mut self, access: &LdsAccess) -> bool {
        let hull = access.hull();
        hull.start < self.hull.end
            && self.hull.start < hull.end
            && access.visit(&mut self.waves, |set| set).anywhere & !access.wave_bit() != 0
    }

    /// The race of the first lane and byte of `access` that another wave has written, and that pass
    /// a test.
    #[cold]
    fn race<'a>(
        &'a self,
        access: &'a LdsAccess,
        test: impl Fn(usize, usize) -> bool,
    ) -> Option<Race<'a>> {
        let is_shared = |byte: usize| self.waves[byte] & !access.wave_bit() != 0;
        let (lane, byte) = access.find(|lane, byte| is_shared(byte) && test(lane, byte))?;
        let mut others = self.accesses.iter().rev();
        let other = others.find_map(|write| {
            let holds = |&lane: &usize| write.bytes_of(lane).contains(&byte);
            let lane = lanes::active(write.mask).find(holds)?;
            (write.wave != access.wave).then_some((write, lane))
        })?;
        Some([(access, lane), other])
    }

    #[inline(always)]
    fn clear(&mut self) {
        // Filling takes about as long for 512 bytes as visiting does for one access.
        if self.hull.len() <= 512 * self.accesses.len() {
            self.waves[self.hull.clone()].fill(0);
        } else {
            for access in &self.accesses {
                access.visit(&mut self.waves, |_| 0);
            }
        }
        self.hull = 0..0;
        self.accesses.clear();
    }
}

/// What the waves of a workgroup have done with its LDS since the last barrier.
#[derive(Default)]
pub struct Races {
    loads: Log,
    swaps: Log,
    stores: Writes,
    updates: Writes,
    /// The instructions that have raced in this workgroup. Each is reported once.
    reported: Vec<CallChain>,
}

impl Races {
    /// Notes an access that is about to be made. `changes` says whether a lane of a store changes a
    /// byte, because waves that all store one value do no harm.
    #[inline(always)]
    pub fn note(
        &mut self,
        access: LdsAccess,
        lds_bytes: usize,
        changes: impl Fn(usize, usize) -> bool,
        report: impl FnOnce(Race),
    ) {
        match access.purpose {
            LdsUse::Load => self.loads.push(access, lds_bytes),
            LdsUse::CompareAndSwap => self.swaps.push(access, lds_bytes),
            LdsUse::Update => {
                let before = self.updates.mark(&access, lds_bytes);
                self.updates.log(access, before);
            }
            LdsUse::Store => {
                let before = self.stores.mark(&access, lds_bytes);
                if before.anywhere & !access.wave_bit() != 0
                    && !self.reported.contains(&access.chain)
                    && let Some(race) = self.stores.race(&access, changes)
                {
                    report(race);
                    self.reported.push(access.chain);
                }
                self.stores.log(access, before);
            }
        }
    }

    /// Reports the races since the last barrier, now that every wave has reached another or ended.
    #[inline(always)]
    pub fn settle(&mut self, mut report: impl FnMut(Race)) {
        let mut found = |reported: &mut Vec<CallChain>, race: Option<Race>| {
            if let Some(race) = race {
                reported.push(race[0].0.chain);
                report(race);
            }
        };
        let (stores, reported) = (&mut self.stores, &mut self.reported);
        if !stores.hull.is_empty() {
            for log in [
                &self.loads.accesses,
                &self.swaps.accesses,
                &self.updates.accesses,
            ] {
                for access in log {
                    if !stores.touch(access) || reported.contains(&access.chain) {
                        continue;
                    }
                    // A wave may read what it has stored itself. Had another stored something else
                    // there, that store would have been reported.
                    let is_own = |byte: usize| {
                        access.purpose == LdsUse::Load
                            && stores.waves[byte] & access.wave_bit() != 0
                    };
                    found(reported, stores.race(access, |_, byte| !is_own(byte)));
                }
            }
        }
        if !self.updates.hull.is_empty() {
            for load in &self.loads.accesses {
                if self.updates.touch(load) && !reported.contains(&load.chain) {
                    found(reported, self.updates.race(load, |_, _| true));
                }
            }
        }
        self.loads.clear();
        self.swaps.clear();
        self.stores.clear();
        self.updates.clear();
    }

    /// Lets the next workgroup report the same instructions again.
    pub fn start_group(&mut self) {
        self.reported.clear();
    }
}
