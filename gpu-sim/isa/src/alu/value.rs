//! The Rust types in which operations are written, and the operand kind that each stands for.

use crate::float::Half;
use crate::operation::Kind;

/// A type that lives in one or two registers.
pub trait Value: Copy + Send + Sync + 'static {
    const KIND: Kind;

    /// Ignores the bits above the type's width.
    fn with_bits(bits: u64) -> Self;

    /// Zero above the type's width.
    fn bits(self) -> u64;
}

/// The number of the lane in which an operation is running.
#[derive(Clone, Copy)]
pub struct LaneId(pub u32);

/// Two halves in one register, the lower first.
#[derive(Clone, Copy)]
pub struct Halves(pub Half, pub Half);

macro_rules! values {
    ($($type:ty: $kind:ident, |$bits:pat_param| $from:expr, |$value:pat_param| $to:expr;)*) => {$(
        impl Value for $type {
            const KIND: Kind = Kind::$kind;

            #[inline(always)]
            fn with_bits($bits: u64) -> Self {
                $from
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                let $value = self;
                $to
            }
        }
    )*};
}

values! {
    (): None, |_| {}, |()| 0;
    bool: Mask, |bits| bits != 0, |value| value.into();
    u16: B16, |bits| bits as u16, |value| value.into();
    i16: B16, |bits| bits as i16, |value| (value as u16).into();
    u32: B32, |bits| bits as u32, |value| value.into();
    i32: B32, |bits| bits as i32, |value| (value as u32).into();
    u64: B64, |bits| bits, |value| value;
    i64: I64, |bits| bits as i64, |value| value as u64;
    Half: F16, |bits| Half(bits as u16), |value| value.0.into();
    f32: F32, |bits| f32::from_bits(bits as u32), |value| value.to_bits().into();
    f64: F64, |bits| f64::from_bits(bits), |value| value.to_bits();
    LaneId: LaneId, |bits| LaneId(bits as u32), |value| value.0.into();
    Halves: PackedF16, |bits| Halves(Half(bits as u16), Half((bits >> 16) as u16)),
        |value| value.0.bits() | value.1.bits() << 16;
}

/// What an operation returns: a value, or a value and a flag (a carry, a comparison or SCC).
pub trait Output {
    const RESULT: Kind;
    const HAS_FLAG: bool;

    fn split(self) -> (u64, bool);
}

impl<V: Value> Output for V {
    const RESULT: Kind = V::KIND;
    const HAS_FLAG: bool = false;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.bits(), false)
    }
}

impl<V: Value> Output for (V, bool) {
    const RESULT: Kind = V::KIND;
    const HAS_FLAG: bool = true;

    #[inline(always)]
    fn split(self) -> (u64, bool) {
        (self.0.bits(), self.1)
    }
}

/// An integer type, for operations that exist at several widths.
pub trait Integer: Value + Ord + Into<i64> {
    const RANGE: (i64, i64);

    /// The nearest value that the type has.
    #[inline(always)]
    fn saturate(wide: i64) -> Self {
        Self::with_bits(wide.clamp(Self::RANGE.0, Self::RANGE.1) as u64)
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            const RANGE: (i64, i64) = (<$type>::MIN as i64, <$type>::MAX as i64);
        }
    )*};
}
integers!(u16, i16, u32, i32);

/// A function of one lane that can be called with up to four operands.
///
/// `Operands` only tells the implementations apart. It is inferred from a closure's parameters.
pub trait Function<Operands>: Send + Sync + 'static {
    const SOURCES: [Kind; 4];
    type Output: Output;

    fn apply(&self, operands: [u64; 4]) -> Self::Output;
}

macro_rules! function {
    ([$($type:ident $index:tt),*] $($unused:ident)*) => {
        impl<F, R: Output, $($type: Value),*> Function<($($type,)*)> for F
        where
            F: Fn($($type),*) -> R + Send + Sync + 'static,
        {
            const SOURCES: [Kind; 4] = [$($type::KIND,)* $(Kind::$unused),*];
            type Output = R;

            #[inline(always)]
            fn apply(&self, operands: [u64; 4]) -> R {
                self($($type::with_bits(operands[$index])),*)
            }
        }
    };
}
function!([A 0] None None None);
function!([A 0, B 1] None None);
function!([A 0, B 1, C 2] None);
function!([A 0, B 1, C 2, D 3]);
