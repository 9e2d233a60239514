//! Vector operations that move data between lanes or between registers.

use super::integer::byte_differences;
use crate::cu::Cu;
use crate::exit::{Cause, Exit, Step};
use crate::instruction::{Extra, Instruction, Operation, unimplemented};
use crate::lanes::{self, Lanes};
use crate::operand::{Form, Kind, Operand};

const WORD: Kind = Kind::B32;

pub fn operation(name: &str) -> Option<Operation> {
    Some(match name {
        "nop" | "clrexcp" | "pipeflush" => Operation::nothing(),
        "readfirstlane_b32" => read_lane(&[WORD], |cu, _| cu.wave.exec().trailing_zeros()),
        "readlane_b32" => read_lane(&[WORD, WORD], |cu, instruction| {
            cu.word(instruction.sources[1].operand)
        }),
        "writelane_b32" => plain(WORD, &[WORD, WORD], |cu, instruction| {
            let lane = cu.word(instruction.sources[1].operand) as usize % cu.wave.lane_count();
            cu.wave.vgprs[instruction.result.register()][lane] =
                cu.word(instruction.sources[0].operand);
        }),
        "permlane16_b32" => permute_rows(0, &[WORD; 3]),
        "permlanex16_b32" => permute_rows(16, &[WORD; 3]),
        "permlane16_var_b32" => permute_rows(0, &[WORD; 2]),
        "permlanex16_var_b32" => permute_rows(16, &[WORD; 2]),
        "permlane64_b32" => plain(WORD, &[WORD], |cu, instruction| {
            let swapped = Lanes(std::array::from_fn(|lane| {
                cu.lane(instruction.sources[0].operand, 0, lane ^ 32)
            }));
            let mask = if cu.wave.wave32 { 0 } else { cu.wave.exec() };
            cu.wave.vgprs[instruction.result.register()].merge(&swapped, mask);
        }),
        "swap_b16" => Operation::new(Kind::B16, &[Kind::B16], swap_halves),
        "movreld_b32" => relative_move(|m0| (0, m0), false),
        "movrels_b32" => relative_move(|m0| (m0, 0), false),
        "movrelsd_b32" => relative_move(|m0| (m0, m0), false),
        "movrelsd_2_b32" => relative_move(split_offsets, false),
        "swap_b32" => relative_move(|_| (0, 0), true),
        "swaprel_b32" => relative_move(split_offsets, true),
        "mqsad_u32_u8" => plain(
            Kind::Words(4),
            &[Kind::B64, WORD, Kind::Words(4)],
            masked_quad_differences,
        ),
        _ => return None,
    })
}

/// An operation that takes no modifiers.
fn plain(
    result: Kind,
    sources: &[Kind],
    effect: impl Fn(&mut Cu, &Instruction) + Send + Sync + 'static,
) -> Operation {
    Operation::new(result, sources, move |cu, instruction| {
        if !matches!(instruction.extra, Extra::None) || instruction.placement.is_some() {
            return Err(unimplemented(instruction, " with DPP or SDWA"));
        }
        effect(cu, instruction);
        Ok(())
    })
}

fn read_lane(sources: &[Kind], lane: fn(&Cu, &Instruction) -> u32) -> Operation {
    plain(WORD, sources, move |cu, instruction| {
        let lane = lane(cu, instruction) as usize % cu.wave.lane_count();
        cu.wave.sgprs[instruction.result.register()] =
            cu.lane(instruction.sources[0].operand, 0, lane);
    })
    .form(Form::ScalarResult)
}

