//! The record of a call's arguments: each parameter's name with its value.

use std::fmt;

use crate::handles::Handle;

/// One argument as C passed it. No pointer is followed, so a record is safe to make of any call.
pub enum Value {
    Signed(i64),
    Unsigned(u64),
    Float(f32),
    Pointer(u64),
    /// A `dim3` or an extent.
    Triple([u64; 3]),
    /// A `hipMemLocation`.
    Location {
        kind: u32,
        id: i32,
    },
    /// A `hipPitchedPtr`.
    Pitched {
        address: u64,
        pitch: u64,
    },
    /// What must not be shown, such as the secret in an IPC handle.
    Hidden,
}

/// A type that can stand in the C signature of a call.
pub trait Argument {
    fn value(&self) -> Value;
}

macro_rules! numbers {
    ($variant:ident: $($number:ty),*) => {$(
        impl Argument for $number {
            fn value(&self) -> Value {
                Value::$variant(*self as _)
            }
        }
    )*};
}

numbers!(Signed: i32);
numbers!(Unsigned: bool, u8, u16, u32, u64, usize);
numbers!(Float: f32);

impl<T> Argument for Handle<T> {
    fn value(&self) -> Value {
        Value::Pointer(self.0)
    }
}

impl<T> Argument for Option<&T> {
    fn value(&self) -> Value {
        Value::Pointer(self.map_or(0, |target| std::ptr::from_ref(target) as u64))
    }
}

impl<A> Argument for Option<extern "C" fn(A)> {
    fn value(&self) -> Value {
        Value::Pointer(self.map_or(0, |function| function as usize as u64))
    }
}

impl<A, B, C> Argument for Option<extern "C" fn(A, B, C)> {
    fn value(&self) -> Value {
        Value::Pointer(self.map_or(0, |function| function as usize as u64))
    }
}

impl<A, B, C, R> Argument for Option<unsafe extern "C" fn(A, B, C) -> R> {
    fn value(&self) -> Value {
        Value::Pointer(self.map_or(0, |function| function as usize as u64))
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Signed(number) => write!(f, "{number}"),
            Self::Unsigned(number) => write!(f, "{number}"),
            Self::Float(number) => write!(f, "{number}"),
            Self::Pointer(0) => f.write_str("null"),
            Self::Pointer(address) => write!(f, "{address:#x}"),
            Self::Triple([x, y, z]) => write!(f, "{{{x}, {y}, {z}}}"),
            Self::Location { kind, id } => write!(f, "{{type={kind}, id={id}}}"),
            Self::Pitched { address, pitch } => write!(f, "{{ptr={address:#x}, pitch={pitch}}}"),
            Self::Hidden => f.write_str("{..}"),
        }
    }
}
