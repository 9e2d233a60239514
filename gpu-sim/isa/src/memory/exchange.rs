//! `ds_` instructions that exchange values between lanes, and use only the wiring of LDS.

use super::request::address_register;
use super::slot;
use crate::arch::Family;
use crate::cu::Cu;
use crate::exit::Step;
use crate::instruction::{Instruction, Operation};
use crate::lanes::{self, Lanes};
use crate::operand::Kind;

/// The operation called `ds_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    const WORD: Kind = Kind::B32;
    Some(match name {
        "swizzle_b32" => Operation::new(WORD, &[WORD], swizzle),
        "permute_b32" => Operation::new(WORD, &[WORD, WORD], scatter),
        "bpermute_b32" => Operation::new(WORD, &[WORD, WORD], gather),
        "bpermute_fi_b32" => Operation::new(WORD, &[WORD, WORD], |cu, instruction| {
            let values = &cu.wave.vgprs[instruction.sources[slot::DATA].operand.register()];
            let result = Lanes(std::array::from_fn(|lane| {
                values[addressed_lane(cu, instruction, lane)]
            }));
            deliver(cu, instruction, &result)
        }),
        _ => return None,
    })
}

/// The lane that `lane` addresses. On gfx10 and gfx11, the two halves of a wave are separate.
fn addressed_lane(cu: &Cu, instruction: &Instruction, lane: usize) -> usize {
    let index = address_register(cu, instruction, 0)[lane]
        .wrapping_add(instruction.immediate as u32) as usize
        / 4;
    match cu.wave.family {
        Family::Gfx10 | Family::Gfx11 => index % 32 + (lane & 32),
        _ => index % cu.wave.lane_count(),
    }
}

/// Each active lane takes the value of lane `from(lane)`, or 0 if that is inactive.
fn exchange(cu: &Cu, values: usize, from: impl Fn(usize) -> usize) -> Lanes {
    let (exec, values) = (cu.wave.exec(), &cu.wave.vgprs[values]);
    let mut result = Lanes::ZERO;
    result.update(exec, |lane, _| {
        Some(from(lane) % 64)
            .filter(|from| exec >> from & 1 != 0)
            .map_or(0, |from| values[from])
    });
    result
}

fn deliver(cu: &mut Cu, instruction: &Instruction, result: &Lanes) -> Step {
    let exec = cu.wave.exec();
    cu.wave.vgprs[instruction.result.register()].merge(result, exec);
    Ok(())
}

fn gather(cu: &mut Cu, instruction: &Instruction) -> Step {
    let values = instruction.sources[slot::DATA].operand.register();
    let result = exchange(cu, values, |lane| addressed_lane(cu, instruction, lane));
    deliver(cu, instruction, &result)
}

fn scatter(cu: &mut Cu, instruction: &Instruction) -> Step {
    let mut result = Lanes::ZERO;
    for lane in lanes::active(cu.wave.exec()) {
        result[addressed_lane(cu, instruction, lane)] =
            cu.lane(instruction.sources[slot::DATA].operand, 0, lane);
    }
    deliver(cu, instruction, &result)
}

fn swizzle(cu: &mut Cu, instruction: &Instruction) -> Step {
    let pattern = instruction.immediate as usize;
    let [low, middle, high] = [0, 5, 10].map(|shift| pattern >> shift & 31);
    let within_32 = |lane: usize| match pattern {
        // A bit reversal, for Fourier transforms.
        0xe000.. => {
            (usize::from((lane as u8).reverse_bits()) >> 3 >> low.count_ones()) | lane & low
        }
        // A rotation in either direction, which leaves the bits of `low` alone.
        0xc000.. => {
            lane & low
                | (if high & 1 == 0 {
                    lane + middle
                } else {
                    lane + 32 - middle
                }) & !low
        }
        // Any pattern within four lanes.
        0x8000.. => lane & !3 | pattern >> (lane % 4 * 2) & 3,
        _ => (lane & low | middle) ^ high,
    };
    let values = instruction.sources[slot::ADDRESS].operand.register();
    let result = exchange(cu, values, |lane| within_32(lane % 32) % 32 + (lane & 32));
    deliver(cu, instruction, &result)
}
