//! The vector ALU encodings.

use super::dpp::DPP16;
use super::operand::{FIRST_VGPR, LITERAL};
use super::packed::{brain_constant, packed_half, select_accumulators};
use super::{Decoded, Decoder, Failure, table};
use crate::arch::Family;
use crate::instruction::{Extra, Instruction};
use crate::operand::{Field, Form, Kind, Modifiers, Operand, Placement, Rest, Source};
use crate::wave::sgpr;

const VCC: u32 = sgpr::VCC as u32;
/// The code of a first source that announces an SDWA word.
const SDWA: u32 = 249;

/// The powers of two that the `omod` field selects.
const OUTPUT_SCALES: [i8; 4] = [0, 1, 2, -1];

impl Decoder<'_> {
    pub(super) fn vop1(&mut self) -> Decoded {
        self.short(self.start("vop1", self.field(9, 8))?)
    }

    pub(super) fn vop2(&mut self) -> Decoded {
        self.short(self.start("vop2", self.field(25, 6))?)
    }

    pub(super) fn vopc(&mut self) -> Decoded {
        self.short(self.start("vopc", self.field(17, 8))?)
    }

    /// The operands of a one-word encoding, with its SDWA or DPP word if it has one.
    fn short(&mut self, instruction: Instruction) -> Decoded {
        let mut codes = [self.field(0, 9), FIRST_VGPR + self.field(9, 8)];
        if codes[0] == SDWA && self.family < Family::Gfx11 {
            self.extend()?;
            return self.sdwa(instruction);
        }
        let has_modifiers = codes[0] == DPP16;
        let dpp = self.dpp(&mut codes[0])?;
        let mut instruction = self.plain_operands(instruction, codes, self.field(17, 8))?;
        if let Some(dpp) = dpp {
            instruction.extra = Extra::Dpp(dpp);
        }
        for (source, index) in instruction.sources.iter_mut().zip(0..3) {
            let high = self.take_half_bit(&mut source.operand, source.kind);
            let [neg, abs] =
                [52, 53].map(|first| has_modifiers && index < 2 && self.bit(first + 2 * index));
            source.modify(Modifiers {
                field: if high {
                    Field::half(true)
                } else {
                    Field::WHOLE
                },
                neg,
                abs,
                ..Modifiers::NONE
            });
        }
        if self.take_half_bit(&mut instruction.result, instruction.operation.result) {
            instruction.placement = Some(Placement {
                field: Field::half(true),
                rest: Rest::Keep,
            });
        }
        Ok(instruction)
    }

    /// From gfx11 on, the top bit of a 16-bit operand's register number picks the upper half.
    fn take_half_bit(&self, operand: &mut Operand, kind: Kind) -> bool {
        match (operand, kind) {
            (Operand::Vector(number @ 128..), Kind::B16 | Kind::F16)
                if self.family >= Family::Gfx11 =>
            {
                *number -= 128;
                true
            }
            _ => false,
        }
    }

    /// The operands of an encoding that names two sources. A third is a literal, the result or
    /// `vcc`.
    pub(super) fn plain_operands(
        &mut self,
        instruction: Instruction,
        [first, second]: [u32; 2],
        result: u32,
    ) -> Decoded {
        let codes = match instruction.operation.form {
            Form::Literal(1) => [first, LITERAL, second],
            Form::Literal(_) => [first, second, LITERAL],
            _ => [first, second, VCC],
        };
        self.vector_operands(instruction, codes, result, VCC)
    }

    fn sdwa(&mut self, instruction: Instruction) -> Decoded {
        let code = |first, scalar_bit| {
            self.field(first, 8) + if self.bit(scalar_bit) { 0 } else { FIRST_VGPR }
        };
        let codes = [code(32, 55), code(9, 63), VCC];
        let compares = instruction.operation.result == Kind::None;
        let flag = if compares && self.bit(47) {
            self.field(40, 7)
        } else {
            VCC
        };
        let mut instruction = self.vector_operands(instruction, codes, self.field(17, 8), flag)?;
        for (source, first) in instruction.sources.iter_mut().zip([48, 56]) {
            let [sign_extend, neg, abs] = [3, 4, 5].map(|bit| self.bit(first + bit));
            source.modify(Modifiers {
                field: self.sdwa_field(first)?,
                sign_extend,
                neg,
                abs,
                ..Modifiers::NONE
            });
        }
        if !compares {
            let rest = [Rest::Zero, Rest::SignExtend, Rest::Keep].get(self.field(43, 2) as usize);
            instruction.placement = Some(Placement {
                field: self.sdwa_field(40)?,
                rest: *rest.ok_or(Failure::Illegal)?,
            });
            instruction.clamp = self.bit(45);
            instruction.output_scale = OUTPUT_SCALES[self.field(46, 2) as usize];
        }
        Ok(instruction)
    }

    fn sdwa_field(&self, first: u32) -> Decoded<Field> {
        match self.field(first, 3) {
            byte @ 0..=3 => Ok(Field::byte(byte)),
            half @ (4 | 5) => Ok(Field::half(half == 5)),
            6 => Ok(Field::WHOLE),
            _ => Err(Failure::Illegal),
        }
    }

    pub(super) fn vop3(&mut self) -> Decoded {
        let opcode = self.field(16, 10);
        let first_vop1 = if self.family == Family::Gfx9 {
            320
        } else {
            384
        };
        let (section, opcode) = match opcode {
            _ if table::find(self.arch, "vop3", opcode).is_some() => ("vop3", opcode),
            0..256 => ("vopc", opcode),
            256..320 => ("vop2", opcode - 256),
            _ => ("vop1", opcode.wrapping_sub(first_vop1)),
        };
        let mut instruction = self.start(section, opcode)?;
        let operation = instruction.operation;
        if matches!(operation.form, Form::Literal(_) | Form::Packed) {
            return Err(Failure::Illegal);
        }
        // With both a result and a flag, the flag's register takes the place of `abs` and `op_sel`.
        let two_results = operation.has_flag && operation.result != Kind::None;
        let flag = if two_results {
            self.field(8, 7)
        } else {
            self.field(0, 8)
        };
        let (abs, op_sel) = if two_results {
            (0, 0)
        } else {
            (self.field(8, 3), self.field(11, 4))
        };
        let codes = self.long_codes(&mut instruction)?;
        let mut instruction = self.vector_operands(instruction, codes, self.field(0, 8), flag)?;
        instruction.clamp = self.bit(15);
        instruction.output_scale = OUTPUT_SCALES[self.field(59, 2) as usize];
        if operation.form == Form::RawOpSel {
            instruction.immediate = op_sel as i32;
            return Ok(instruction);
        }
        for (source, index) in instruction.sources.iter_mut().zip(0..3) {
            let high = op_sel >> index & 1 != 0 && matches!(source.kind, Kind::B16 | Kind::F16);
            let field = match operation.form {
                Form::ByteSource if index == 0 => Field::byte(op_sel << 1 & 2 | op_sel >> 1 & 1),
                _ if high => Field::half(true),
                _ => Field::WHOLE,
            };
            source.operand = brain_constant(instruction.name, codes[index as usize], *source);
            source.modify(Modifiers {
                field,
                abs: abs >> index & 1 != 0,
                neg: self.bit(61 + index),
                ..Modifiers::NONE
            });
        }
        // The 16-bit instructions that gfx9 added keep the other half; the older ones clear it.
        let keeps = section == "vop3" && !instruction.name.contains("legacy");
        if matches!(operation.result, Kind::B16 | Kind::F16) && (keeps || op_sel & 8 != 0) {
            instruction.placement = Some(Placement {
                field: Field::half(op_sel & 8 != 0),
                rest: Rest::Keep,
            });
        } else if operation.form == Form::ByteResult {
            instruction.placement = Some(Placement {
                field: Field::byte(op_sel >> 2),
                rest: Rest::Keep,
            });
        }
        Ok(instruction)
    }

    /// The sources of a two-word encoding. From gfx11 on, a DPP word may follow it.
    pub(super) fn long_codes(&mut self, instruction: &mut Instruction) -> Decoded<[u32; 3]> {
        let mut codes = [32, 41, 50].map(|first| self.field(first, 9));
        if self.family >= Family::Gfx11
            && let Some(dpp) = self.dpp(&mut codes[0])?
        {
            instruction.extra = Extra::Dpp(dpp);
        }
        Ok(codes)
    }

    fn vector_operands(
        &mut self,
        mut instruction: Instruction,
        codes: [u32; 3],
        result: u32,
        flag: u32,
    ) -> Decoded {
        let operation = instruction.operation;
        let accumulates = matches!(operation.form, Form::Accumulate | Form::Packed);
        let codes = [
            codes[0],
            codes[1],
            if accumulates {
                FIRST_VGPR + result
            } else {
                codes[2]
            },
            VCC,
        ];
        for (index, code) in codes.into_iter().enumerate() {
            instruction.sources[index] = self.source(code, operation.sources[index])?;
        }
        instruction.result = match operation.form {
            Form::ScalarResult => self.scalar_result(result, operation.result),
            _ => Source::new(Operand::Vector(result as u16), operation.result).operand,
        };
        // After gfx9, `v_cmpx` writes nothing but `exec`.
        if operation.has_flag && (operation.form != Form::WritesExec || self.family == Family::Gfx9)
        {
            instruction.flag = self.scalar_result(flag, Kind::Mask);
        }
        if matches!(operation.result, Kind::B16 | Kind::F16)
            && (self.family != Family::Gfx9 || operation.form != Form::Plain)
        {
            instruction.placement = Some(Placement {
                field: Field::half(false),
                rest: Rest::Keep,
            });
        }
        if operation.form == Form::Packed {
            instruction.extra = Extra::UpperSources(Box::new(
                instruction
                    .sources
                    .map(|source| packed_half(source, true, false)),
            ));
        }
        select_accumulators(&mut instruction);
        Ok(instruction)
    }
}
