//! Multiply-add in integers, rounded once in any direction.

use super::Float;

/// A rounding mode, in the order of the `MODE` register's codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    Nearest,
    Up,
    Down,
    TowardZero,
}

/// `significand * 2^exponent`, with the significand's top bit at `TOP`.
#[derive(Clone, Copy)]
struct Exact {
    negative: bool,
    significand: u128,
    exponent: i32,
}

/// Leaves room for a carry above, and for guard bits below a product of two doubles.
const TOP: u32 = 125;

impl Exact {
    fn product(a: f64, b: f64) -> Option<Self> {
        let parts = |x: f64| match x.exponent() {
            0 => (x.magnitude(), -1074),
            exponent => (x.magnitude() & ((1 << 52) - 1) | 1 << 52, exponent - 1075),
        };
        let ((a_digits, a_exponent), (b_digits, b_exponent)) = (parts(a), parts(b));
        let significand = u128::from(a_digits) * u128::from(b_digits);
        let shift = TOP - significand.checked_ilog2()?;
        Some(Self {
            negative: a.negative() != b.negative(),
            significand: significand << shift,
            exponent: a_exponent + b_exponent - shift as i32,
        })
    }

    /// The sum, with the lowest bit standing for any that were shifted out.
    fn plus(self, other: Self) -> Self {
        let (large, small) =
            if (self.exponent, self.significand) >= (other.exponent, other.significand) {
                (self, other)
            } else {
                (other, self)
            };
        let aligned = shift_sticky(small.significand, (large.exponent - small.exponent) as u32);
        let significand = if large.negative == small.negative {
            large.significand + aligned
        } else {
            large.significand - aligned
        };
        Self {
            significand,
            ..large
        }
    }

    fn round<F: Float>(self, rounding: Rounding) -> F {
        let fraction = F::FRACTION as i32;
        let leading = (self.exponent + self.significand.ilog2() as i32).max(1 - F::BIAS);
        // Keep the result's digits, a rounding bit and a sticky bit.
        let excess = leading - fraction - 2 - self.exponent;
        let kept = match u32::try_from(excess) {
            Ok(excess) => shift_sticky(self.significand, excess),
            Err(_) => self.significand << -excess,
        } as u64;
        let outward = rounding
            == if self.negative {
                Rounding::Down
            } else {
                Rounding::Up
            };
        let increment = match rounding {
            Rounding::Nearest => kept & 2 != 0 && kept & 5 != 0,
            _ => outward && kept & 3 != 0,
        };
        let largest = F::INFINITY - u64::from(rounding != Rounding::Nearest && !outward);
        let biased = (leading.min(F::BIAS + 1) + F::BIAS - 1) as u64;
        let magnitude = ((biased << F::FRACTION) + (kept >> 2) + u64::from(increment)).min(largest);
        F::with_bits(magnitude | if self.negative { F::SIGN } else { 0 })
    }
}

fn shift_sticky(value: u128, count: u32) -> u128 {
    let kept = value.unbounded_shr(count);
    kept | u128::from(kept.unbounded_shl(count) != value)
}

/// `(a * b + c) * 2^power`.
pub fn fma<F: Float>(a: f64, b: f64, c: f64, power: i32, rounding: Rounding) -> F {
    if ![a, b, c].iter().all(|x| x.is_finite()) {
        return F::narrow(a.mul_add(b, c));
    }
    let sum = match (Exact::product(a, b), Exact::product(c, 1.0)) {
        (Some(product), Some(addend)) => Some(product.plus(addend)),
        (product, addend) => product.or(addend),
    };
    match sum.filter(|sum| sum.significand != 0) {
        Some(sum) => Exact {
            exponent: sum.exponent + power.clamp(-8192, 8192),
            ..sum
        }
        .round(rounding),
        None => {
            let signs_agree = (a.negative() != b.negative()) == c.negative();
            let negative = if signs_agree {
                c.negative()
            } else {
                rounding == Rounding::Down
            };
            F::with_bits(if negative { F::SIGN } else { 0 })
        }
    }
}

/// `a * b`.
pub fn multiply<F: Float>(a: f64, b: f64, rounding: Rounding) -> F {
    fma(
        a,
        b,
        if a.negative() == b.negative() {
            0.0
        } else {
            -0.0
        },
        0,
        rounding,
    )
}

/// `value * 2^power`.
pub fn scale<F: Float>(value: f64, power: i32, rounding: Rounding) -> F {
    fma(value, 1.0, 0.0_f64.copysign(value), power, rounding)
}
