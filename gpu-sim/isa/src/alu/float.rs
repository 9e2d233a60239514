//! Vector float arithmetic.
//!
//! Hardware approximates reciprocals, roots, logarithms and sines to about one unit in the last
//! place. Here they are rounded from the host's double-precision results.

use super::extremes;
use super::kernel::{Lanewise, each};
use crate::float::exact::{self, Rounding};
use crate::float::{Float, division, max, min, trig};
use crate::operand::Form;
use crate::value::{Half, Integer};

pub fn operation(name: &str) -> Option<Lanewise> {
    Some(match name {
        "ldexp_f16" => ldexp::<Half, i16>(),
        "ldexp_f32" => ldexp::<f32, i32>(),
        "ldexp_f64" => ldexp::<f64, i32>(),
        "frexp_exp_i16_f16" => each(|a: Half| frexp(a).1 as i16),
        "frexp_exp_i32_f32" => each(|a: f32| frexp(a).1),
        "frexp_exp_i32_f64" => each(|a: f64| frexp(a).1),
        "trig_preop_f64" => each(trig::preop),
        "div_scale_f32" => each(division::scale::<f32>).seeing_denormals(),
        "div_scale_f64" => each(division::scale::<f64>).seeing_denormals(),
        "div_fmas_f32" => last_division_step::<f32>(),
        "div_fmas_f64" => last_division_step::<f64>(),

        "mul_legacy_f32" => each(legacy_product),
        "mad_legacy_f32" => each(|a: f32, b: f32, c: f32| {
            (legacy_product(a.flushed(), b.flushed()).flushed() + c.flushed()).flushed()
        }),
        "fma_legacy_f32" => legacy_fma(),
        "fmac_legacy_f32" => legacy_fma().form(Form::Accumulate),
        "mullit_f32" => each(|a: f32, b: f32, c: f32| match () {
            _ if b <= f32::MIN || b.is_nan() || c <= 0.0 || c.is_nan() => f32::MIN,
            _ => legacy_product(a, b),
        }),
        "cubeid_f32" | "cubesc_f32" | "cubetc_f32" | "cubema_f32" => {
            let part = ["id", "sc", "tc", "ma"]
                .iter()
                .position(|part| name[4..].starts_with(part))?;
            each(move |x, y, z| cube_map(x, y, z)[part])
        }
        _ => {
            return match name.rsplit_once('_')? {
                (stem, "f16") => narrow_only::<Half>(stem).or_else(|| in_any_format::<Half>(stem)),
                (stem, "f32") => narrow_only::<f32>(stem).or_else(|| in_any_format::<f32>(stem)),
                (stem, "f64") => in_any_format::<f64>(stem),
                _ => None,
            };
        }
    })
}

fn in_any_format<F: Float>(stem: &str) -> Option<Lanewise> {
    Some(match stem {
        "add" => sum::<F>(|a, b| (a, b)),
        "mul" => each(|a: F, b: F| F::narrow(a.widen() * b.widen())).directed(|rounding| {
            move |a: F, b: F| exact::multiply::<F>(a.widen(), b.widen(), rounding)
        }),
        "fma" | "fma_legacy" => fma::<F>(),
        "fmac" => fma::<F>().form(Form::Accumulate),
        "min" => each(min::<F>),
        "max" => each(max::<F>),
        "trunc" => of_one::<F>(f64::trunc),
        "ceil" => of_one::<F>(f64::ceil),
        "floor" => of_one::<F>(f64::floor),
        "rndne" => of_one::<F>(f64::round_ties_even),
        "fract" => each(|a: F| {
            let fraction = F::narrow(a.widen() - a.widen().floor());
            // A tiny negative number must not round up to 1.
            if fraction.widen() == 1.0 {
                F::with_bits(fraction.bits() - 1)
            } else {
                fraction
            }
        }),
        "frexp_mant" => each(|a: F| frexp(a).0),
        "rcp" | "rcp_iflag" => approximated::<F>(f64::recip),
        "sqrt" => approximated::<F>(f64::sqrt),
        "rsq" => approximated::<F>(|a| a.sqrt().recip()),
        "div_fixup" | "div_fixup_legacy" => each(division::fix_up::<F>),
        _ => return extremes::operation::<F>(stem),
    })
}

/// Operations that have no double-precision form.
fn narrow_only<F: Float>(stem: &str) -> Option<Lanewise> {
    Some(match stem {
        "sub" => sum::<F>(|a, b| (a, -b)),
        "subrev" => sum::<F>(|a, b| (-a, b)),
        "fmamk" => fma::<F>().form(Form::Literal(1)),
        "fmaak" => fma::<F>().form(Form::Literal(2)),
        "mad" | "mad_legacy" => mad::<F>(),
        "mac" => mad::<F>().form(Form::Accumulate),
        "madmk" => mad::<F>().form(Form::Literal(1)),
        "madak" => mad::<F>().form(Form::Literal(2)),
        "min3" => each(|a: F, b, c| min(min(a, b), c)),
        "max3" => each(|a: F, b, c| max(max(a, b), c)),
        "med3" => each(|a: F, b: F, c: F| {
            if a.nan() || b.nan() || c.nan() {
                min(min(a, b), c)
            } else {
                max(min(a, b), min(max(a, b), c))
            }
        }),
        "exp" | "exp_legacy" => approximated::<F>(f64::exp2),
        "log" | "log_legacy" => approximated::<F>(f64::log2),
        "sin" => of_one::<F>(trig::sin),
        "cos" => of_one::<F>(trig::cos),
        _ => return None,
    })
}

