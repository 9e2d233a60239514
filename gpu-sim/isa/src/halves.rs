//! Which part of a register an instruction uses, as a mask of its bits.

use crate::instruction::Instruction;
use crate::memory::slot;
use crate::operand::{Counter, Field, Form, Kind, Source};

const LOW_HALF: u32 = 0xffff;
const HIGH_HALF: u32 = !LOW_HALF;
const WHOLE: u32 = !0;

/// The bits of its result that a load changes.
pub fn bits_loaded(instruction: &Instruction) -> u32 {
    let name = instruction.name;
    let has_two_components = name.contains("_xy");
    if !instruction.keeps_other_half || !name.contains("_d16") || has_two_components {
        WHOLE
    } else if name.contains("_hi") {
        HIGH_HALF
    } else {
        LOW_HALF
    }
}

/// The bits of its source number `index` that an instruction uses.
pub fn bits_read(instruction: &Instruction, index: usize, source: &Source) -> u32 {
    if instruction.operation.counter != Counter::None {
        return if index == slot::DATA {
            bits_stored(instruction.name)
        } else {
            WHOLE
        };
    }
    match source.modifiers {
        Some(modifiers) if modifiers.halves.is_some() => WHOLE,
        Some(modifiers) if modifiers.field != Field::WHOLE => {
            let Field { shift, bits } = modifiers.field;
            WHOLE >> (32 - bits) << shift
        }
        _ if matches!(source.kind, Kind::B16 | Kind::F16) => LOW_HALF,
        // A packed operation has a source for each of its halves.
        _ if !source.kind.is_pair() && instruction.operation.form == Form::Packed => LOW_HALF,
        _ => WHOLE,
    }
}

/// The bits of its data register that the store with this name uses.
fn bits_stored(name: &str) -> u32 {
    const NARROW_ENDINGS: [&str; 6] = ["_byte", "_short", "_b8", "_b16", "_d16_x", "_d16_format_x"];
    if name.contains("_d16_hi") {
        HIGH_HALF
    } else if NARROW_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
        LOW_HALF
    } else {
        WHOLE
    }
}
