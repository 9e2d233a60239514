//! Reports a doubtful load when a register that it filled is computed with.

use super::register_after;
use crate::cu::Cu;
use crate::instruction::Instruction;
use crate::operand::{Counter, Operand};
use crate::shadow::Doubt;
use crate::{AccessKind, Checks, Mistake, Touch};

/// Parts of the names of instructions that only pass a value on, as a copy of padding does.
const MOVES: [&str; 9] = [
    "mov", "cndmask", "cselect", "lane", "perm", "swizzle", "swap", "accvgpr", "ds_write",
];

/// Looks at an instruction that is about to run, in a wave that has doubts.
#[inline(never)]
pub fn before(cu: &mut Cu, instruction: &Instruction) {
    let mut doubts = std::mem::take(cu.doubts());
    let wave32 = cu.wave.wave32;
    for part in instruction.parts() {
        doubts.retain(|doubt| {
            let names = |first: Operand, words: usize| {
                (0..words).any(|word| register_after(first, word) == doubt.register)
            };
            let is_overwritten = names(part.result, part.operation.result.words(wave32))
                || names(part.flag, if wave32 { 1 } else { 2 });
            let mut sources = part.sources.iter();
            let Some(source) = sources.find(|from| names(from.operand, from.kind.words(wave32)))
            else {
                return !is_overwritten;
            };
            if is_store(part) && !doubt.is_outside {
                return true;
            }
            // An instruction that takes a pair of registers may care for the first alone.
            let is_computed_with = doubt.is_outside || !is_move(part);
            if source.operand == doubt.register && is_computed_with {
                report(cu, doubt);
            }
            false
        });
    }
    *cu.doubts() = doubts;
}

fn is_store(instruction: &Instruction) -> bool {
    instruction.operation.counter != Counter::None && instruction.name.contains("_store")
}

fn is_move(instruction: &Instruction) -> bool {
    MOVES.iter().any(|part| instruction.name.contains(part))
}

fn report(cu: &mut Cu, doubt: &Doubt) {
    let lanes = match doubt.register {
        Operand::Vector(_) => doubt.bad_lanes & cu.wave.exec(),
        _ => doubt.bad_lanes,
    };
    if lanes == 0 || cu.dispatch.checks != Checks::All {
        return;
    }
    let lane = lanes.trailing_zeros() as usize;
    let touch = Touch {
        by: cu.position(lane, doubt.load),
        kind: AccessKind::Read,
        address: doubt.addresses[lane],
        bytes: doubt.bytes,
    };
    let mistake = if doubt.is_outside {
        Mistake::Outside(touch)
    } else {
        Mistake::Unwritten(touch)
    };
    cu.memory.bus.mistake(mistake, lanes.count_ones());
}
