//! The scalar ALU and control encodings.
//!
//! Where an encoding has no second source, the destination's old value serves as one. It is the
//! third source of `s_fmac`.

use super::operand::LITERAL;
use super::{Decoded, Decoder};
use crate::instruction::Instruction;
use crate::operand::{Form, Operand, Source};

impl Decoder<'_> {
    pub(super) fn sop2(&mut self) -> Decoded {
        let instruction = self.start("sop2", self.field(23, 7))?;
        let (first, second) = (self.field(0, 8), self.field(8, 8));
        let (second, third) = match instruction.operation.form {
            Form::Literal(1) => (LITERAL, second),
            Form::Literal(_) => (second, LITERAL),
            _ => (second, self.field(16, 7)),
        };
        let mut instruction = self.scalar_operands(instruction, [first, second])?;
        instruction.sources[2] = self.source(third, instruction.operation.sources[2])?;
        Ok(instruction)
    }

    pub(super) fn sop1(&mut self) -> Decoded {
        let instruction = Instruction {
            immediate: self.field(0, 8) as i32,
            ..self.start("sop1", self.field(8, 8))?
        };
        self.scalar_operands(instruction, [self.field(0, 8), self.field(16, 7)])
    }

    pub(super) fn sopc(&mut self) -> Decoded {
        let instruction = Instruction {
            immediate: self.field(8, 8) as i32,
            ..self.start("sopc", self.field(16, 7))?
        };
        self.scalar_operands(instruction, [self.field(0, 8), self.field(8, 8)])
    }

    pub(super) fn sopk(&mut self) -> Decoded {
        let instruction = Instruction {
            immediate: self.signed_field(0, 16),
            ..self.start("sopk", self.field(23, 5))?
        };
        let second = if instruction.operation.form == Form::Literal(1) {
            LITERAL
        } else {
            self.field(16, 7)
        };
        let mut instruction = self.scalar_operands(instruction, [0, second])?;
        let constant = Operand::Constant(i64::from(instruction.immediate) as u64);
        instruction.sources[0] = Source::new(constant, instruction.operation.sources[0]);
        Ok(instruction)
    }

    pub(super) fn sopp(&mut self) -> Decoded {
        Ok(Instruction {
            immediate: self.signed_field(0, 16),
            ..self.start("sopp", self.field(16, 7))?
        })
    }

    fn scalar_operands(&mut self, mut instruction: Instruction, codes: [u32; 2]) -> Decoded {
        let kinds = instruction.operation.sources;
        instruction.sources[0] = self.source(codes[0], kinds[0])?;
        instruction.sources[1] = self.source(codes[1], kinds[1])?;
        instruction.result = self.scalar_result(self.field(16, 7), instruction.operation.result);
        Ok(instruction)
    }
}
