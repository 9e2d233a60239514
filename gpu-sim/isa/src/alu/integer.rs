//! Vector integer and bit operations.

use super::kernel::{Lanewise, each, wrapping};
use crate::operand::Form;
use crate::value::{Integer, LaneId};

pub fn operation(name: &str) -> Option<Lanewise> {
    bitwise(name)
        .or_else(|| arithmetic(name))
        .or_else(|| differences(name))
        .or_else(|| {
            let (stem, type_name) = name.rsplit_once('_')?;
            match type_name {
                "i16" => at_any_width::<i16>(stem),
                "u16" => at_any_width::<u16>(stem),
                "i32" => at_any_width::<i32>(stem),
                "u32" => at_any_width::<u32>(stem),
                _ => None,
            }
        })
}

fn bitwise(name: &str) -> Option<Lanewise> {
    let copy = || each(|a: u32| a);
    Some(match name {
        "mov_b32" => copy(),
        "accvgpr_read_b32" => copy().form(Form::Accumulators {
            source: true,
            result: false,
        }),
        "accvgpr_write_b32" => copy().form(Form::Accumulators {
            source: false,
            result: true,
        }),
        "accvgpr_mov_b32" => copy().form(Form::Accumulators {
            source: true,
            result: true,
        }),
        "cndmask_b32" => each(|a: u32, b: u32, take_b: bool| if take_b { b } else { a }),
        "mov_b16" => each(|a: u16| a),
        "mov_b64" => each(|a: u64| a),
        "cndmask_b16" => each(|a: u16, b: u16, take_b: bool| if take_b { b } else { a }),
        "not_b16" => each(|a: u16| !a),
        "and_b16" => each(|a: u16, b: u16| a & b),
        "or_b16" => each(|a: u16, b: u16| a | b),
        "xor_b16" => each(|a: u16, b: u16| a ^ b),
        "not_b32" => each(|a: u32| !a),
        "and_b32" => each(|a: u32, b: u32| a & b),
        "or_b32" => each(|a: u32, b: u32| a | b),
        "xor_b32" => each(|a: u32, b: u32| a ^ b),
        "xnor_b32" => each(|a: u32, b: u32| !(a ^ b)),
        "or3_b32" => each(|a: u32, b: u32, c: u32| a | b | c),
        "xor3_b32" => each(|a: u32, b: u32, c: u32| a ^ b ^ c),
        "and_or_b32" => each(|a: u32, b: u32, c: u32| a & b | c),
        "lshl_or_b32" => each(|a: u32, count: u32, c: u32| a.wrapping_shl(count) | c),

        "lshlrev_b16" => each(|count: u16, a: u16| a.wrapping_shl(count.into())),
        "lshrrev_b16" => each(|count: u16, a: u16| a.wrapping_shr(count.into())),
        "ashrrev_i16" => each(|count: u16, a: i16| a.wrapping_shr(count.into())),
        "lshlrev_b32" => each(|count: u32, a: u32| a.wrapping_shl(count)),
        "lshrrev_b32" => each(|count: u32, a: u32| a.wrapping_shr(count)),
        "ashrrev_i32" => each(|count: u32, a: i32| a.wrapping_shr(count)),
        "lshlrev_b64" => each(|count: u32, a: u64| a.wrapping_shl(count)),
        "lshrrev_b64" => each(|count: u32, a: u64| a.wrapping_shr(count)),
        "ashrrev_i64" => each(|count: u32, a: i64| a.wrapping_shr(count)),
        "alignbit_b32" => {
            each(|high: u32, low: u32, count: u32| (join(high, low) >> (count % 32)) as u32)
        }
        "alignbyte_b32" => {
            each(|high: u32, low: u32, count: u32| (join(high, low) >> (count % 4 * 8)) as u32)
        }

        "bfe_u32" => each(|a: u32, offset: u32, width: u32| a.wrapping_shr(offset) & ones(width)),
        "bfe_i32" => each(|a: i32, offset: u32, width: u32| match width % 32 {
            0 => 0,
            width => a.wrapping_shr(offset) << (32 - width) >> (32 - width),
        }),
        "bfi_b32" => each(|mask: u32, a: u32, b: u32| a & mask | b & !mask),
        "bfm_b32" => each(|width: u32, offset: u32| ones(width).wrapping_shl(offset)),
        "bfrev_b32" => each(u32::reverse_bits),
        "bcnt_u32_b32" => each(|a: u32, b: u32| a.count_ones().wrapping_add(b)),
        "ffbh_u32" => each(|a: u32| if a == 0 { u32::MAX } else { a.leading_zeros() }),
        "ffbl_b32" => each(|a: u32| if a == 0 { u32::MAX } else { a.trailing_zeros() }),
        "ffbh_i32" => each(|a: i32| {
            if a == a >> 31 {
                u32::MAX
            } else {
                (a ^ a >> 31).leading_zeros()
            }
        }),
        "mbcnt_lo_u32_b32" => {
            each(|bits: u32, b: u32, LaneId(lane)| count_below(bits.into(), lane, b))
        }
        "mbcnt_hi_u32_b32" => {
            each(|bits: u32, b: u32, LaneId(lane)| count_below(join(bits, 0), lane, b))
        }
        "perm_b32" => each(|high: u32, low: u32, selectors: u32| {
            u32::from_le_bytes(
                selectors
                    .to_le_bytes()
                    .map(|selector| permuted_byte(join(high, low), selector)),
            )
        }),
        _ => return None,
    })
}