/// Each lane reads any lane of its own row of 16 or, with `row_flip`, of the neighbouring row.
/// The choices are in two scalar sources or in one vector source.
fn permute_rows(row_flip: usize, sources: &[Kind]) -> Operation {
    plain(WORD, sources, move |cu, instruction| {
        let [value, low, high, _] = instruction.sources.map(|source| source.operand);
        let selectors = u64::from(cu.word(low)) | u64::from(cu.word(high)) << 32;
        let (reads_inactive, zero_if_missing) = (
            instruction.immediate & 1 != 0,
            instruction.immediate & 2 != 0,
        );
        let exec = cu.wave.exec();
        let mut result = cu.wave.vgprs[instruction.result.register()];
        for lane in lanes::active(exec) {
            let selector = match high {
                Operand::None => cu.lane(low, 0, lane).into(),
                _ => selectors >> (lane % 16 * 4),
            };
            let from = (lane & 48 ^ row_flip) + (selector & 15) as usize;
            if reads_inactive || exec >> from & 1 != 0 {
                result[lane] = cu.lane(value, 0, from);
            } else if zero_if_missing {
                result[lane] = 0;
            }
        }
        cu.wave.vgprs[instruction.result.register()] = result;
    })
    .form(Form::RawOpSel)
}

fn swap_halves(cu: &mut Cu, instruction: &Instruction) -> Step {
    let source = instruction.sources[0];
    let Operand::Vector(other) = source.operand else {
        return Err(Exit::Trap(Cause::IllegalInstruction));
    };
    let (result, other) = (instruction.result.register(), usize::from(other));
    let result_shift = instruction
        .placement
        .map_or(0, |placement| placement.field.shift);
    let other_shift = source
        .modifiers
        .map_or(0, |modifiers| modifiers.field.shift);
    for lane in lanes::active(cu.wave.exec()) {
        let vgprs = &mut cu.wave.vgprs;
        let difference =
            (vgprs[result][lane] >> result_shift ^ vgprs[other][lane] >> other_shift) & 0xffff;
        vgprs[result][lane] ^= difference << result_shift;
        vgprs[other][lane] ^= difference << other_shift;
    }
    Ok(())
}

pub fn split_offsets(m0: usize) -> (usize, usize) {
    (m0 & 0x3ff, m0 >> 16 & 0x3ff)
}

/// Moves or swaps registers whose numbers are raised by the offsets in `m0`. Past the wave's
/// registers, a source is `v0` and a result is dropped.
fn relative_move(offsets: fn(usize) -> (usize, usize), swaps: bool) -> Operation {
    plain(WORD, &[WORD], move |cu, instruction| {
        let (source_offset, result_offset) = offsets(cu.wave.m0() as usize);
        let (exec, count) = (cu.wave.exec(), cu.wave.vgpr_count);
        let operand = instruction.sources[0].operand;
        let (source, result) = (
            operand.register() + source_offset,
            instruction.result.register() + result_offset,
        );
        let in_register = matches!(operand, Operand::Vector(_));
        let value = match in_register {
            true => cu.wave.vgprs[if source < count { source } else { 0 }],
            false => Lanes([cu.word(operand); 64]),
        };
        if result < count {
            let old = cu.wave.vgprs[result];
            cu.wave.vgprs[result].merge(&value, exec);
            if swaps && in_register && source < count {
                cu.wave.vgprs[source].merge(&old, exec);
            }
        }
    })
}

fn masked_quad_differences(cu: &mut Cu, instruction: &Instruction) {
    let [window, reference, sums, _] = instruction.sources.map(|source| source.operand);
    for lane in lanes::active(cu.wave.exec()) {
        let window = match window {
            Operand::Vector(_) => {
                u64::from(cu.lane(window, 0, lane)) | u64::from(cu.lane(window, 1, lane)) << 32
            }
            _ => cu.pair(window),
        };
        let results: [u32; 4] = std::array::from_fn(|step| {
            let difference = byte_differences(
                (window >> (8 * step)) as u32,
                cu.lane(reference, 0, lane),
                true,
            );
            difference.wrapping_add(cu.lane(sums, step, lane))
        });
        for (register, result) in cu.wave.vgprs[instruction.result.register()..]
            .iter_mut()
            .zip(results)
        {
            register[lane] = result;
        }
    }
}
