//! VOP3P: packed pairs, dot products, mixed precision and matrices.

use super::operand::INLINE_FLOATS;
use super::{Decoded, Decoder};
use crate::instruction::{Extra, Instruction};
use crate::operand::{
    FIRST_ACCUMULATOR, Field, Form, Kind, Modifiers, Operand, Placement, Rest, Source,
};

impl Decoder<'_> {
    pub(super) fn vop3p(&mut self) -> Decoded {
        let mut instruction = self.start("vop3p", self.field(16, 7))?;
        let operation = instruction.operation;
        instruction.result = self.vgpr(0, operation.result, false).operand;
        // AMD's own tests expect sums above 1 from this one with the bit set, and the device
        // library's stand-in for it ignores the request too.
        instruction.clamp = self.bit(15) && instruction.name != "v_dot2_f32_f16";
        let mut upper = [Source::default(); 4];
        let codes = self.long_codes(&mut instruction)?;
        for (index, code) in (0..3).zip(codes) {
            let (op_sel, op_sel_hi) =
                (self.bit(11 + index), self.bit([59, 60, 14][index as usize]));
            let (neg, neg_hi) = (self.bit(61 + index), self.bit(8 + index));
            let kind = operation.sources[index as usize];
            let mixed = matches!(operation.form, Form::Mixed { .. });
            let constant_kind = if mixed && op_sel_hi { Kind::F16 } else { kind };
            let mut source = Source {
                kind,
                ..self.source(code, constant_kind)?
            };
            source.operand = brain_constant(instruction.name, code, source);
            match operation.form {
                Form::Packed => {
                    upper[index as usize] = packed_half(source, op_sel_hi, neg_hi);
                    source = packed_half(source, op_sel, neg);
                }
                Form::Mixed { .. } => {
                    let field = if op_sel_hi {
                        Field::half(op_sel)
                    } else {
                        Field::WHOLE
                    };
                    source.modify(Modifiers {
                        field,
                        widen: op_sel_hi,
                        abs: neg_hi,
                        neg,
                        ..Modifiers::NONE
                    });
                }
                Form::Plain if kind == Kind::F32 => source.modify(Modifiers {
                    neg,
                    ..Modifiers::NONE
                }),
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
                instruction.placement = Some(Placement {
                    field: Field::half(high),
                    rest: Rest::Keep,
                });
            }
            Form::Signs => {
                instruction.sources[3] =
                    Source::new(Operand::Constant(self.field(61, 2).into()), Kind::B32)
            }
            Form::Matrix { sparse } => self.matrix_fields(&mut instruction, sparse),
            Form::Tile { .. } => {
                let neg = [61, 8].map(|first| self.field(first, 3) as u8);
                instruction.extra = Extra::Tile {
                    op_sel: self.field(11, 3) as u8,
                    neg,
                };
            }
            _ => {}
        }
        // A sparse product adds to its result, since the third source holds its indices.
        if let Form::Matrix { sparse: true } | Form::Tile { sparse: true } = operation.form {
            instruction.sources[3] = Source::new(instruction.result, operation.result);
        }
        select_accumulators(&mut instruction);
        Ok(instruction)
    }

    fn matrix_fields(&self, instruction: &mut Instruction, sparse: bool) {
        let accumulates = self.bit(15) || !self.arch.traits().unified_registers;
        for (source, accumulator) in
            instruction
                .sources
                .iter_mut()
                .zip([self.bit(59), self.bit(60), accumulates && !sparse])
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
}

pub fn packed_half(mut source: Source, high: bool, neg: bool) -> Source {
    let pair = source.kind == Kind::PackedF32;
    let field = if high && !pair {
        Field::half(true)
    } else {
        Field::WHOLE
    };
    source.modify(Modifiers {
        second_word: high && pair,
        field,
        neg,
        ..Modifiers::NONE
    });
    source
}

/// The source's operand. In a dot product of bfloat16s, an inline float is one too.
pub fn brain_constant(name: &str, code: u32, source: Source) -> Operand {
    let narrows = INLINE_FLOATS.contains(&code) && source.kind != Kind::F32;
    match source.operand {
        Operand::Constant(bits)
            if narrows && name.starts_with("v_dot2") && name.ends_with("bf16") =>
        {
            Operand::Constant(bits >> 16)
        }
        operand => operand,
    }
}

pub fn select_accumulators(instruction: &mut Instruction) {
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
