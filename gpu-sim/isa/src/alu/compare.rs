//! `v_cmp` and `v_cmpx`.

use std::cmp::Ordering;

use super::kernel::{Lanewise, each};
use crate::float::Float;
use crate::operand::Form;
use crate::value::{Half, Value};

/// A condition's index has a bit for each relation that satisfies it: less, equal, greater and
/// unordered.
const CONDITIONS: [&str; 16] = [
    "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt",
    "tru",
];

/// Which relations satisfy a comparison.
#[derive(Clone, Copy)]
pub struct Condition(u32);

impl Condition {
    pub fn named(name: &str) -> Option<Self> {
        let name = match name {
            "ne" => "lg",
            "t" => "tru",
            other => other,
        };
        CONDITIONS
            .iter()
            .position(|known| *known == name)
            .map(|index| Self(index as u32))
    }

    #[inline(always)]
    pub fn holds<T: PartialOrd>(self, a: T, b: T) -> bool {
        let unordered = a.partial_cmp(&b).is_none();
        let relation = u32::from(a < b)
            | u32::from(a == b) << 1
            | u32::from(a > b) << 2
            | u32::from(unordered) << 3;
        self.0 & relation != 0
    }
}

pub fn operation(name: &str) -> Option<Lanewise> {
    let (prefix, rest) = name.split_once('_')?;
    let form = match prefix {
        "cmp" => Form::Plain,
        "cmpx" => Form::WritesExec,
        _ => return None,
    };
    let (condition, type_name) = rest.split_once('_')?;
    let comparison = match type_name {
        "f16" => floats::<Half, u16>(condition),
        "f32" => floats::<f32, u32>(condition),
        "f64" => floats::<f64, u32>(condition),
        "i16" => integers::<i16>(condition),
        "u16" => integers::<u16>(condition),
        "i32" => integers::<i32>(condition),
        "u32" => integers::<u32>(condition),
        "i64" => integers::<i64>(condition),
        "u64" => integers::<u64>(condition),
        _ => None,
    };
    Some(comparison?.form(form))
}

fn integers<T: Value + Ord>(condition: &str) -> Option<Lanewise> {
    // Each is compiled by itself: these are among the commonest instructions.
    Some(match condition {
        "lt" => each(|a: T, b: T| ((), a < b)),
        "le" => each(|a: T, b: T| ((), a <= b)),
        "eq" => each(|a: T, b: T| ((), a == b)),
        "ne" => each(|a: T, b: T| ((), a != b)),
        "ge" => each(|a: T, b: T| ((), a >= b)),
        "gt" => each(|a: T, b: T| ((), a > b)),
        "f" | "t" => {
            let always = condition == "t";
            each(move |_: T, _: T| ((), always))
        }
        _ => return None,
    })
}

fn floats<F: Float, Classes: Value>(condition: &str) -> Option<Lanewise> {
    if condition == "class" {
        return Some(
            each(|a: F, classes: Classes| ((), classes.bits() >> class(a) & 1 != 0))
                .seeing_denormals(),
        );
    }
    let condition = Condition::named(condition)?;
    Some(each(move |a: F, b: F| {
        ((), condition.holds(a.widen(), b.widen()))
    }))
}

/// Signalling NaN is 0 and quiet NaN 1. From 2 to 9 the classes run from -∞ to +∞.
#[inline(always)]
fn class<F: Float>(value: F) -> u32 {
    let from_zero = match value.magnitude().cmp(&F::INFINITY) {
        Ordering::Greater => return u32::from(!value.signalling()),
        Ordering::Equal => 3,
        Ordering::Less => u32::from(value.magnitude() != 0) + u32::from(value.exponent() != 0),
    };
    if value.negative() {
        5 - from_zero
    } else {
        6 + from_zero
    }
}
