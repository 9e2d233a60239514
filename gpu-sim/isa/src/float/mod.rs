//! The three float formats behind one trait, and arithmetic that the host lacks.
//!
//! Narrower formats compute in `f64` and round once more. That is exact for add, multiply, divide
//! and square root, since `f64` has more than twice their digits.

pub mod brain;
pub mod byte;
pub mod division;
pub mod exact;
pub mod trig;

use std::arch::asm;

use crate::value::{Half, Value};

/// An IEEE 754 binary format.
pub trait Float: Value {
    const BITS: u32;
    /// The stored bits of the significand.
    const FRACTION: u32;
    const BIAS: i32 = (1 << (Self::BITS - Self::FRACTION - 2)) - 1;
    const SIGN: u64 = 1 << (Self::BITS - 1);
    const INFINITY: u64 = Self::SIGN - (1 << Self::FRACTION);
    const QUIET: u64 = 1 << (Self::FRACTION - 1);

    fn widen(self) -> f64;

    /// Rounds to nearest, ties to even.
    fn narrow(value: f64) -> Self;

    /// `self * b + c`, rounded once.
    fn fused(self, b: Self, c: Self) -> Self;

    #[inline(always)]
    fn magnitude(self) -> u64 {
        self.bits() & (Self::SIGN - 1)
    }

    #[inline(always)]
    fn negative(self) -> bool {
        self.bits() & Self::SIGN != 0
    }

    /// The exponent field.
    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.magnitude() >> Self::FRACTION) as i32
    }

    #[inline(always)]
    fn nan(self) -> bool {
        self.magnitude() > Self::INFINITY
    }

    #[inline(always)]
    fn signalling(self) -> bool {
        self.nan() && self.bits() & Self::QUIET == 0
    }

    #[inline(always)]
    fn quieted(self) -> Self {
        Self::with_bits(self.bits() | Self::QUIET)
    }

    /// Zero in place of a denormal.
    #[inline(always)]
    fn flushed(self) -> Self {
        if self.exponent() == 0 {
            Self::with_bits(self.bits() & Self::SIGN)
        } else {
            self
        }
    }

    /// `self` times two to the `power`.
    #[inline(always)]
    fn scaled(self, power: i32) -> Self {
        if (-1022..=1023).contains(&power) {
            Self::narrow(self.widen() * power_of_two(power))
        } else {
            exact::scale(self.widen(), power, exact::Rounding::Nearest)
        }
    }
}

/// For a power between -1022 and 1023.
#[inline(always)]
pub const fn power_of_two(power: i32) -> f64 {
    f64::from_bits(((1023 + power) as u64) << 52)
}

impl Float for Half {
    const BITS: u32 = 16;
    const FRACTION: u32 = 10;

    #[inline(always)]
    fn widen(self) -> f64 {
        let magnitude = match self.exponent() {
            0 => f64::from(self.magnitude() as i32) * power_of_two(-24),
            31 => f64::from_bits(self.magnitude() << 42 | 0x7ff << 52),
            _ => f64::from_bits((self.magnitude() << 42) + ((1023 - 15) << 52)),
        };
        f64::from_bits(magnitude.to_bits() | (self.bits() & Self::SIGN) << 48)
    }

    #[inline(always)]
    fn narrow(value: f64) -> Self {
        let magnitude = value.abs();
        let bits = if value.is_nan() {
            0x7e00 | value.to_bits() >> 42 & 0x3ff
        } else if magnitude >= 65520.0 {
            0x7c00
        } else if magnitude < power_of_two(-14) {
            // The sum's last digit is worth 2^-24, so the host's addition does the rounding.
            (magnitude + power_of_two(28)).to_bits()
        } else {
            let rebased = magnitude.to_bits() - ((1023 - 15) << 52);
            (rebased + (1 << 41) - 1 + (rebased >> 42 & 1)) >> 42
        };
        Self((bits | value.to_bits() >> 48 & Self::SIGN) as u16)
    }

    #[inline(always)]
    fn fused(self, b: Self, c: Self) -> Self {
        // The product is exact, and the format's range is too small for the sum to lose a tie.
        Self::narrow(self.widen() * b.widen() + c.widen())
    }
}

macro_rules! host_float {
    ($type:ty, $bits:literal) => {
        impl Float for $type {
            const BITS: u32 = $bits;
            const FRACTION: u32 = <$type>::MANTISSA_DIGITS - 1;

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn fused(self, b: Self, c: Self) -> Self {
                self.mul_add(b, c)
            }
        }
    };
}
host_float!(f32, 32);
host_float!(f64, 64);

/// The smaller, where a quiet NaN loses to any number and -0 is below +0.
#[inline(always)]
pub fn min<F: Float>(a: F, b: F) -> F {
    pick(
        a,
        b,
        a.widen() < b.widen() || a.widen() == b.widen() && a.negative(),
    )
}

/// The larger, by the rules of [`min`].
#[inline(always)]
pub fn max<F: Float>(a: F, b: F) -> F {
    pick(
        a,
        b,
        a.widen() > b.widen() || a.widen() == b.widen() && b.negative(),
    )
}

#[inline(always)]
fn pick<F: Float>(a: F, b: F, a_wins: bool) -> F {
    match () {
        _ if a.signalling() => a.quieted(),
        _ if b.signalling() => b.quieted(),
        _ if a_wins || b.nan() => a,
        _ => b,
    }
}

/// Gives this thread the host's default float mode until it is dropped. A program built with
/// `-ffast-math` flushes denormals, and the simulator's threads inherit that.
pub struct HostDefaults(u32);

impl HostDefaults {
    const MXCSR: u32 = 0x1f80;

    pub fn enter() -> Self {
        let mut saved = 0;
        // SAFETY: it reads the mode into a local, and sets the mode that Rust code assumes.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut saved, in(reg) &Self::MXCSR, options(nostack))
        };
        Self(saved)
    }
}

impl Drop for HostDefaults {
    fn drop(&mut self) {
        // SAFETY: it restores the mode that the thread had.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const self.0, options(nostack)) };
    }
}
