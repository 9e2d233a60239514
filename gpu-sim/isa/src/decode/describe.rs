//! What the decoder makes of some bytes, for comparison with a disassembler.

use std::ops::Range;

use crate::operand::{FIRST_ACCUMULATOR, Operand};
use crate::{Arch, Stop};

/// A decoded instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    /// LLVM's name for it, without a suffix for the encoding.
    pub name: &'static str,
    /// Whether the simulator can run it. If not, the fields below say nothing.
    pub implemented: bool,
    /// Its length in bytes.
    pub length: usize,
    /// The registers that it names, in a wave of 64 lanes, or 32 for a dual issue: `s`, `v` or
    /// `a`, and their numbers.
    pub registers: Vec<(char, Range<usize>)>,
    /// Its offset or 16-bit immediate.
    pub immediate: i32,
}

/// Decodes the instruction at the start of `code`. `None` if it is illegal or cut short.
pub fn describe(arch: Arch, code: &[u32]) -> Option<Description> {
    let cut_short = |pc| Stop::Violation {
        pc,
        message: "the code ends".into(),
    };
    let mut fetch = |address: u64| {
        code.get(address as usize / 4)
            .copied()
            .ok_or_else(|| cut_short(address))
    };
    let (instruction, length) = super::instruction(arch, 0, &mut fetch).ok()?;
    let registers = instruction.operands().filter_map(|(operand, kind)| {
        let (file, first) = match operand {
            Operand::Scalar(first) => ('s', usize::from(first)),
            Operand::Vector(first @ FIRST_ACCUMULATOR..) => {
                ('a', usize::from(first - FIRST_ACCUMULATOR))
            }
            Operand::Vector(first) => ('v', usize::from(first)),
            _ => return None,
        };
        Some((
            file,
            first..first + kind.words(instruction.parts().len() == 2),
        ))
    });
    (instruction.name != super::ILLEGAL).then(|| Description {
        name: instruction.name,
        implemented: !std::ptr::eq(instruction.operation, &*super::STOPS),
        length: length as usize,
        registers: registers.collect(),
        immediate: instruction.immediate,
    })
}
