//! The bytes of a texel of a given colour.

use half::f16;
use hsa_backend::image::{Number, TexelFormat};

/// Converts as a kernel's write does: to the nearest value that the format has.
pub fn encode(format: TexelFormat, colour: [u32; 4]) -> Vec<u8> {
    let unsigned_max = u32::MAX >> (32 - format.bits());
    let signed_max = (unsigned_max / 2) as i32;
    let unorm = |value: f32| (value.clamp(0.0, 1.0) * unsigned_max as f32).round_ties_even() as u32;
    let mut bytes = Vec::new();
    for (channel, &given) in colour[..format.channels() as usize].iter().enumerate() {
        let value = f32::from_bits(given);
        let bits = match format.number() {
            Number::Unsigned => given.min(unsigned_max),
            Number::Signed => (given as i32).clamp(-signed_max - 1, signed_max) as u32,
            Number::Float if format.bits() == 16 => f16::from_f32(value).to_bits().into(),
            Number::Float => given,
            Number::Srgb if channel < 3 => unorm(to_srgb(value)),
            Number::Unorm | Number::Srgb => unorm(value),
            Number::Snorm => {
                (value.clamp(-1.0, 1.0) * signed_max as f32).round_ties_even() as i32 as u32
            }
        };
        bytes.extend(&bits.to_le_bytes()[..format.bits() as usize / 8]);
    }
    bytes
}

/// The curve of IEC 61966-2-1.
fn to_srgb(linear: f32) -> f32 {
    if linear <= 0.003_130_8 {
        12.92 * linear
    } else {
        1.055 * linear.powf(1.0 / 2.4) - 0.055
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colour_becomes_the_nearest_texel() {
        let texel = |number, bits, channels, colour| {
            encode(TexelFormat::new(number, bits, channels).unwrap(), colour)
        };
        let floats = [0.5, -2.0, 2.0, 0.5].map(f32::to_bits);
        assert_eq!(texel(Number::Unorm, 8, 4, floats), [128, 0, 255, 128]);
        assert_eq!(texel(Number::Srgb, 8, 4, floats), [188, 0, 255, 128]);
        assert_eq!(texel(Number::Snorm, 8, 2, floats), [64, 0x81]);
        assert_eq!(texel(Number::Float, 16, 2, floats), [0, 0x38, 0, 0xc0]);
        let integers = [300, -300_i32 as u32, 0, 0];
        assert_eq!(texel(Number::Signed, 8, 2, integers), [0x7f, 0x80]);
        assert_eq!(texel(Number::Unsigned, 32, 1, integers), [44, 1, 0, 0]);
    }
}
