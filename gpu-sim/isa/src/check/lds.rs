//! Checks accesses to LDS against its size, and against the accesses of other waves.

use super::LaneAccess;
use crate::cu::Cu;
use crate::lanes::{self, Lanes, vectorized};
use crate::shadow::{LdsAccess, LdsUse, Races};
use crate::{AccessKind, Bus, Checks, Dispatch, Mistake, Position, Touch};

/// Checks the lanes of `mask`.
#[inline(never)]
pub fn access(cu: &mut Cu, access: &LaneAccess, offsets: &Lanes, mask: u64) {
    if cu.dispatch.checks == Checks::All {
        vectorized(
            #[inline(always)]
            || {
                let inside = check_bounds(cu, access, offsets, mask);
                let has_other_waves = cu.others.iter().any(|waves| !waves.is_empty());
                if inside != 0 && has_other_waves {
                    note(cu, access, offsets, inside);
                }
            },
        );
    }
}

/// Reports the races of a workgroup whose waves have all reached a barrier or ended.
#[inline(never)]
pub fn at_barrier(races: &mut Races, bus: &mut dyn Bus, dispatch: &Dispatch, group: [u32; 3]) {
    vectorized(
        #[inline(always)]
        || races.settle(|race| report_race(bus, dispatch, group, race)),
    );
}

/// The LDS that the dispatch asked for. The allocation is rounded up from that.
fn size(cu: &Cu) -> usize {
    size_of_val(cu.lds).min(cu.dispatch.lds_bytes as usize)
}

/// Returns the lanes that are in bounds.
#[inline(always)]
fn check_bounds(cu: &mut Cu, access: &LaneAccess, offsets: &Lanes, mask: u64) -> u64 {
    let limit = (size(cu) + 1).saturating_sub(access.bytes) as u32;
    let outside = lanes::select(mask, |lane| offsets[lane] >= limit);
    if let Some(lane) = lanes::active(outside).next() {
        let touch = Touch {
            by: cu.position(lane, cu.wave.call_chain(access.instruction.address)),
            kind: access.kind,
            address: offsets[lane].into(),
            bytes: access.bytes as u32,
        };
        let mistake = Mistake::OutsideLds(touch);
        cu.memory.bus.mistake(mistake, outside.count_ones());
    }
    mask & !outside
}

#[inline(always)]
fn note(cu: &mut Cu, access: &LaneAccess, offsets: &Lanes, mask: u64) {
    let purpose = match access.kind {
        AccessKind::Write => LdsUse::Store,
        AccessKind::Atomic if access.instruction.name.contains("cmp") => LdsUse::CompareAndSwap,
        AccessKind::Atomic => LdsUse::Update,
        _ => LdsUse::Load,
    };
    let chain = cu.wave.call_chain(access.instruction.address);
    let logged = LdsAccess::new(
        (cu.wave_index(), chain),
        (purpose, access.bytes),
        offsets,
        mask,
    );
    let lds_bytes = size(cu);
    let changes = |lane: usize, byte: usize| {
        let index = access.first_byte + byte - offsets[lane] as usize;
        let word = cu.wave.vgprs[access.register.register() + index / 4][lane];
        word.to_le_bytes()[index % 4] != cu.lds[byte / 8].to_le_bytes()[byte % 8]
    };
    cu.shadow.races.note(logged, lds_bytes, changes, |race| {
        report_race(cu.memory.bus, cu.dispatch, cu.group, race)
    });
}

#[cold]
fn report_race(
    bus: &mut dyn Bus,
    dispatch: &Dispatch,
    group: [u32; 3],
    race: [(&LdsAccess, usize); 2],
) {
    let [access, write] = race.map(|(access, lane)| Touch {
        by: Position::new(dispatch, group, (access.wave, lane), access.chain),
        kind: access.purpose.kind(),
        address: access.bytes_of(lane).start as u64,
        bytes: access.bytes as u32,
    });
    bus.mistake(Mistake::Race(access, write), 1);
}
