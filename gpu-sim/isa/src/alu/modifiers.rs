//! What is done to a lanewise operation's sources before it, and to its result after it.

use crate::control::registers::MODE_DX10_CLAMP;
use crate::float::Float;
use crate::instruction::Instruction;
use crate::lanes::{self, Lanes, vectorized};
use crate::operand::{Dpp, Field, Kind, Modifiers, Placement, Rest, Source};
use crate::value::Half;
use crate::wave::Wave;

/// Applies DPP, the modifiers and the denormal mode to a source.
#[inline(never)]
pub fn adjust(
    value: &mut [Lanes; 2],
    wave: &Wave,
    source: &Source,
    dpp: Option<&Dpp>,
    flush: bool,
    mask: u64,
) {
    vectorized(
        #[inline(always)]
        || {
            if let Some(dpp) = dpp {
                let exec = wave.exec();
                for word in &mut value[..source.kind.words(true)] {
                    let original = *word;
                    word.update(mask, |lane, _| {
                        dpp_source(dpp, exec, lane).map_or(0, |from| original[from % 64])
                    });
                }
            }
            if let Some(modifiers) = source.modifiers {
                modify(value, source.kind, modifiers, mask);
            }
            if flush {
                flush_denormals(value, source.kind, mask);
            }
        },
    );
}

#[inline(always)]
fn modify([low, high]: &mut [Lanes; 2], kind: Kind, modifiers: Modifiers, mask: u64) {
    if modifiers.second_word {
        *low = *high;
    }
    if let Some(halves) = modifiers.halves {
        let half = |word: u32, (upper, neg): (bool, bool)| {
            word >> (16 * u32::from(upper)) & 0xffff ^ u32::from(neg) << 15
        };
        low.update(mask, |_, word| {
            half(word, halves[0]) | half(word, halves[1]) << 16
        });
    }
    if modifiers.field.bits != 32 {
        low.update(mask, |_, word| {
            modifiers.field.extract(word, modifiers.sign_extend)
        });
    }
    if modifiers.widen {
        low.update(mask, |_, word| (Half(word as u16).widen() as f32).to_bits());
    }
    let (signed_word, sign) = match kind {
        Kind::B64 | Kind::I64 | Kind::F64 => (high, 1 << 31),
        Kind::B16 | Kind::F16 | Kind::PackedF16 => (low, 1 << 15),
        _ => (low, 1 << 31),
    };
    let (cleared, flipped) = (
        sign * u32::from(modifiers.abs),
        sign * u32::from(modifiers.neg),
    );
    signed_word.update(mask, |_, word| word & !cleared ^ flipped);
}

#[inline(always)]
fn flush_denormals([low, high]: &mut [Lanes; 2], kind: Kind, mask: u64) {
    match kind {
        Kind::F16 | Kind::PackedF16 => {
            low.update(mask, |_, word| Half(word as u16).flushed().0.into())
        }
        Kind::F32 | Kind::PackedF32 => {
            low.update(mask, |_, word| f32::from_bits(word).flushed().to_bits())
        }
        Kind::F64 => {
            let denormal = |high: u32| high & 0x7ff0_0000 == 0;
            low.update(
                mask,
                |lane, word| if denormal(high[lane]) { 0 } else { word },
            );
            high.update(
                mask,
                |_, word| if denormal(word) { word & 1 << 31 } else { word },
            );
        }
        _ => {}
    }
}

/// Applies `omod`, the clamp to [0, 1] and the denormal mode to float results.
#[inline(never)]
pub fn finish(
    value: &mut [Lanes; 2],
    kind: Kind,
    instruction: &Instruction,
    mode: u32,
    flush: bool,
    mask: u64,
) {
    fn scale_and_clamp<F: Float>(
        [low, high]: &mut [Lanes; 2],
        instruction: &Instruction,
        mode: u32,
        mask: u64,
    ) {
        for lane in lanes::active(mask) {
            let float = F::with_bits(u64::from(low[lane]) | u64::from(high[lane]) << 32);
            let scaled = float.scaled(instruction.output_scale.into()).widen();
            let finished = match scaled {
                _ if !instruction.clamp => scaled,
                _ if scaled <= 0.0 || scaled.is_nan() && mode & MODE_DX10_CLAMP != 0 => 0.0,
                _ => scaled.clamp(0.0, 1.0),
            };
            let bits = F::narrow(finished).bits();
            (low[lane], high[lane]) = (bits as u32, (bits >> 32) as u32);
        }
    }
    if instruction.clamp || instruction.output_scale != 0 {
        match kind {
            Kind::F16 => scale_and_clamp::<Half>(value, instruction, mode, mask),
            Kind::F32 => scale_and_clamp::<f32>(value, instruction, mode, mask),
            Kind::F64 => scale_and_clamp::<f64>(value, instruction, mode, mask),
            _ => {}
        }
    }
    if flush {
        vectorized(
            #[inline(always)]
            || flush_denormals(value, kind, mask),
        );
    }
}

#[inline(always)]
pub fn place(value: &mut Lanes, old: &Lanes, Placement { field, rest }: Placement, mask: u64) {
    let kept = if rest == Rest::Keep {
        !(u32::MAX >> (32 - field.bits) << field.shift)
    } else {
        0
    };
    let low_bits = Field { shift: 0, ..field };
    value.update(mask, |lane, word| {
        low_bits.extract(word, rest == Rest::SignExtend) << field.shift | old[lane] & kept
    });
}

#[inline(always)]
fn dpp_source(dpp: &Dpp, exec: u64, lane: usize) -> Option<usize> {
    dpp.from[lane]
        .map(usize::from)
        .filter(|from| dpp.reads_inactive || exec >> from & 1 != 0)
}

pub fn dpp_writers(dpp: &Dpp, exec: u64) -> u64 {
    lanes::select(exec & dpp.enabled, |lane| {
        dpp.zero_if_missing || dpp_source(dpp, exec, lane).is_some()
    })
}
