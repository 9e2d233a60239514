//! Checks accesses to global memory against the program's allocations, and follows what is written.

use std::ops::Range;

use super::{LaneAccess, register_after};
use crate::cu::Cu;
use crate::lanes::{self, vectorized};
use crate::operand::Operand;
use crate::region::byte_runs;
use crate::shadow::Doubt;
use crate::{AccessKind, Checks, Mistake, RegionState, Touch};

/// Up to this many bytes, testing all that lie between a wave's lanes is quicker than testing each.
const DENSE_BYTES: u64 = 4096;
/// The largest alignment of a structure whose padding is recognised.
const MAX_ALIGNMENT: u64 = 64;

/// What is wrong with the bytes of one lane. The first byte is the lowest bit.
#[derive(Clone, Copy, Default)]
struct Flaws {
    outside: u64,
    unwritten: u64,
}

/// Checks the lanes of `mask`, which is not empty.
#[inline(never)]
pub fn access(cu: &mut Cu, access: &LaneAccess, addresses: &[u64; 64], mask: u64) {
    let may_copy_flaws = access.kind == AccessKind::Write && !cu.doubts().is_empty();
    let is_sound = vectorized(
        #[inline(always)]
        || !may_copy_flaws && accept(cu, access, addresses, mask),
    );
    if !is_sound {
        examine(cu, access, addresses, mask);
    }
}

/// Checks a scalar instruction, as an access of the first active lane.
#[inline(never)]
pub fn scalar_access(cu: &mut Cu, access: &LaneAccess, address: u64) {
    let bytes = address..address.saturating_add(access.bytes as u64);
    // Scalar instructions run even when no lane is active, and nothing uses their results then.
    if let Some(lane) = lanes::active(cu.wave.exec()).next()
        && !accept_run(cu, access.kind, bytes)
    {
        examine(cu, access, &[address; 64], 1 << lane);
    }
}

/// Notes a write that needs no check, because a descriptor has bounded it.
pub fn note_written(cu: &mut Cu, mut addresses: Range<u64>) {
    while !addresses.is_empty() {
        let region = cu.region(addresses.start);
        let end = region.addresses.end.min(addresses.end);
        if let RegionState::Fresh(written) = &region.state {
            written.set(addresses.start..end);
        }
        addresses.start = end;
    }
}

/// The usual case: returns whether all lanes are sound, and notes what they write if so.
#[inline(always)]
fn accept(cu: &mut Cu, access: &LaneAccess, addresses: &[u64; 64], mask: u64) -> bool {
    let bytes = access.bytes as u64;
    let (mut low, mut high) = (u64::MAX, 0);
    lanes::for_each(mask, |lane| {
        (low, high) = (low.min(addresses[lane]), high.max(addresses[lane]));
    });
    let Some(end) = high.checked_add(bytes) else {
        return false;
    };
    let region = cu.region(low);
    if end <= region.addresses.end {
        match &region.state {
            RegionState::Forbidden => return false,
            RegionState::Usable => return true,
            RegionState::Fresh(written) => {
                if end - low <= DENSE_BYTES && written.has_all(low..end) {
                    return true;
                }
            }
        }
    }
    let first = addresses[mask.trailing_zeros() as usize % 64];
    let mut run = first..first;
    for address in lanes::active(mask).map(|lane| addresses[lane]) {
        if (run.start..=run.end).contains(&address) {
            run.end = run.end.max(address + bytes);
        } else if !accept_run(cu, access.kind, run) {
            return false;
        } else {
            run = address..address + bytes;
        }
    }
    accept_run(cu, access.kind, run)
}

#[inline(always)]
fn accept_run(cu: &mut Cu, kind: AccessKind, run: Range<u64>) -> bool {
    let region = cu.region(run.start);
    run.end <= region.addresses.end
        && match &region.state {
            RegionState::Forbidden => false,
            RegionState::Usable => true,
            RegionState::Fresh(written) if kind == AccessKind::Write => {
                written.set(run);
                true
            }
            RegionState::Fresh(written) => written.has_all(run),
        }
}

/// Looks at each lane's bytes, reports what is certainly wrong, and leaves doubts for the rest.
fn examine(cu: &mut Cu, access: &LaneAccess, addresses: &[u64; 64], mask: u64) {
    let all_bytes = low_bits(access.bytes as u64);
    let mut flaws = [Flaws::default(); 64];
    for lane in lanes::active(mask) {
        flaws[lane] = flaws_of(cu, addresses[lane], access.bytes as u64);
    }

    // Compilers widen scalar loads, both to a whole word and to 2, 4, 8 or 16 words.
    let is_scalar = matches!(access.register, Operand::Scalar(_));
    let needed_bytes = if is_scalar && access.kind == AccessKind::Read {
        1
    } else {
        all_bytes
    };
    let outside = lanes::select(mask, |lane| flaws[lane].outside & needed_bytes != 0);
    report(cu, access, addresses, outside, Mistake::Outside);

    let name = access.instruction.name;
    let reads = match access.kind {
        AccessKind::Write => false,
        // An exchange is how compilers store a value that other workgroups poll.
        AccessKind::Atomic => !name.contains("_swap"),
        _ => true,
    };
    let unwritten = lanes::select(mask & !outside, |lane| {
        reads && flaws[lane].unwritten | flaws[lane].outside == all_bytes
    });
    let unwritten = unwritten & !likely_padding(cu, access, addresses, mask, unwritten);
    report(cu, access, addresses, unwritten, Mistake::Unwritten);

    if access.kind == AccessKind::Read {
        let is_reported = cu.dispatch.checks == Checks::All;
        let reported = if is_reported { outside | unwritten } else { 0 };
        leave_doubts(cu, access, addresses, &flaws, mask & !reported);
        return;
    }
    for lane in lanes::active(mask) {
        let written = flaws[lane].unwritten & !copied_flaws(cu, access, lane);
        for run in byte_runs(addresses[lane], written) {
            note_written(cu, run);
        }
    }
}

