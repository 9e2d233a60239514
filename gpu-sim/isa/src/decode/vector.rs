//! The vector ALU encodings.

use super::operand::{FIRST_VGPR, LITERAL};
use super::{Decoded, Decoder, Failure, table};
use crate::arch::Family;
use crate::instruction::{
    Extra, FIRST_ACCUMULATOR, Field, Instruction, Modifiers, Operand, Placement, Rest, Source,
};
use crate::operation::{Form, Kind};
use crate::wave::sgpr;

const VCC: u32 = sgpr::VCC as u32;
// Codes of the first source that announce a second word.
const DPP8: u32 = 233;
const DPP8_READING_INACTIVE: u32 = 234;
const SDWA: u32 = 249;
const DPP16: u32 = 250;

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
        let (first, second) = (self.field(0, 9), FIRST_VGPR + self.field(9, 8));
        let dpp8 = matches!(first, DPP8 | DPP8_READING_INACTIVE) && self.family != Family::Gfx9;
        if !dpp8 && first != SDWA && first != DPP16 {
            let codes = match instruction.operation.form {
                Form::Literal(1) => [first, LITERAL, second],
                Form::Literal(_) => [first, second, LITERAL],
                _ => [first, second, VCC],
            };
            return self.vector_operands(instruction, codes, self.field(17, 8), VCC);
        }
        self.read_second_word()?;
        if first == SDWA {
            return self.sdwa(instruction);
        }
        let codes = [FIRST_VGPR + self.field(32, 8), second, VCC];
        let mut instruction = self.vector_operands(instruction, codes, self.field(17, 8), VCC)?;
        let dpp = if dpp8 { self.dpp8(first == DPP8_READING_INACTIVE) } else { self.dpp16()? };
        instruction.extra = Extra::Dpp(Box::new(dpp));
        if !dpp8 {
            for (source, neg) in instruction.sources.iter_mut().zip([52, 54]) {
                source.modify(Modifiers { neg: self.bit(neg), abs: self.bit(neg + 1), ..Modifiers::NONE });
            }
        }
        Ok(instruction)
    }

    fn sdwa(&mut self, instruction: Instruction) -> Decoded {
        let code =
            |first, scalar_bit| self.field(first, 8) + if self.bit(scalar_bit) { 0 } else { FIRST_VGPR };
        let codes = [code(32, 55), code(9, 63), VCC];
        let compares = instruction.operation.result == Kind::None;
        let flag = if compares && self.bit(47) { self.field(40, 7) } else { VCC };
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
            instruction.placement =
                Some(Placement { field: self.sdwa_field(40)?, rest: *rest.ok_or(Failure::Illegal)? });
            instruction.clamp = self.bit(45);
            instruction.output_scale = OUTPUT_SCALES[self.field(46, 2) as usize];
        }
        Ok(instruction)
    }

    fn sdwa_field(&self, first: u32) -> Decoded<Field> {
        match self.field(first, 3) as u8 {
            byte @ 0..=3 => Ok(Field { shift: 8 * byte, bits: 8 }),
            half @ (4 | 5) => Ok(Field::half(half == 5)),
            6 => Ok(Field::WHOLE),
            _ => Err(Failure::Illegal),
        }
    }

    pub(super) fn vop3(&mut self) -> Decoded {
        let opcode = self.field(16, 10);
        let first_vop1 = if self.family == Family::Gfx9 { 320 } else { 384 };
        let (section, opcode) = match opcode {
            _ if table::find(self.arch, "vop3", opcode).is_some() => ("vop3", opcode),
            0..256 => ("vopc", opcode),
            256..320 => ("vop2", opcode - 256),
            _ => ("vop1", opcode.wrapping_sub(first_vop1)),
        };
        let instruction = self.start(section, opcode)?;
        let operation = instruction.operation;
        if matches!(operation.form, Form::Literal(_) | Form::Packed) {
            return Err(Failure::Illegal);
        }
        // With both a result and a flag, the flag's register takes the place of `abs` and `op_sel`.
        let two_results = operation.has_flag && operation.result != Kind::None;
        let flag = if two_results { self.field(8, 7) } else { self.field(0, 8) };
        let (abs, op_sel) = if two_results { (0, 0) } else { (self.field(8, 3), self.field(11, 4)) };
        let mut instruction = self.vector_operands(instruction, self.long_codes(), self.field(0, 8), flag)?;
        instruction.clamp = self.bit(15);
        instruction.output_scale = OUTPUT_SCALES[self.field(59, 2) as usize];
        if operation.form == Form::RawOpSel {
            instruction.immediate = op_sel as i32;
            return Ok(instruction);
        }
        for (source, index) in instruction.sources.iter_mut().zip(0..3) {
            let high = op_sel >> index & 1 != 0 && matches!(source.kind, Kind::B16 | Kind::F16);
            let field = if high { Field::half(true) } else { Field::WHOLE };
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
            instruction.placement = Some(Placement { field: Field::half(op_sel & 8 != 0), rest: Rest::Keep });
        }
        Ok(instruction)
    }

    pub(super) fn vop3p(&mut self) -> Decoded {
        let mut instruction = self.start("vop3p", self.field(16, 7))?;
        let operation = instruction.operation;
        instruction.result = self.vgpr(0, operation.result, false).operand;
        instruction.clamp = self.bit(15);
        let mut upper = [Source::default(); 4];
        for (index, code) in (0..3).zip(self.long_codes()) {
            let (op_sel, op_sel_hi) = (self.bit(11 + index), self.bit([59, 60, 14][index as usize]));
            let (neg, neg_hi) = (self.bit(61 + index), self.bit(8 + index));
            let kind = operation.sources[index as usize];
            let mixed = matches!(operation.form, Form::Mixed { .. });
            let constant_kind = if mixed && op_sel_hi { Kind::F16 } else { kind };
            let mut source = Source { kind, ..self.source(code, constant_kind)? };
            match operation.form {
                Form::Packed => {
                    upper[index as usize] = packed_half(source, op_sel_hi, neg_hi);
                    source = packed_half(source, op_sel, neg);
                }
                Form::Mixed { .. } => {
                    let field = if op_sel_hi { Field::half(op_sel) } else { Field::WHOLE };
                    source.modify(Modifiers { field, widen: op_sel_hi, abs: neg_hi, neg, ..Modifiers::NONE });
                }
                Form::Plain if kind == Kind::F32 => source.modify(Modifiers { neg, ..Modifiers::NONE }),
                Form::Plain if kind != Kind::None && (op_sel || !op_sel_hi || neg || neg_hi) => {
                    source.modify(Modifiers {
                        halves: Some([(op_sel, neg), (op_sel_hi, neg_hi)]),
                        ..Modifiers::NONE
                    });
                }
                _ => {}
            }
            instruction.sources[index as usize] = source;
        }
        match operation.form {
            Form::Packed => instruction.extra = Extra::UpperSources(Box::new(upper)),
            Form::Mixed { high } if operation.result == Kind::F16 => {
                instruction.placement = Some(Placement { field: Field::half(high), rest: Rest::Keep });
            }
            Form::Matrix => self.matrix_fields(&mut instruction),
            _ => {}
        }
        select_accumulators(&mut instruction);
        Ok(instruction)
    }

    fn matrix_fields(&self, instruction: &mut Instruction) {
        let accumulates = self.bit(15) || !self.arch.traits().unified_registers;
        for (source, accumulator) in
            instruction.sources.iter_mut().zip([self.bit(59), self.bit(60), accumulates])
        {
            to_accumulator(&mut source.operand, accumulator);
        }
        to_accumulator(&mut instruction.result, accumulates);
        instruction.extra = Extra::Matrix {
            broadcast_size: self.field(8, 3) as u8,
            broadcast_block: self.field(11, 4) as u8,
            lane_pattern: self.field(61, 3) as u8,
        };
    }

    fn long_codes(&self) -> [u32; 3] {
        [32, 41, 50].map(|first| self.field(first, 9))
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
        let codes = [codes[0], codes[1], if accumulates { FIRST_VGPR + result } else { codes[2] }, VCC];
        for (index, code) in codes.into_iter().enumerate() {
            instruction.sources[index] = self.source(code, operation.sources[index])?;
        }
        instruction.result = match operation.form {
            Form::ScalarResult => self.scalar_result(result, operation.result),
            _ => Source::new(Operand::Vector(result as u16), operation.result).operand,
        };
        // After gfx9, `v_cmpx` writes nothing but `exec`.
        if operation.has_flag && (operation.form != Form::WritesExec || self.family == Family::Gfx9) {
            instruction.flag = self.scalar_result(flag, Kind::Mask);
        }
        if matches!(operation.result, Kind::B16 | Kind::F16)
            && (self.family != Family::Gfx9 || operation.form != Form::Plain)
        {
            instruction.placement = Some(Placement { field: Field::half(false), rest: Rest::Keep });
        }
        if operation.form == Form::Packed {
            instruction.extra = Extra::UpperSources(Box::new(
                instruction.sources.map(|source| packed_half(source, true, false)),
            ));
        }
        select_accumulators(&mut instruction);
        Ok(instruction)
    }
}

fn packed_half(mut source: Source, high: bool, neg: bool) -> Source {
    let pair = source.kind == Kind::PackedF32;
    let field = if high && !pair { Field::half(true) } else { Field::WHOLE };
    source.modify(Modifiers { second_word: high && pair, field, neg, ..Modifiers::NONE });
    source
}

fn select_accumulators(instruction: &mut Instruction) {
    if let Form::Accumulators { source, result } = instruction.operation.form {
        to_accumulator(&mut instruction.sources[0].operand, source);
        to_accumulator(&mut instruction.result, result);
    }
}

fn to_accumulator(operand: &mut Operand, wanted: bool) {
    if let (Operand::Vector(number), true) = (operand, wanted) {
        *number += FIRST_ACCUMULATOR;
    }
}
