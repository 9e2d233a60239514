//! The checks of a dispatch whose [`Checks`](crate::Checks) are on.
//!
//! Memory instructions call `global` or `lds` before they move any data, and the interpreter calls
//! `doubts` before every instruction. None of them changes what the kernel does.

pub mod doubts;
pub mod global;
pub mod lds;

use crate::AccessKind;
use crate::instruction::Instruction;
use crate::operand::Operand;

/// What a memory instruction does in each lane.
#[derive(Clone, Copy)]
pub struct LaneAccess<'a> {
    pub instruction: &'a Instruction,
    pub kind: AccessKind,
    pub bytes: usize,
    /// The first register that it loads or stores.
    pub register: Operand,
    /// The byte of that register at which the value starts.
    pub first_byte: usize,
}

/// The register that is `words` after `first`.
fn register_after(first: Operand, words: usize) -> Operand {
    match first {
        Operand::Scalar(number) => Operand::Scalar(number.wrapping_add(words as u8)),
        Operand::Vector(number) => Operand::Vector(number + words as u16),
        other => other,
    }
}
