//! The three helpers around which compilers build a correctly rounded division.

use super::exact::{self, Rounding};
use super::{Float, power_of_two};

/// The power of two by which awkward operands are moved toward the middle of the range.
fn step<F: Float>() -> i32 {
    2 * F::BITS as i32
}

/// `v_div_scale`: scales `value`, which is the numerator or the denominator, so that no step of
/// the iteration meets a denormal. The flag says that the quotient will need scaling back.
pub fn scale<F: Float>(value: F, denominator: F, numerator: F) -> (F, bool) {
    if denominator.magnitude() == 0 || numerator.magnitude() == 0 {
        return (F::with_bits(F::SIGN | F::INFINITY | F::QUIET), false);
    }
    let only = |operand: F, power| {
        (
            if value.widen() == operand.widen() {
                value.scaled(power)
            } else {
                value
            },
            true,
        )
    };
    let smallest_normal = power_of_two(1 - F::BIAS);
    let huge_quotient = numerator.exponent() - denominator.exponent() >= (F::BIAS + 1) / 4 * 3;
    let tiny_reciprocal = denominator.widen().abs() > smallest_normal.recip();
    let tiny_quotient = (numerator.widen() / denominator.widen()).abs() < smallest_normal;
    let tiny_numerator = numerator.exponent() <= if F::BITS == 32 { 23 } else { 53 };
    match () {
        _ if huge_quotient => only(denominator, step::<F>()),
        _ if denominator.exponent() == 0 => (value.scaled(step::<F>()), false),
        _ if tiny_reciprocal && tiny_quotient => only(denominator, -step::<F>()),
        _ if tiny_reciprocal => (value.scaled(-step::<F>()), false),
        _ if tiny_quotient => only(numerator, step::<F>()),
        _ if tiny_numerator => (value.scaled(step::<F>()), false),
        _ => (value, false),
    }
}

/// `v_div_fmas`: the last step of the iteration, which undoes the scaling before it rounds.
#[inline(always)]
pub fn last_step<F: Float>(a: F, b: F, quotient: F, scaled: bool, rounding: Rounding) -> F {
    if !scaled && rounding == Rounding::Nearest {
        return a.fused(b, quotient);
    }
    let direction = if quotient.exponent() > F::BIAS { 1 } else { -1 };
    exact::fma(
        a.widen(),
        b.widen(),
        quotient.widen(),
        i32::from(scaled) * direction * step::<F>(),
        rounding,
    )
}

/// `v_div_fixup`: gives the quotient its sign, and replaces it where an operand was special.
#[inline(always)]
pub fn fix_up<F: Float>(quotient: F, denominator: F, numerator: F) -> F {
    let (top, bottom) = (numerator.magnitude(), denominator.magnitude());
    let magnitude = match () {
        _ if numerator.nan() => return numerator.quieted(),
        _ if denominator.nan() => return denominator.quieted(),
        _ if top == bottom && (top == 0 || top == F::INFINITY) => F::SIGN | F::INFINITY | F::QUIET,
        _ if bottom == 0 || top == F::INFINITY => F::INFINITY,
        _ if bottom == F::INFINITY || top == 0 => 0,
        _ if numerator.exponent() - denominator.exponent() < -F::BIAS - F::FRACTION as i32 => 0,
        // An iteration that overflows ends in NaN.
        _ => quotient.magnitude().min(F::INFINITY),
    };
    F::with_bits(magnitude | (numerator.bits() ^ denominator.bits()) & F::SIGN)
}
