//! The types of matrix elements, and how they lie in a lane's registers.

use crate::cu::Cu;
use crate::float::byte::ByteFloat;
use crate::float::{Float, brain};
use crate::operand::{Field, Operand};
use crate::value::Half;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Element {
    Integer {
        bits: u8,
        signed: bool,
    },
    Byte(ByteFloat),
    Bf16,
    F16,
    /// Single precision with only 10 bits of its fraction.
    Xf32,
    F32,
    F64,
}

impl Element {
    /// By its part of an instruction's name. `fnuz` says which kind of 8-bit float is meant.
    pub fn named(name: &str, fnuz: bool) -> Option<Self> {
        Some(match name {
            "i8" | "i32" | "iu4" | "iu8" => Self::Integer {
                bits: name.trim_start_matches(['i', 'u']).parse().ok()?,
                signed: true,
            },
            "bf16" => Self::Bf16,
            "f16" => Self::F16,
            "xf32" => Self::Xf32,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ => Self::Byte(ByteFloat::named(&format!(
                "{name}{}",
                if fnuz { "fnuz" } else { "" }
            ))?),
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Integer { bits, .. } => bits.into(),
            Self::Byte(_) => 8,
            Self::Bf16 | Self::F16 => 16,
            Self::Xf32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    /// Element `slot` of those that `lane` holds of an operand. A constant fills every slot.
    #[inline(always)]
    pub fn read(self, cu: &Cu, operand: Operand, slot: usize, lane: usize) -> f64 {
        let first = slot * self.bits();
        let word = cu.lane(operand, first / 32, lane) >> (first % 32);
        match (self, operand) {
            (Self::Integer { bits, signed }, _) => {
                (Field { shift: 0, bits }.extract(word, signed) as i32).into()
            }
            // The decoder expands a constant for a run of registers as a single-precision float.
            (_, Operand::Constant(bits @ 0x3000_0000..=0xffff_ffff)) => {
                f32::from_bits(bits as u32).into()
            }
            (Self::F64, Operand::Constant(bits)) => f64::from_bits(bits),
            (Self::F64, _) => f64::from_bits(
                u64::from(word) | u64::from(cu.lane(operand, first / 32 + 1, lane)) << 32,
            ),
            (Self::Byte(format), _) => format.widen(word as u8),
            (Self::Bf16, _) => brain::widen(word as u16),
            (Self::F16, _) => Half(word as u16).widen(),
            (Self::Xf32, _) => f32::from_bits(word & !0x1fff).into(),
            (Self::F32, _) => f32::from_bits(word).into(),
        }
    }

    /// Puts a result in that slot of the registers from `register` on. Integers wrap.
    #[inline(always)]
    pub fn write(self, cu: &mut Cu, register: usize, slot: usize, lane: usize, value: f64) {
        let first = slot * self.bits();
        let registers = &mut cu.wave.vgprs[register + first / 32..];
        let with_half = |half: u16| {
            registers[0][lane] & !(0xffff << (first % 32)) | u32::from(half) << (first % 32)
        };
        registers[0][lane] = match self {
            Self::Integer { .. } => value as i64 as u32,
            Self::Bf16 => with_half(brain::narrow(value)),
            Self::F16 => with_half(Half::narrow(value).0),
            Self::F64 => {
                registers[1][lane] = (value.to_bits() >> 32) as u32;
                value.to_bits() as u32
            }
            _ => (value as f32).to_bits(),
        };
    }
}

/// What a name such as `f32_16x16x32_fp8_bf8` or `f32_4x4x1_16b_f32` says.
pub struct Signature {
    pub result: Element,
    pub factors: [Element; 2],
    pub size: usize,
    pub depth: usize,
    pub blocks: usize,
}

impl Signature {
    pub fn named(name: &str, fnuz: bool) -> Option<Self> {
        let parts: Vec<_> = name.split('_').collect();
        let [result, shape, .., last] = parts[..] else {
            return None;
        };
        let blocks = parts[2]
            .strip_suffix('b')
            .and_then(|count| count.parse().ok());
        let first = parts.get(if blocks.is_some() { 3 } else { 2 })?;
        Some(Self {
            result: Element::named(result, fnuz)?,
            factors: [Element::named(first, fnuz)?, Element::named(last, fnuz)?],
            size: shape.split('x').next()?.parse().ok()?,
            depth: shape.rsplit('x').next()?.parse().ok()?,
            blocks: blocks.unwrap_or(1),
        })
    }
}
