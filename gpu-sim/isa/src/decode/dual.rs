//! VOPD: two vector instructions that issue as one.

use std::sync::LazyLock;

use super::operand::FIRST_VGPR;
use super::{Decoded, Decoder};
use crate::cu::Cu;
use crate::exit::{Cause, Exit, Step};
use crate::instruction::{Extra, Instruction, Operation};
use crate::operand::Kind;

static BOTH: LazyLock<Operation> = LazyLock::new(|| Operation::new(Kind::None, &[], run));

impl Decoder<'_> {
    pub(super) fn vopd(&mut self) -> Decoded {
        // The two results are in registers of opposite parity, so the second lacks its lowest bit.
        let results = [
            self.field(56, 8),
            self.field(49, 7) << 1 | !self.field(56, 1) & 1,
        ];
        let opcodes = [self.field(22, 4), self.field(17, 5)];
        let mut part = |opcode: u32, sources: u32, result: u32| {
            let (first, second) = (
                self.field(sources, 9),
                FIRST_VGPR + self.field(sources + 9, 8),
            );
            self.plain_operands(self.start("vopd", opcode)?, [first, second], result)
                .map(Instruction::finished)
        };
        let both = [
            part(opcodes[0], 0, results[0])?,
            part(opcodes[1], 32, results[1])?,
        ];
        let instruction = Instruction::new(&BOTH, both[0].name, self.address);
        Ok(Instruction {
            extra: Extra::Dual(Box::new(both)),
            ..instruction
        })
    }
}

/// Each reads its sources before the other writes its result.
fn run(cu: &mut Cu, instruction: &Instruction) -> Step {
    let ([first, second], true) = (instruction.parts(), cu.wave.wave32) else {
        return Err(Exit::Trap(Cause::IllegalInstruction));
    };
    if second
        .sources
        .iter()
        .all(|source| source.operand != first.result)
    {
        (first.effect)(cu, first)?;
        return (second.effect)(cu, second);
    }
    let register = first.result.register();
    let old = cu.wave.vgprs[register];
    (first.effect)(cu, first)?;
    let new = std::mem::replace(&mut cu.wave.vgprs[register], old);
    (second.effect)(cu, second)?;
    cu.wave.vgprs[register] = new;
    Ok(())
}
