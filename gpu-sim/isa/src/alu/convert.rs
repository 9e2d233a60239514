//! Vector conversions. As in Rust, a float that an integer cannot hold saturates, and NaN is 0.

use super::kernel::{Lanewise, each};
use crate::float::Float;
use crate::float::byte::ByteFloat;
use crate::float::exact::{self, Rounding};
use crate::operand::Form;
use crate::value::{Half, Halves, Integer, Value};

pub fn operation(name: &str) -> Option<Lanewise> {
    Some(match name {
        "cvt_f16_f32" => to_float::<f32, Half>(f64::from),
        "cvt_f32_f64" => to_float::<f64, f32>(f64::from),
        "cvt_f16_i16" => to_float::<i16, Half>(f64::from),
        "cvt_f16_u16" => to_float::<u16, Half>(f64::from),
        "cvt_f32_i32" => to_float::<i32, f32>(f64::from),
        "cvt_f32_u32" => to_float::<u32, f32>(f64::from),
        "cvt_f32_f16" => each(|a: Half| a.widen() as f32),
        "cvt_f64_f32" => each(|a: f32| f64::from(a)),
        "cvt_f64_i32" => each(|a: i32| f64::from(a)),
        "cvt_f64_u32" => each(|a: u32| f64::from(a)),
        "cvt_off_f32_i4" => each(|a: i32| (a << 28 >> 28) as f32 / 16.0),
        "cvt_f32_ubyte0" | "cvt_f32_ubyte1" | "cvt_f32_ubyte2" | "cvt_f32_ubyte3" => {
            let byte: u32 = name["cvt_f32_ubyte".len()..].parse().ok()?;
            each(move |a: u32| f32::from(a.wrapping_shr(8 * byte) as u8))
        }

        "cvt_i16_f16" => each(|a: Half| a.widen() as i16),
        "cvt_u16_f16" => each(|a: Half| a.widen() as u16),
        "cvt_i32_f32" => each(|a: f32| a as i32),
        "cvt_u32_f32" => each(|a: f32| a as u32),
        "cvt_i32_f64" => each(|a: f64| a as i32),
        "cvt_u32_f64" => each(|a: f64| a as u32),
        "cvt_flr_i32_f32" => each(|a: f32| a.floor() as i32),
        "cvt_rpi_i32_f32" => each(|a: f32| (f64::from(a) + 0.5).floor() as i32),
        "cvt_norm_i16_f16" => each(signed_normal::<Half>),
        "cvt_norm_u16_f16" => each(unsigned_normal::<Half>),

        "pack_b32_f16" => each(Halves),
        "cvt_pkrtz_f16_f32" => {
            pack(|a: f32| exact::scale::<Half>(a.into(), 0, Rounding::TowardZero))
        }
        "cvt_pknorm_i16_f32" => pack(signed_normal::<f32>),
        "cvt_pknorm_u16_f32" => pack(unsigned_normal::<f32>),
        "cvt_pknorm_i16_f16" => pack(signed_normal::<Half>),
        "cvt_pknorm_u16_f16" => pack(unsigned_normal::<Half>),
        "cvt_pk_i16_i32" => pack(|a: i32| i16::saturate(a.into())),
        "cvt_pk_u16_u32" => pack(|a: u32| u16::saturate(a.into())),
        "cvt_pk_i16_f32" => pack(|a: f32| a as i16),
        "cvt_pk_u16_f32" => pack(|a: f32| a as u16),
        "cvt_i32_i16" => each(|a: i16| i32::from(a)),
        "cvt_u32_u16" => each(|a: u16| u32::from(a)),
        "cvt_pk_u8_f32" => each(insert_byte),
        "cvt_pkaccum_u8_f32" => each(insert_byte).form(Form::Accumulate),
        "sat_pk_u8_i16" => {
            each(|a: i32| ((a << 16 >> 16).clamp(0, 255) | (a >> 16).clamp(0, 255) << 8) as u16)
        }
        _ => return byte_floats(name),
    })
}

fn byte_floats(name: &str) -> Option<Lanewise> {
    let parts: Vec<_> = name.strip_prefix("cvt_")?.split('_').collect();
    let format = parts.iter().find_map(|part| ByteFloat::named(part))?;
    let widen = move |bits: u32| format.widen(bits as u8) as f32;
    Some(match parts[..] {
        ["f32", _] => each(widen).form(Form::ByteSource),
        ["pk", "f32", _] => {
            each(move |a: u16| widen(a.into()).bits() | widen(u32::from(a) >> 8).bits() << 32)
        }
        ["pk", _, "f32"] => {
            each(move |a: f32, b: f32| u16::from_le_bytes([a, b].map(|value| format.narrow(value))))
        }
        ["sr", _, "f32"] => {
            each(move |a, random| u32::from(format.narrow_stochastically(a, random)))
                .form(Form::ByteResult)
        }
        _ => return None,
    })
}

/// A conversion that may have to round.
fn to_float<From: Value, To: Float>(
    widen: impl Fn(From) -> f64 + Copy + Send + Sync + 'static,
) -> Lanewise {
    each(move |a| To::narrow(widen(a)))
        .directed(|rounding| move |a| exact::scale::<To>(widen(a), 0, rounding))
}

/// Converts two sources into the halves of one register.
fn pack<From: Value, To: Value>(
    convert: impl Fn(From) -> To + Copy + Send + Sync + 'static,
) -> Lanewise {
    each(move |low, high| (convert(low).bits() | convert(high).bits() << 16) as u32)
}

fn signed_normal<F: Float>(a: F) -> i16 {
    (a.widen().clamp(-1.0, 1.0) * 32767.0).round_ties_even() as i16
}

fn unsigned_normal<F: Float>(a: F) -> u16 {
    (a.widen() * 65535.0).round_ties_even() as u16
}

fn insert_byte(a: f32, position: u32, word: u32) -> u32 {
    let shift = position % 4 * 8;
    word & !(255 << shift) | u32::from(a.round_ties_even() as u8) << shift
}
