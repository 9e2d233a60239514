//! bfloat16: the upper half of a single-precision float.

#[inline(always)]
pub fn widen(bits: u16) -> f64 {
    f32::from_bits(u32::from(bits) << 16).into()
}

/// Rounds to single precision, and that to nearest, ties to even.
#[inline(always)]
pub fn narrow(value: f64) -> u16 {
    let bits = (value as f32).to_bits();
    let rounded = if value.is_nan() {
        bits | 1 << 22
    } else {
        bits + 0x7fff + (bits >> 16 & 1)
    };
    (rounded >> 16) as u16
}
