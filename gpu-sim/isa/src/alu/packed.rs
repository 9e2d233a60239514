//! Operations on several values per register: packed pairs, dot products and mixed precision.

use super::kernel::{Lanewise, each, wrapping};
use crate::cu::Cu;
use crate::float::byte::ByteFloat;
use crate::float::exact::{self, Rounding};
use crate::float::{Float, brain};
use crate::instruction::{Extra, Instruction, Operation};
use crate::lanes::vectorized;
use crate::operand::{Field, Form, Kind};
use crate::value::{Half, Halves, Integer};

/// `v_pk_{name}` is `v_{name}` done twice.
pub fn operation(name: &str) -> Option<Operation> {
    let name = name.strip_prefix("pk_")?;
    let halves = match name {
        "mov_b32" => [each(|a: u32, _: u32| a), each(|_: u32, b: u32| b)],
        _ => [super::lanewise(name)?, super::lanewise(name)?],
    };
    let paired = |kind| match kind {
        Kind::B16 => Kind::B32,
        Kind::F16 => Kind::PackedF16,
        Kind::B32 | Kind::F32 => Kind::PackedF32,
        other => other,
    };
    let (result, sources) = (paired(halves[0].result), halves[0].sources.map(paired));
    let moves = name == "mov_b32";
    let operation = Operation::new(result, &sources, move |cu, instruction| {
        vectorized(
            #[inline(always)]
            || run_twice(&halves, cu, instruction, moves),
        );
        Ok(())
    });
    Some(operation.form(Form::Packed))
}

/// If it `moves`, `op_sel` chooses the words for both halves.
#[inline(always)]
fn run_twice(halves: &[Lanewise; 2], cu: &mut Cu, instruction: &Instruction, moves: bool) {
    let upper_sources = match &instruction.extra {
        Extra::UpperSources(sources) if !moves => sources,
        _ => &instruction.sources,
    };
    let mask = cu.wave.exec();
    halves[0].compute(cu, instruction, &instruction.sources, mask);
    let mut lower = cu.temporaries.outputs.words[0];
    halves[1].compute(cu, instruction, upper_sources, mask);
    let (upper, result) = (
        &cu.temporaries.outputs.words[0],
        instruction.result.register(),
    );
    if instruction.operation.result == Kind::PackedF32 {
        cu.wave.vgprs[result + 1].merge(upper, mask);
    } else {
        lower.update(mask, |lane, word| word | upper[lane] << 16);
    }
    cu.wave.vgprs[result].merge(&lower, mask);
}

pub fn dot_or_mix(name: &str) -> Option<Lanewise> {
    let narrowing_fma = || each(|a: f32, b: f32, c: f32| Half::narrow(a.mul_add(b, c).into()));
    Some(match name {
        "fma_mix_f32" => each(f32::mul_add).form(Form::Mixed { high: false }),
        "fma_mixlo_f16" => narrowing_fma().form(Form::Mixed { high: false }),
        "fma_mixhi_f16" => narrowing_fma().form(Form::Mixed { high: true }),
        "dot2_f32_f16" => each(|a: Halves, b: Halves, c: f32| {
            let low = a.0.widen() * b.0.widen() + f64::from(c);
            exact::fma::<f32>(a.1.widen(), b.1.widen(), low, 0, Rounding::Nearest)
        }),
        "dot2_f16_f16" => each(|a: Halves, b: Halves, c: Half| {
            Half::narrow(c.widen() + a.0.widen() * b.0.widen() + a.1.widen() * b.1.widen())
        }),
        "dot2_f32_bf16" => each(|a, b, c: f32| brain_dot(a, b, c.into()) as f32),
        "dot2_bf16_bf16" => each(|a, b, c: u16| brain::narrow(brain_dot(a, b, brain::widen(c)))),
        "dot4_i32_iu8" => dot_with_signs(8),
        "dot8_i32_iu4" => dot_with_signs(4),
        "dot2_i32_i16" => dot::<i32, 16>(),
        "dot2_u32_u16" => dot::<u32, 16>(),
        "dot4_i32_i8" => dot::<i32, 8>(),
        "dot4_u32_u8" => dot::<u32, 8>(),
        "dot8_i32_i4" => dot::<i32, 4>(),
        "dot8_u32_u4" => dot::<u32, 4>(),
        "dot2c_f32_f16" | "dot2c_i32_i16" | "dot4c_i32_i8" | "dot8c_i32_i4" => {
            dot_or_mix(&name.replacen('c', "", 1))?.form(Form::Accumulate)
        }
        _ => {
            let (first, second) = name.strip_prefix("dot4_f32_")?.split_once('_')?;
            let (first, second) = (ByteFloat::named(first)?, ByteFloat::named(second)?);
            each(move |a: u32, b: u32, c: f32| {
                let pairs = a.to_le_bytes().into_iter().zip(b.to_le_bytes());
                pairs.fold(f64::from(c), |sum, (a, b)| {
                    sum + first.widen(a) * second.widen(b)
                }) as f32
            })
        }
    })
}

#[inline(always)]
fn brain_dot(a: u32, b: u32, sum: f64) -> f64 {
    let product =
        |shift: u32| brain::widen((a >> shift) as u16) * brain::widen((b >> shift) as u16);
    sum + product(0) + product(16)
}

/// A dot product whose fourth source has a bit for each factor that is signed.
fn dot_with_signs(bits: u8) -> Lanewise {
    let exact = move |a: u32, b: u32, sum: i32, signs: u32| {
        let product = |shift: u8| {
            let element = |word: u32, sign: u32| {
                Field { shift, bits }.extract(word, signs & sign != 0) as i32
            };
            element(a, 1) * element(b, 2)
        };
        i64::from(
            (0..32 / bits)
                .map(|index| product(index * bits))
                .sum::<i32>(),
        ) + i64::from(sum)
    };
    each(move |a, b, sum, signs| exact(a, b, sum, signs) as i32)
        .saturating(move |a, b, sum, signs| i32::saturate(exact(a, b, sum, signs)))
        .form(Form::Signs)
}

/// The dot product of elements of `BITS` bits, signed if `T` is, added to a third source.
fn dot<T: Integer, const BITS: u32>() -> Lanewise {
    wrapping::<T, T, T, T>(|a, b, sum| {
        let element =
            |word: T, index: u32| T::with_bits(word.bits() << (index * BITS)).into() >> (32 - BITS);
        (0..32 / BITS)
            .map(|index| element(a, index) * element(b, index))
            .sum::<i64>()
            + sum.into()
    })
}
