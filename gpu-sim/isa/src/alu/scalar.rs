//! The scalar ALU.
//!
//! A function's `bool` parameter is SCC, and a `bool` in its result becomes SCC. In the encodings
//! with one source, the second parameter is the destination's old value.

use super::compare::Condition;
use super::cross_lane::split_offsets;
use super::function::{Function, Output};
use super::integer::{add_with_carry, subtract_with_borrow};
use crate::float::Float;
use crate::instruction::Operation;
use crate::operand::{Kind, Operand};
use crate::value::{Halves, Value};
use crate::wave::sgpr;

/// The operation called `s_{name}`.
pub fn operation(name: &str) -> Option<Operation> {
    let (stem, type_name) = name.rsplit_once('_')?;
    arithmetic(name)
        .or_else(|| comparison(stem, type_name))
        .or_else(|| match type_name {
            "b32" => bitwise::<u32>(stem),
            "b64" => bitwise::<u64>(stem),
            _ if name.contains("_f16") || name.contains("_f32") => {
                Some(super::lanewise(name)?.into_scalar_operation())
            }
            _ => None,
        })
}

fn scalar<Operands, F: Function<Operands>>(function: F) -> Operation {
    let kinds = F::SOURCES.map(|kind| if kind == Kind::Mask { Kind::None } else { kind });
    Operation::new(F::Output::RESULT, &kinds, move |cu, instruction| {
        let read = |index: usize| match F::SOURCES[index] {
            Kind::None => 0,
            Kind::Mask => cu.wave.scc.into(),
            kind => cu.wave.uniform(
                instruction.sources[index].operand,
                kind.words(true) == 2,
                cu.dispatch,
            ),
        };
        let (value, scc) = function.apply([read(0), read(1), read(2), 0]).split();
        match F::Output::RESULT.words(true) {
            0 => {}
            1 => cu.wave.sgprs[instruction.result.register() % 256] = value as u32,
            _ => cu.wave.set_pair(instruction.result.register(), value),
        }
        if F::Output::HAS_FLAG {
            cu.wave.scc = scc;
        }
        Ok(())
    })
}

/// Most results set SCC if they are not zero.
fn tested<V: Value>(value: V) -> (V, bool) {
    (value, value.bits() != 0)
}

