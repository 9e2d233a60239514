//! The 9-bit operand codes that all encodings share.

use super::{Decoded, Decoder, Failure};
use crate::arch::Family;
use crate::float::Float;
use crate::operand::{FIRST_ACCUMULATOR, Kind, Operand, Source};
use crate::value::Half;
use crate::wave::sgpr;

pub const INLINE_FLOATS: std::ops::RangeInclusive<u32> = 240..=248;
pub const LITERAL: u32 = 255;
pub const FIRST_VGPR: u32 = 256;

/// The inline floats from code 240 on. The last is the hardware's 1/(2π), one unit below nearest.
const FLOATS: [f64; 9] = [
    0.5,
    -0.5,
    1.0,
    -1.0,
    2.0,
    -2.0,
    4.0,
    -4.0,
    f64::from_bits(0x3fc4_5f30_6dc9_c882),
];

impl Decoder<'_> {
    pub(super) fn source(&mut self, code: u32, kind: Kind) -> Decoded<Source> {
        let operand = match code {
            _ if kind == Kind::None => Operand::None,
            _ if kind == Kind::LaneId => Operand::LaneId,
            _ if code == self.null() && self.family != Family::Gfx9 => Operand::Constant(0),
            0..=127 => scalar_register(code),
            128..=192 => Operand::Constant(u64::from(code) - 128),
            193..=208 => Operand::Constant((192 - i64::from(code)) as u64),
            235..=238 => Operand::Aperture {
                private: code >= 237,
                limit: matches!(code, 236 | 238),
            },
            240..=248 => Operand::Constant(inline_float(FLOATS[code as usize - 240], kind)),
            251 => Operand::VccIsZero,
            252 => Operand::ExecIsZero,
            253 => Operand::Scc,
            LITERAL => Operand::Constant(expand_literal(self.literal()?, kind)),
            FIRST_VGPR.. if kind != Kind::Mask => Operand::Vector((code - FIRST_VGPR) as u16),
            _ => return Err(Failure::Illegal),
        };
        Ok(Source::new(operand, kind))
    }

    /// The word after the instruction, which several operands may share.
    fn literal(&mut self) -> Decoded<u32> {
        let literal = self.literal.map_or_else(|| self.next_word(), Ok)?;
        Ok(*self.literal.insert(literal))
    }

    pub(super) fn scalar_result(&self, code: u32, kind: Kind) -> Operand {
        match code & 127 {
            _ if kind == Kind::None => Operand::None,
            number if number == self.null() => Operand::Scalar(sgpr::DISCARD as u8),
            number => scalar_register(number),
        }
    }

    /// The code of `null`, which gfx11 swapped with that of `m0`.
    pub(super) fn null(&self) -> u32 {
        if self.family >= Family::Gfx11 {
            124
        } else {
            125
        }
    }

    /// The vector register in the 8 bits from `first`.
    pub(super) fn vgpr(&self, first: u32, kind: Kind, accumulator: bool) -> Source {
        let bank = if accumulator { FIRST_ACCUMULATOR } else { 0 };
        Source::new(Operand::Vector(bank + self.field(first, 8) as u16), kind)
    }
}

fn scalar_register(code: u32) -> Operand {
    Operand::Scalar(if matches!(code, 124 | 125) {
        sgpr::M0 as u8
    } else {
        code as u8
    })
}

fn inline_float(value: f64, kind: Kind) -> u64 {
    match kind {
        Kind::F16 | Kind::PackedF16 => Half::narrow(value).0.into(),
        Kind::B64 | Kind::I64 | Kind::F64 | Kind::Mask => value.to_bits(),
        _ => (value as f32).to_bits().into(),
    }
}

fn expand_literal(literal: u32, kind: Kind) -> u64 {
    match kind {
        Kind::F64 => u64::from(literal) << 32,
        Kind::I64 => i64::from(literal as i32) as u64,
        _ => literal.into(),
    }
}
