//! The Rust types in which operations are written, and the operand kind that each stands for.

use crate::operand::Kind;

/// A type that lives in one or two registers.
pub trait Value: Copy + Send + Sync + 'static {
    const KIND: Kind;

    /// Ignores the bits above the type's width.
    fn with_bits(bits: u64) -> Self;

    /// Zero above the type's width.
    fn bits(self) -> u64;
}

/// A half-precision float, by its bits.
#[derive(Clone, Copy, Debug)]
pub struct Half(pub u16);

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