fn arithmetic(name: &str) -> Option<Lanewise> {
    Some(match name {
        "add_co_u32" => each(u32::overflowing_add)
            .saturating(|a: u32, b| saturated(a.overflowing_add(b), u32::MAX)),
        "sub_co_u32" => {
            each(u32::overflowing_sub).saturating(|a: u32, b| saturated(a.overflowing_sub(b), 0))
        }
        "subrev_co_u32" => each(|a, b: u32| b.overflowing_sub(a))
            .saturating(|a, b: u32| saturated(b.overflowing_sub(a), 0)),
        "addc_co_u32" => {
            each(add_with_carry).saturating(|a, b, c| saturated(add_with_carry(a, b, c), u32::MAX))
        }
        "subb_co_u32" => each(subtract_with_borrow)
            .saturating(|a, b, c| saturated(subtract_with_borrow(a, b, c), 0)),
        "subbrev_co_u32" => each(|a, b, c| subtract_with_borrow(b, a, c))
            .saturating(|a, b, c| saturated(subtract_with_borrow(b, a, c), 0)),
        "add3_u32" => each(|a: u32, b: u32, c: u32| a.wrapping_add(b).wrapping_add(c)),
        "xad_u32" => each(|a: u32, b: u32, c: u32| (a ^ b).wrapping_add(c)),
        "lshl_add_u32" => each(|a: u32, count: u32, c: u32| a.wrapping_shl(count).wrapping_add(c)),
        "lshl_add_u64" => each(|a: u64, count: u32, c: u64| (a << (count % 8)).wrapping_add(c)),
        "minmax_u32" => each(|a: u32, b: u32, c: u32| a.min(b).max(c)),
        "minmax_i32" => each(|a: i32, b: i32, c: i32| a.min(b).max(c)),
        "maxmin_u32" => each(|a: u32, b: u32, c: u32| a.max(b).min(c)),
        "maxmin_i32" => each(|a: i32, b: i32, c: i32| a.max(b).min(c)),
        "add_lshl_u32" => each(|a: u32, b: u32, count: u32| a.wrapping_add(b).wrapping_shl(count)),

        "mul_lo_u16" => each(u16::wrapping_mul).saturating(u16::saturating_mul),
        "mul_lo_u32" => each(u32::wrapping_mul),
        "mul_hi_u32" => each(|a: u32, b: u32| ((u64::from(a) * u64::from(b)) >> 32) as u32),
        "mul_hi_i32" => each(|a: i32, b: i32| ((i64::from(a) * i64::from(b)) >> 32) as i32),
        "mul_u32_u24" => each(|a, b| product_u24(a, b) as u32)
            .saturating(|a, b| u32::saturate(product_u24(a, b))),
        "mul_i32_i24" => each(|a, b| product_i24(a, b) as i32)
            .saturating(|a, b| i32::saturate(product_i24(a, b))),
        "mul_hi_u32_u24" => each(|a, b| (product_u24(a, b) >> 32) as u32),
        "mul_hi_i32_i24" => each(|a, b| (product_i24(a, b) >> 32) as i32),
        "mad_u32_u24" => wrapping::<_, _, u32, u32>(|a, b, c| product_u24(a, b) + i64::from(c)),
        "mad_i32_i24" => wrapping::<_, _, i32, i32>(|a, b, c| product_i24(a, b) + i64::from(c)),
        "mad_u16" | "mad_legacy_u16" => multiply_add::<u16, u16>(),
        "mad_i16" | "mad_legacy_i16" => multiply_add::<i16, i16>(),
        "mad_u32_u16" => multiply_add::<u16, u32>(),
        "mad_i32_i16" => multiply_add::<i16, i32>(),
        "mad_u64_u32" => {
            let exact = |a: u32, b: u32, c: u64| (u64::from(a) * u64::from(b)).overflowing_add(c);
            each(exact).saturating(move |a, b, c| saturated(exact(a, b, c), u64::MAX))
        }
        "mad_i64_i32" => {
            // The flag is bit 64 of the sum.
            let exact =
                |a: i32, b: i32, c: i64| i128::from(i64::from(a) * i64::from(b)) + i128::from(c);
            each(move |a, b, c| (exact(a, b, c) as i64, exact(a, b, c) < 0)).saturating(
                move |a, b, c| {
                    (
                        exact(a, b, c).clamp(i64::MIN.into(), i64::MAX.into()) as i64,
                        exact(a, b, c) < 0,
                    )
                },
            )
        }
        _ => return None,
    })
}

