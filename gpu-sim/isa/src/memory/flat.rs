//! `global_`, `scratch_` and `flat_` instructions.

use super::request::{Addresses, Request, address_register, addresses, transfer_operation};
use super::transfer::Transfer;
use super::{scoped_cache_control, scratch, slot};
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Instruction, Operation, unimplemented};
use crate::lanes::{self, Lanes, as_vector_code};
use crate::operand::{Counter, Kind};

/// The operation called `{segment}_{name}`.
pub fn operation(segment: &str, name: &str) -> Option<Operation> {
    // The decoder narrows these to what the instruction has.
    const SOURCES: [Kind; 2] = [Kind::B64, Kind::B64];
    if name.contains("_addtid") {
        let transfer = Transfer::named(&name.replace("_addtid", ""))?;
        return Some(
            transfer_operation(transfer, [Kind::None, Kind::B64], by_lane).counted(Counter::Vector),
        );
    }
    if name == "load_tr_b128" {
        return Some(
            transfer_operation(Transfer::named("load_b128")?, SOURCES, transposed)
                .counted(Counter::Vector),
        );
    }
    let Some(transfer) = Transfer::named(name) else {
        return scoped_cache_control(name);
    };
    Some(match segment {
        "global" => {
            transfer_operation(transfer, SOURCES, as_vector_code!(global)).counted(Counter::Vector)
        }
        "scratch" => {
            transfer_operation(transfer, SOURCES, as_vector_code!(private)).counted(Counter::Vector)
        }
        "flat" => {
            transfer_operation(transfer, SOURCES, as_vector_code!(generic)).counted(Counter::Flat)
        }
        _ => return None,
    })
}

/// The scalar base, if there is one, plus the instruction's offset.
#[inline(always)]
fn base(cu: &Cu, instruction: &Instruction) -> u64 {
    cu.pair(instruction.sources[slot::BASE].operand)
        .wrapping_add_signed(instruction.immediate.into())
}

#[inline(always)]
fn lane_addresses(cu: &Cu, instruction: &Instruction, base: u64) -> Addresses {
    let low = address_register(cu, instruction, 0);
    let wide = instruction.sources[slot::ADDRESS].kind == Kind::B64;
    let high = if wide {
        address_register(cu, instruction, 1)
    } else {
        &Lanes::ZERO
    };
    addresses(cu.wave.exec(), |lane| {
        base.wrapping_add(u64::from(high[lane]) << 32 | u64::from(low[lane]))
    })
}

#[inline(always)]
fn global(cu: &mut Cu, request: &Request) -> Step {
    let addresses = lane_addresses(cu, request.instruction, base(cu, request.instruction));
    request.global(cu, &addresses, cu.wave.exec(), 4)
}

fn by_lane(cu: &mut Cu, request: &Request) -> Step {
    let (base, mask) = (base(cu, request.instruction), cu.wave.exec());
    request.global(
        cu,
        &addresses(mask, |lane| base.wrapping_add(4 * lane as u64)),
        mask,
        4,
    )
}

/// Each eight lanes load the rows of a matrix of 16-bit values and receive its columns. All take
/// part if any does.
fn transposed(cu: &mut Cu, request: &Request) -> Step {
    const ALL: u64 = u32::MAX as u64;
    if !cu.wave.wave32 {
        return Err(unimplemented(request.instruction, " in a wave of 64 lanes"));
    }
    let Some(first) = request.result.filter(|_| cu.wave.exec() != 0) else {
        return Ok(());
    };
    let addresses = lane_addresses(cu, request.instruction, base(cu, request.instruction));
    request.global(cu, &addresses, ALL, 4)?;
    let rows: [Lanes; 4] = std::array::from_fn(|word| cu.wave.vgprs[first + word]);
    let element = |lane: usize, row: usize| {
        rows[lane % 8 / 2][lane / 8 * 8 + row] >> (lane % 2 * 16) & 0xffff
    };
    for (word, register) in cu.wave.vgprs[first..][..4].iter_mut().enumerate() {
        register.update(ALL, |lane, _| {
            element(lane, 2 * word) | element(lane, 2 * word + 1) << 16
        });
    }
    Ok(())
}

#[inline(always)]
fn private(cu: &mut Cu, request: &Request) -> Step {
    let (base, mask) = (base(cu, request.instruction) as u32, cu.wave.exec());
    let mut offsets = *address_register(cu, request.instruction, 0);
    offsets.update(mask, |_, offset| offset.wrapping_add(base));
    scratch::run_flat(cu, request, &offsets, mask)
}

/// Sends each lane to LDS, scratch or global memory by the aperture that its address is in.
#[inline(always)]
fn generic(cu: &mut Cu, request: &Request) -> Step {
    let (instruction, mask) = (request.instruction, cu.wave.exec());
    // The aperture is chosen before the offset is added.
    let high = address_register(cu, instruction, 1);
    let in_aperture = |base: u64| match (base >> 32) as u32 {
        0 => 0,
        window => lanes::select(mask, |lane| high[lane] == window),
    };
    let (shared, private) = (
        in_aperture(cu.dispatch.shared_aperture),
        in_aperture(cu.dispatch.private_aperture),
    );
    let full = lane_addresses(cu, instruction, instruction.immediate as u64);
    if shared | private != 0 {
        let mut offsets = Lanes::ZERO;
        offsets.update(mask, |lane, _| full[lane] as u32);
        if shared != 0 {
            request.lds(cu, &offsets, shared)?;
        }
        if private != 0 {
            scratch::run_flat(cu, request, &offsets, private)?;
        }
    }
    request.global(cu, &full, mask & !shared & !private, 4)
}