/// Those of the `unwritten` lanes that may be loading nothing but padding, as one part of a
/// structure.
///
/// Padding is shorter than its structure's alignment, and compilers copy by that alignment. So only
/// a bytewise `memcpy`, or an alignment above the 16 bytes of the widest load, gives such a load.
fn likely_padding(
    cu: &mut Cu,
    access: &LaneAccess,
    addresses: &[u64; 64],
    mask: u64,
    unwritten: u64,
) -> u64 {
    if unwritten == 0 || access.kind != AccessKind::Read || (2..16).contains(&access.bytes) {
        return 0;
    }
    // Where neighbouring lanes load neighbouring values, each value is a whole element.
    let is_after_neighbour =
        |lane: usize| addresses[lane] == addresses[lane - 1].wrapping_add(access.bytes as u64);
    if lanes::active(mask & mask << 1).any(is_after_neighbour) {
        return 0;
    }
    let follows_a_field = |&lane: &usize| {
        let before = addresses[lane] % MAX_ALIGNMENT;
        let flaws = flaws_of(cu, addresses[lane] - before, before);
        flaws.unwritten | flaws.outside != low_bits(before)
    };
    let padding = lanes::active(unwritten).filter(follows_a_field);
    padding.fold(0, |lanes, lane| lanes | 1 << lane)
}

fn flaws_of(cu: &mut Cu, address: u64, bytes: u64) -> Flaws {
    let mut flaws = Flaws::default();
    let Some(end) = address.checked_add(bytes) else {
        flaws.outside = low_bits(bytes);
        return flaws;
    };
    let mut start = address;
    while start < end {
        let region = cu.region(start);
        let (part, shift) = (start..region.addresses.end.min(end), start - address);
        start = part.end;
        match &region.state {
            RegionState::Forbidden => flaws.outside |= low_bits(part.end - part.start) << shift,
            RegionState::Usable => {}
            RegionState::Fresh(written) => flaws.unwritten |= written.missing(part) << shift,
        }
    }
    flaws
}

/// Reports the first of `lanes`, with their number.
fn report(
    cu: &mut Cu,
    access: &LaneAccess,
    addresses: &[u64; 64],
    lanes: u64,
    mistake: fn(Touch) -> Mistake,
) {
    if lanes != 0 && cu.dispatch.checks == Checks::All {
        let lane = lanes.trailing_zeros() as usize;
        let touch = Touch {
            by: cu.position(lane, cu.wave.call_chain(access.instruction.address)),
            kind: access.kind,
            address: addresses[lane],
            bytes: access.bytes as u32,
        };
        cu.memory.bus.mistake(mistake(touch), lanes.count_ones());
    }
}

/// Marks each register that gets a flawed byte in the lanes of `mask`.
fn leave_doubts(
    cu: &mut Cu,
    access: &LaneAccess,
    addresses: &[u64; 64],
    flaws: &[Flaws; 64],
    mask: u64,
) {
    // Some loads go through registers of the simulator's own, which no instruction reads.
    if access.register != access.instruction.result {
        return;
    }
    let load = cu.wave.call_chain(access.instruction.address);
    for word in 0..access.bytes.div_ceil(4) {
        let of_word = |bytes: u64| (bytes >> (4 * word) & 15) as u8;
        let mut unwritten = [0; 64];
        for lane in lanes::active(mask) {
            unwritten[lane] = of_word(flaws[lane].unwritten) << access.first_byte;
        }
        let whole = of_word(low_bits(access.bytes as u64));
        let outside = lanes::select(mask, |lane| of_word(flaws[lane].outside) == whole);
        if outside == 0 && unwritten == [0; 64] {
            continue;
        }
        cu.doubts().push(Doubt {
            register: register_after(access.register, word),
            unwritten,
            bad_lanes: outside
                | lanes::select(mask, |lane| of_word(flaws[lane].unwritten) == whole),
            is_outside: outside != 0,
            addresses: addresses.map(|address| address.wrapping_add(4 * word as u64)),
            bytes: whole.count_ones(),
            load,
        });
    }
}

/// The bytes of a lane's store that come straight from unwritten memory, and so write nothing.
fn copied_flaws(cu: &mut Cu, access: &LaneAccess, lane: usize) -> u64 {
    let (Operand::Vector(first), AccessKind::Write) = (access.register, access.kind) else {
        return 0;
    };
    let mut flaws = 0;
    for doubt in cu.doubts() {
        if let Operand::Vector(number) = doubt.register
            && let Some(word @ 0..4) = number.checked_sub(first)
        {
            flaws |= u64::from(doubt.unwritten[lane]) << (4 * word);
        }
    }
    flaws >> access.first_byte
}

fn low_bits(count: u64) -> u64 {
    !u64::MAX.unbounded_shl(count as u32)
}