/// Averages and sums of absolute differences, over the bytes or halves of a word.
fn differences(name: &str) -> Option<Lanewise> {
    Some(match name {
        "lerp_u8" => each(|a: u32, b: u32, round_up: u32| {
            let byte = |shift: u32| {
                ((a >> shift & 255) + (b >> shift & 255) + (round_up >> shift & 1)) >> 1 << shift
            };
            byte(0) | byte(8) | byte(16) | byte(24)
        }),
        "sad_u8" => sum_with(|a, b| byte_differences(a, b, false)),
        "msad_u8" => sum_with(|a, b| byte_differences(a, b, true)),
        "sad_hi_u8" => sum_with(|a, b| byte_differences(a, b, false) << 16),
        "sad_u16" => {
            sum_with(|a, b| (a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16))
        }
        "sad_u32" => sum_with(u32::abs_diff),
        "qsad_pk_u16_u8" | "mqsad_pk_u16_u8" => {
            let masked = name.starts_with('m');
            each(move |window: u64, reference: u32, sums: u64| {
                let sum = |step: u32| {
                    let difference =
                        byte_differences((window >> (8 * step)) as u32, reference, masked);
                    u64::from(((sums >> (16 * step)) as u16).wrapping_add(difference as u16))
                        << (16 * step)
                };
                (0..4).map(sum).sum::<u64>()
            })
        }
        _ => return None,
    })
}

fn at_any_width<T: Integer>(stem: &str) -> Option<Lanewise> {
    Some(match stem {
        "add" => wrapping_pair::<T>(|a, b| a + b),
        "sub" => wrapping_pair::<T>(|a, b| a - b),
        "subrev" => wrapping_pair::<T>(|a, b| b - a),
        "min" => each(T::min),
        "max" => each(T::max),
        "min3" => each(|a: T, b: T, c: T| a.min(b).min(c)),
        "max3" => each(|a: T, b: T, c: T| a.max(b).max(c)),
        "med3" => each(|a: T, b: T, c: T| a.min(b).max(a.max(b).min(c))),
        _ => return None,
    })
}

fn wrapping_pair<T: Integer>(
    exact: impl Fn(i64, i64) -> i64 + Copy + Send + Sync + 'static,
) -> Lanewise {
    each(move |a: T, b: T| T::with_bits(exact(a.into(), b.into()) as u64))
        .saturating(move |a: T, b: T| T::saturate(exact(a.into(), b.into())))
}

fn multiply_add<Factor: Integer, Sum: Integer>() -> Lanewise {
    wrapping::<Factor, Factor, Sum, Sum>(|a, b, c| a.into() * b.into() + c.into())
}

fn sum_with(difference: fn(u32, u32) -> u32) -> Lanewise {
    wrapping::<u32, u32, u32, u32>(move |a, b, c| i64::from(difference(a, b)) + i64::from(c))
}

/// With `masked`, a zero byte in `reference` counts nothing.
pub fn byte_differences(value: u32, reference: u32, masked: bool) -> u32 {
    let pairs = value.to_le_bytes().into_iter().zip(reference.to_le_bytes());
    pairs
        .filter(|&(_, reference)| !masked || reference != 0)
        .map(|(a, b)| u32::from(a.abs_diff(b)))
        .sum()
}

#[inline(always)]
pub fn add_with_carry(a: u32, b: u32, carry: bool) -> (u32, bool) {
    let sum = a.wrapping_add(b).wrapping_add(carry.into());
    (sum, (sum < a) | (sum == a) & carry)
}

#[inline(always)]
pub fn subtract_with_borrow(a: u32, b: u32, borrow: bool) -> (u32, bool) {
    (
        a.wrapping_sub(b).wrapping_sub(borrow.into()),
        (a < b) | (a == b) & borrow,
    )
}

#[inline(always)]
fn saturated<T>((value, overflow): (T, bool), limit: T) -> (T, bool) {
    (if overflow { limit } else { value }, overflow)
}

#[inline(always)]
fn product_u24(a: u32, b: u32) -> i64 {
    i64::from(a & 0xff_ffff) * i64::from(b & 0xff_ffff)
}

#[inline(always)]
fn product_i24(a: i32, b: i32) -> i64 {
    i64::from(a << 8 >> 8) * i64::from(b << 8 >> 8)
}

#[inline(always)]
fn join(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

#[inline(always)]
fn ones(width: u32) -> u32 {
    (1 << (width % 32)) - 1
}

#[inline(always)]
fn count_below(bits: u64, lane: u32, base: u32) -> u32 {
    (bits & ((1 << (lane % 64)) - 1))
        .count_ones()
        .wrapping_add(base)
}

#[inline(always)]
fn permuted_byte(bytes: u64, selector: u8) -> u8 {
    match selector {
        0..=7 => (bytes >> (8 * selector)) as u8,
        // The sign of one of the four halves.
        8..=11 => ((bytes >> (16 * (selector - 8) + 15)) as u8 & 1).wrapping_neg(),
        12 => 0,
        _ => 0xff,
    }
}
