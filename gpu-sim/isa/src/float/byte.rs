//! Floats of eight bits.

use super::power_of_two;

/// `fp8` has 3 bits of fraction and `bf8` 2.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ByteFloat {
    fraction: u32,
    /// gfx942's kind: the bias is one higher, there is no infinity, and -0 stands for NaN. The
    /// other kind is the Open Compute Project's.
    fnuz: bool,
}

impl ByteFloat {
    /// `fp8` or `bf8`, perhaps followed by `fnuz`.
    pub fn named(name: &str) -> Option<Self> {
        let fraction = match name.trim_end_matches("fnuz") {
            "fp8" => 3,
            "bf8" => 2,
            _ => return None,
        };
        Some(Self {
            fraction,
            fnuz: name.ends_with("fnuz"),
        })
    }

    fn bias(self) -> i32 {
        (1 << (6 - self.fraction)) - 1 + i32::from(self.fnuz)
    }

    /// The bits of the largest finite value.
    fn largest(self) -> u8 {
        match (self.fnuz, self.fraction) {
            (true, _) => 0x7f,
            (false, 3) => 0x7e,
            _ => 0x7b,
        }
    }

    pub fn widen(self, bits: u8) -> f64 {
        let magnitude = bits & 0x7f;
        let (exponent, fraction) = (
            i32::from(magnitude >> self.fraction),
            magnitude % (1 << self.fraction),
        );
        let value = match () {
            _ if self.fnuz && bits == 0x80 => f64::NAN,
            _ if magnitude > self.largest() && fraction == 0 => f64::INFINITY,
            _ if magnitude > self.largest() => f64::NAN,
            _ => {
                let digits = fraction | u8::from(exponent != 0) << self.fraction;
                f64::from(digits)
                    * power_of_two(exponent.max(1) - self.bias() - self.fraction as i32)
            }
        };
        if bits & 0x80 == 0 { value } else { -value }
    }

    /// Rounds to nearest, ties to even.
    pub fn narrow(self, value: f32) -> u8 {
        self.narrow_by(value, f64::round_ties_even)
    }

    /// Rounds away from zero if `random`, as a fraction of 2³², and the digits that are lost reach
    /// 1.
    pub fn narrow_stochastically(self, value: f32, random: u32) -> u8 {
        let used = random >> (9 + self.fraction) << (9 + self.fraction);
        self.narrow_by(value, |digits| {
            (digits + f64::from(used) * power_of_two(-32)).floor()
        })
    }

    /// What is too large becomes infinity, or NaN where there is none.
    fn narrow_by(self, value: f32, round: impl Fn(f64) -> f64) -> u8 {
        let exponent = ((value.to_bits() >> 23 & 255) as i32 - 127).max(1 - self.bias());
        let digits = round(f64::from(value.abs()) * power_of_two(self.fraction as i32 - exponent));
        let magnitude = f64::from((exponent + self.bias() - 1) << self.fraction) + digits;
        let sign = u8::from(value.is_sign_negative()) << 7;
        match () {
            _ if self.fnuz && magnitude == 0.0 => 0,
            _ if magnitude <= f64::from(self.largest()) => sign | magnitude as u8,
            _ if self.fnuz => 0x80,
            _ if value.is_nan() => sign | 0x7f,
            _ => sign | (self.largest() + 1),
        }
    }
}
