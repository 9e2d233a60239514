//! Sine and cosine in turns, and the digits of 2/π for range reduction.

use std::f64::consts::TAU;

use super::Float;

/// The first 1201 bits of the fraction of 2/π, which are those that hardware holds.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b0000,
];

/// The sine of `turns` whole circles.
pub fn sin(turns: f64) -> f64 {
    let reduced = turns - turns.round_ties_even();
    // Reflecting about a quarter turn makes the zeros exact.
    let reflected = if reduced.abs() > 0.25 {
        0.5_f64.copysign(reduced) - reduced
    } else {
        reduced
    };
    if turns == 0.0 {
        turns
    } else {
        (reflected * TAU).sin()
    }
}

/// The cosine of `turns` whole circles.
pub fn cos(turns: f64) -> f64 {
    sin(0.25 - (turns - turns.round_ties_even()).abs())
}

/// `v_trig_preop_f64`: the 53 bits of 2/π numbered `segment`, counted from the first that
/// matters to the product with `x`.
pub fn preop(x: f64, segment: u32) -> f64 {
    let skipped = (segment % 32 * 53) as usize + (x.exponent() - 1077).max(0) as usize;
    let word = |index: usize| u128::from(TWO_OVER_PI.get(index).copied().unwrap_or(0));
    let digits =
        (word(skipped / 64) << 64 | word(skipped / 64 + 1)) << (skipped % 64) >> (128 - 53);
    let headroom = if x.exponent() >= 1968 { 128 } else { 0 };
    (digits as u64 as f64).scaled(headroom - 53 - skipped as i32)
}
