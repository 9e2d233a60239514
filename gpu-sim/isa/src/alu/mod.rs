//! Arithmetic, scalar and vector.
//!
//! Each module turns a name without its `s_` or `v_` into an operation, or gives `None`.

mod compare;
mod convert;
mod cross_lane;
mod element;
mod extremes;
mod float;
mod function;
mod integer;
mod kernel;
mod lanewise;
mod matrix;
mod modifiers;
mod packed;
mod plain;
mod scalar;
mod tile;

pub use scalar::operation as scalar;

use crate::instruction::Operation;
use crate::operand::Form;
use kernel::Lanewise;

/// The operation called `v_{name}`.
pub fn vector(name: &str) -> Option<Operation> {
    if let Some(name) = name.strip_prefix("s_") {
        return Some(
            lanewise(name)?
                .into_scalar_operation()
                .form(Form::ScalarResult),
        );
    }
    lanewise(name)
        .map(Lanewise::into_operation)
        .or_else(|| packed::operation(name))
        .or_else(|| cross_lane::operation(name))
        .or_else(|| matrix::operation(name))
        .or_else(|| tile::operation(name))
}

fn lanewise(name: &str) -> Option<Lanewise> {
    [
        compare::operation,
        integer::operation,
        float::operation,
        convert::operation,
        packed::dot_or_mix,
    ]
    .into_iter()
    .find_map(|find| find(name))
}
