//! A count of what waves have run.

use std::ops::AddAssign;

use crate::instruction::Instruction;
use crate::operand::Counter;

/// What waves have run. An instruction counts once for a wave, however many lanes are active.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Instructions of every kind.
    pub instructions: u64,
    /// The bytes of those instructions.
    pub code_bytes: u64,
    /// The vector loads, stores and atomics among them, LDS instructions aside.
    pub accesses: u64,
}

impl Effort {
    pub(crate) fn of(instructions: &[Instruction], code_bytes: u64) -> Self {
        let accesses = instructions
            .iter()
            .filter(|each| matches!(each.operation.counter, Counter::Vector | Counter::Flat));
        Self {
            instructions: instructions.len() as u64,
            code_bytes,
            accesses: accesses.count() as u64,
        }
    }
}

impl AddAssign for Effort {
    #[inline]
    fn add_assign(&mut self, more: Self) {
        self.instructions += more.instructions;
        self.code_bytes += more.code_bytes;
        self.accesses += more.accesses;
    }
}
