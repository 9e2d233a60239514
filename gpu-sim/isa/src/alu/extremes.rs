//! The float minima and maxima that gfx11 and gfx12 added. They differ in what a NaN does.

use super::kernel::{Lanewise, each};
use crate::float::{Float, max, min};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Nan {
    /// A quiet one loses to a number, and a signalling one wins.
    Ieee,
    /// `min_num`: any loses.
    Loses,
    /// `minimum`: any wins.
    Wins,
}

/// The operation called `v_{stem}_fN`.
pub fn operation<F: Float>(stem: &str) -> Option<Lanewise> {
    let (nan, stem) = match stem.strip_suffix("_num") {
        Some(stem) => (Nan::Loses, stem.to_owned()),
        None if stem.contains("imum") => (Nan::Wins, stem.replace("imum", "")),
        None => (Nan::Ieee, stem.to_owned()),
    };
    let (first, second) = (
        stem.starts_with("max"),
        stem.ends_with("max") || stem == "max3",
    );
    match &*stem {
        "min" | "max" => Some(each(move |a: F, b| pick(nan, first, a, b))),
        "min3" | "max3" | "minmax" | "maxmin" if F::BITS < 64 => Some(each(move |a: F, b, c| {
            pick(nan, second, pick(nan, first, a, b), c)
        })),
        "med3" if F::BITS < 64 => Some(each(move |a: F, b: F, c: F| {
            let any_nan = a.nan() || b.nan() || c.nan();
            pick(
                nan,
                !any_nan,
                pick(nan, false, a, b),
                if any_nan { c } else { min(max(a, b), c) },
            )
        })),
        _ => None,
    }
}

#[inline(always)]
fn pick<F: Float>(nan: Nan, larger: bool, a: F, b: F) -> F {
    let quiet = |value: F| {
        if nan != Nan::Ieee && value.nan() {
            value.quieted()
        } else {
            value
        }
    };
    let (a, b) = (quiet(a), quiet(b));
    match () {
        _ if nan == Nan::Wins && a.nan() => a,
        _ if nan == Nan::Wins && b.nan() => b,
        _ if larger => max(a, b),
        _ => min(a, b),
    }
}