fn arithmetic(name: &str) -> Option<Operation> {
    Some(match name {
        "add_u32" => scalar(u32::overflowing_add),
        "sub_u32" => scalar(u32::overflowing_sub),
        "add_i32" | "addk_i32" => scalar(i32::overflowing_add),
        "sub_i32" => scalar(i32::overflowing_sub),
        "addc_u32" => scalar(add_with_carry),
        "subb_u32" => scalar(subtract_with_borrow),
        "mul_i32" | "mulk_i32" => scalar(i32::wrapping_mul),
        "add_u64" => scalar(u64::wrapping_add),
        "sub_u64" => scalar(u64::wrapping_sub),
        "mul_u64" => scalar(u64::wrapping_mul),
        "cvt_hi_f32_f16" => scalar(|a: Halves| a.1.widen() as f32),
        "mul_hi_u32" => scalar(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => scalar(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "lshl1_add_u32" | "lshl2_add_u32" | "lshl3_add_u32" | "lshl4_add_u32" => {
            let count: u32 = name[4..5].parse().ok()?;
            scalar(move |a: u32, b: u32| {
                let sum = (u64::from(a) << count) + u64::from(b);
                (sum as u32, sum >> 32 != 0)
            })
        }
        "min_i32" => scalar(|a: i32, b: i32| (a.min(b), a < b)),
        "min_u32" => scalar(|a: u32, b: u32| (a.min(b), a < b)),
        "max_i32" => scalar(|a: i32, b: i32| (a.max(b), a > b)),
        "max_u32" => scalar(|a: u32, b: u32| (a.max(b), a > b)),
        "abs_i32" => scalar(|a: i32| tested(a.wrapping_abs())),
        "absdiff_i32" => scalar(|a: i32, b: i32| tested(a.wrapping_sub(b).wrapping_abs())),
        "ashr_i32" => scalar(|a: i32, count: u32| tested(a.wrapping_shr(count))),
        "ashr_i64" => scalar(|a: i64, count: u32| tested(a.wrapping_shr(count))),
        "bfe_u32" => scalar(|a: u32, field: u32| {
            tested(extract(a.wrapping_shr(field).into(), field, false) as u32)
        }),
        "bfe_i32" => scalar(|a: i32, field: u32| {
            tested(extract(a.wrapping_shr(field).into(), field, true) as i32)
        }),
        "bfe_u64" => scalar(|a: u64, field: u32| {
            tested(extract(a.wrapping_shr(field).into(), field, false) as u64)
        }),
        "bfe_i64" => scalar(|a: i64, field: u32| {
            tested(extract(a.wrapping_shr(field).into(), field, true) as i64)
        }),
        "flbit_i32" => scalar(|a: i32| {
            if a == a >> 31 {
                u32::MAX
            } else {
                (a ^ a >> 31).leading_zeros()
            }
        }),
        "flbit_i32_i64" => scalar(|a: i64| {
            if a == a >> 63 {
                u32::MAX
            } else {
                (a ^ a >> 63).leading_zeros()
            }
        }),
        "sext_i32_i8" => scalar(|a: i32| i32::from(a as i8)),
        "sext_i32_i16" => scalar(|a: i32| i32::from(a as i16)),
        "movk_i32" => bitwise::<u32>("mov")?,
        "cmovk_i32" => bitwise::<u32>("cmov")?,
        "pack_ll_b32_b16" => scalar(|a: u32, b: u32| a & 0xffff | b << 16),
        "pack_lh_b32_b16" => scalar(|a: u32, b: u32| a & 0xffff | b & !0xffff),
        "pack_hl_b32_b16" => scalar(|a: u32, b: u32| a >> 16 | b << 16),
        "pack_hh_b32_b16" => scalar(|a: u32, b: u32| a >> 16 | b & !0xffff),
        "bitreplicate_b64_b32" => scalar(|a: u32| {
            (0..32)
                .map(|bit| (u64::from(a >> bit & 1) * 3) << (2 * bit))
                .sum::<u64>()
        }),
        "movrelsd_2_b32" => relative_move::<u32>(split_offsets),
        _ => return None,
    })
}

/// The low bits of `value`, as many as bits 16 to 22 of `field` say.
fn extract(value: i128, field: u32, signed: bool) -> i128 {
    let unused = 128 - (field >> 16 & 127);
    match (unused, signed) {
        (128, _) => 0,
        (_, true) => value << unused >> unused,
        (_, false) => ((value << unused) as u128 >> unused) as i128,
    }
}

fn comparison(stem: &str, type_name: &str) -> Option<Operation> {
    let (prefix, condition) = stem.split_once('_')?;
    let condition = Condition::named(condition)?;
    Some(match (prefix, type_name) {
        ("cmp", "i32") => scalar(move |a: i32, b: i32| ((), condition.holds(a, b))),
        ("cmp", "u32") => scalar(move |a: u32, b: u32| ((), condition.holds(a, b))),
        ("cmp", "u64") => scalar(move |a: u64, b: u64| ((), condition.holds(a, b))),
        ("cmpk", "i32") => scalar(move |constant: i32, a: i32| ((), condition.holds(a, constant))),
        ("cmpk", "u32") => {
            scalar(move |constant: u32, a: u32| ((), condition.holds(a, constant & 0xffff)))
        }
        _ => return None,
    })
}

/// Operations that exist for 32 and for 64 bits.
fn bitwise<T: Value>(stem: &str) -> Option<Operation> {
    let bit = |index: u32| 1_u64 << (index % width::<T>());
    let quads = |a: T| (0..16).filter(move |quad| a.bits() >> (4 * quad) & 15 != 0);
    if let Some(name) = stem.strip_suffix("_saveexec") {
        return Some(update_exec::<T>(Logic::named(name)?, true));
    }
    if let Some(name) = stem.strip_suffix("_wrexec") {
        return Some(update_exec::<T>(Logic::named(name)?, false));
    }
    Some(match stem {
        // The commonest are spared the truth table.
        "and" => scalar(|a: T, b: T| tested(T::with_bits(a.bits() & b.bits()))),
        "or" => scalar(|a: T, b: T| tested(T::with_bits(a.bits() | b.bits()))),
        "andn2" => scalar(|a: T, b: T| tested(T::with_bits(a.bits() & !b.bits()))),
        "mov" => scalar(|a: T| a),
        "cmov" | "cselect" => scalar(|a: T, b: T, scc: bool| if scc { a } else { b }),
        "not" => scalar(|a: T| tested(T::with_bits(!a.bits()))),
        "lshl" => {
            scalar(|a: T, count: u32| tested(T::with_bits(a.bits() << (count % width::<T>()))))
        }
        "lshr" => {
            scalar(|a: T, count: u32| tested(T::with_bits(a.bits() >> (count % width::<T>()))))
        }
        "bfm" => scalar(move |count: u32, offset: u32| {
            T::with_bits((bit(count) - 1).wrapping_mul(bit(offset)))
        }),
        "brev" => scalar(|a: T| T::with_bits(a.bits().reverse_bits() >> (64 - width::<T>()))),
        "bcnt0_i32" => scalar(|a: T| tested(width::<T>() - a.bits().count_ones())),
        "bcnt1_i32" => scalar(|a: T| tested(a.bits().count_ones())),
        "ff0_i32" => scalar(|a: T| position::<T>(a.bits().trailing_ones())),
        "ff1_i32" => scalar(|a: T| position::<T>(a.bits().trailing_zeros())),
        "flbit_i32" => scalar(|a: T| position::<T>(a.bits().leading_zeros() - (64 - width::<T>()))),
        "bitset0" => scalar(move |index: u32, old: T| T::with_bits(old.bits() & !bit(index))),
        "bitset1" => scalar(move |index: u32, old: T| T::with_bits(old.bits() | bit(index))),
        "bitcmp0" => scalar(move |a: T, index: u32| ((), a.bits() & bit(index) == 0)),
        "bitcmp1" => scalar(move |a: T, index: u32| ((), a.bits() & bit(index) != 0)),
        "wqm" => scalar(move |a: T| {
            tested(T::with_bits(
                quads(a).map(|quad| 15_u64 << (4 * quad)).sum(),
            ))
        }),
        "quadmask" => {
            scalar(move |a: T| tested(T::with_bits(quads(a).map(|quad| 1_u64 << quad).sum())))
        }
        "movrels" => relative_move::<T>(|m0| (m0, 0)),
        "movreld" => relative_move::<T>(|m0| (0, m0)),
        _ => {
            let logic = Logic::named(stem)?;
            scalar(move |a: T, b: T| tested(logic.apply(a, b)))
        }
    })
}

fn width<T: Value>() -> u32 {
    32 * T::KIND.words(true) as u32
}

/// A bit's index, or -1 if the search ran off the end.
fn position<T: Value>(index: u32) -> u32 {
    if index < width::<T>() {
        index
    } else {
        u32::MAX
    }
}

/// A function of two bits, by its truth table: bit `2 * a + b` is the result.
#[derive(Clone, Copy)]
struct Logic(u8);

impl Logic {
    fn named(name: &str) -> Option<Self> {
        const A: u8 = 0b1100;
        const B: u8 = 0b1010;
        Some(Self(match name {
            "and" => A & B,
            "or" => A | B,
            "xor" => A ^ B,
            "andn1" => !A & B,
            "andn2" => A & !B,
            "orn1" => !A | B,
            "orn2" => A | !B,
            "nand" => !(A & B),
            "nor" => !(A | B),
            "xnor" => !(A ^ B),
            _ => return None,
        }))
    }

    fn apply<T: Value>(self, a: T, b: T) -> T {
        let (a, b) = (a.bits(), b.bits());
        let row = |index: u8| u64::from(self.0 >> index & 1).wrapping_neg();
        T::with_bits(!a & !b & row(0) | !a & b & row(1) | a & !b & row(2) | a & b & row(3))
    }
}

/// Combines the source with `exec`. The result register takes the old `exec`, or else the new.
fn update_exec<T: Value>(logic: Logic, saves_old: bool) -> Operation {
    Operation::new(T::KIND, &[T::KIND], move |cu, instruction| {
        let old = T::with_bits(cu.wave.pair(sgpr::EXEC));
        let new = logic.apply(T::with_bits(cu.pair(instruction.sources[0].operand)), old);
        for (first, value) in [
            (
                instruction.result.register(),
                if saves_old { old } else { new },
            ),
            (sgpr::EXEC, new),
        ] {
            match width::<T>() {
                32 => cu.wave.sgprs[first % 256] = value.bits() as u32,
                _ => cu.wave.set_pair(first, value.bits()),
            }
        }
        cu.wave.scc = new.bits() != 0;
        Ok(())
    })
}

/// Moves between registers whose numbers are raised by the offsets in `m0`. Past the last
/// register, a source is `s0` and a result is dropped.
fn relative_move<T: Value>(offsets: fn(usize) -> (usize, usize)) -> Operation {
    Operation::new(T::KIND, &[T::KIND], move |cu, instruction| {
        let (source_offset, result_offset) = offsets(cu.wave.m0() as usize);
        let moved = |first: usize, offset: usize| {
            Some(first + offset).filter(|&moved| offset == 0 || moved < sgpr::VCC)
        };
        let value = cu.pair(match instruction.sources[0].operand {
            Operand::Scalar(first) => {
                Operand::Scalar(moved(first.into(), source_offset).unwrap_or(0) as u8)
            }
            other => other,
        });
        if let Some(first) = moved(instruction.result.register(), result_offset) {
            for word in 0..T::KIND.words(true) {
                cu.wave.sgprs[first + word] = (value >> (32 * word)) as u32;
            }
        }
        Ok(())
    })
}