fn of_one<F: Float>(function: impl Fn(f64) -> f64 + Copy + Send + Sync + 'static) -> Lanewise {
    each(move |a: F| F::narrow(function(a.widen())))
}

/// In single precision, these have no denormals in any mode.
fn approximated<F: Float>(
    function: impl Fn(f64) -> f64 + Copy + Send + Sync + 'static,
) -> Lanewise {
    let flush = |a: F| if F::BITS == 32 { a.flushed() } else { a };
    each(move |a: F| flush(F::narrow(function(flush(a).widen()))))
}

/// Adds the two terms that `signs` makes of the operands.
fn sum<F: Float>(
    signs: impl Fn(f64, f64) -> (f64, f64) + Copy + Send + Sync + 'static,
) -> Lanewise {
    each(move |a: F, b: F| {
        let (a, b) = signs(a.widen(), b.widen());
        F::narrow(a + b)
    })
    .directed(|rounding| {
        move |a: F, b: F| {
            let (a, b) = signs(a.widen(), b.widen());
            exact::fma::<F>(a, 1.0, b, 0, rounding)
        }
    })
}

fn fma<F: Float>() -> Lanewise {
    each(F::fused).directed(|rounding| {
        move |a: F, b: F, c: F| exact::fma::<F>(a.widen(), b.widen(), c.widen(), 0, rounding)
    })
}

/// Rounds the product as well as the sum, and has no denormals in any mode.
fn mad<F: Float>() -> Lanewise {
    let wide = |a: F| a.flushed().widen();
    each(move |a: F, b: F, c: F| F::narrow(wide(F::narrow(wide(a) * wide(b))) + wide(c)).flushed())
        .directed(|rounding| {
            move |a: F, b: F, c: F| {
                let product = exact::multiply(wide(a), wide(b), rounding);
                exact::fma::<F>(wide(product), 1.0, wide(c), 0, rounding).flushed()
            }
        })
}

fn ldexp<F: Float, Power: Integer>() -> Lanewise {
    each(|a: F, power: Power| a.scaled(power.into() as i32)).directed(|rounding| {
        move |a: F, power: Power| exact::scale::<F>(a.widen(), power.into() as i32, rounding)
    })
}

fn last_division_step<F: Float>() -> Lanewise {
    each(|a: F, b, c, scaled| division::last_step(a, b, c, scaled, Rounding::Nearest)).directed(
        |rounding| move |a: F, b, c, scaled| division::last_step(a, b, c, scaled, rounding),
    )
}

/// A significand in [0.5, 1) and an exponent. Zero, infinity and NaN stay, with exponent 0.
#[inline(always)]
fn frexp<F: Float>(a: F) -> (F, i32) {
    if a.magnitude() == 0 || a.magnitude() >= F::INFINITY {
        return (a, 0);
    }
    let shift = a
        .magnitude()
        .leading_zeros()
        .saturating_sub(63 - F::FRACTION);
    let fraction = a.magnitude() << shift & ((1 << F::FRACTION) - 1);
    let significand = a.bits() & F::SIGN | ((F::BIAS - 1) as u64) << F::FRACTION | fraction;
    (
        F::with_bits(significand),
        a.exponent().max(1) - shift as i32 - (F::BIAS - 1),
    )
}

/// Zero times anything is zero, even infinity and NaN.
#[inline(always)]
fn legacy_product(a: f32, b: f32) -> f32 {
    if a == 0.0 || b == 0.0 { 0.0 } else { a * b }
}

fn legacy_fma() -> Lanewise {
    each(|a: f32, b: f32, c: f32| {
        if a == 0.0 || b == 0.0 {
            0.0 + c
        } else {
            a.mul_add(b, c)
        }
    })
}

/// The face of a cube map, the two coordinates on it, and twice the major axis.
fn cube_map(x: f32, y: f32, z: f32) -> [f32; 4] {
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        if z < 0.0 {
            [5.0, -x, -y, 2.0 * z]
        } else {
            [4.0, x, -y, 2.0 * z]
        }
    } else if y.abs() >= x.abs() {
        if y < 0.0 {
            [3.0, x, -z, 2.0 * y]
        } else {
            [2.0, x, z, 2.0 * y]
        }
    } else if x < 0.0 {
        [1.0, z, -y, 2.0 * x]
    } else {
        [0.0, -z, -y, 2.0 * x]
    }
}
