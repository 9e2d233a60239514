//! The read-modify-write operations of all memory instructions.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use crate::float::{self, Float, brain};
use crate::value::{Half, Value};

/// The new value, from the old one and the instruction's two data.
type Update = fn(u64, u64, u64) -> u64;

#[derive(Clone, Copy)]
pub struct Atomic {
    update: Update,
    /// The registers in a value: 1 or 2.
    pub words: usize,
    pub has_second_data: bool,
    /// Whether it does arithmetic on floats, which PCIe's atomics cannot.
    pub is_on_floats: bool,
}

impl Atomic {
    /// By the name that follows `atomic_` in a buffer, flat or scalar instruction.
    pub fn global(name: &str) -> Option<Self> {
        let untyped = name
            .strip_suffix("_x2")
            .map_or_else(|| Self::named(name, 1), |name| Self::named(name, 2));
        untyped.or_else(|| Self::typed(name))
    }

    /// By a name that ends in its type, such as `min_i64`.
    pub fn typed(name: &str) -> Option<Self> {
        if name.starts_with("pk_") {
            return Self::named(name, 1);
        }
        let (stem, type_name) = name.rsplit_once('_')?;
        let (stem, (class, bits)) = (
            stem.trim_end_matches("_num"),
            type_name.split_at_checked(1)?,
        );
        let name = match (class, stem) {
            ("i", "min" | "max") => format!("s{stem}"),
            ("u", "min" | "max") | ("f", _) => format!("{class}{stem}"),
            (_, "wrxchg") => "swap".into(),
            _ => stem.into(),
        };
        Self::named(&name, bits.parse::<usize>().ok()? / 32)
    }

    fn named(name: &str, words: usize) -> Option<Self> {
        let update = if words == 1 {
            update::<i32, f32>(name)
        } else {
            update::<i64, f64>(name)
        }?;
        Some(Self {
            update,
            words,
            has_second_data: name.contains("cmp") || matches!(name, "mskor" | "wrap"),
            is_on_floats: name.starts_with('f') || name.starts_with("pk_"),
        })
    }

    /// Updates the value at `pointer`, and returns the old one.
    ///
    /// # Safety
    ///
    /// The value must be aligned, readable and writable.
    #[inline]
    pub unsafe fn apply(self, pointer: *mut u8, data: u64, second: u64) -> u64 {
        let new = |old| (self.update)(old, data, second);
        if self.words == 1 {
            // SAFETY: the caller's promise.
            let cell = unsafe { AtomicU32::from_ptr(pointer.cast()) };
            cell.update(SeqCst, SeqCst, |old| new(old.into()) as u32)
                .into()
        } else {
            // SAFETY: the caller's promise.
            unsafe { AtomicU64::from_ptr(pointer.cast()) }.update(SeqCst, SeqCst, new)
        }
    }
}

/// `Signed` and `F` are the types of the value's width. Bits above that width may be left set.
fn update<Signed: Value + Ord, F: Float>(name: &str) -> Option<Update> {
    fn real<F: Float>(bits: u64) -> f64 {
        F::with_bits(bits).widen()
    }
    Some(match name {
        "swap" => |_, data, _| data,
        "add" => |old, data, _| old.wrapping_add(data),
        "sub" => |old, data, _| old.wrapping_sub(data),
        "rsub" => |old, data, _| data.wrapping_sub(old),
        "csub" | "sub_clamp" => |old, data, _| old.saturating_sub(data),
        "cond_sub" => |old, data, _| old.checked_sub(data).unwrap_or(old),
        "inc" => |old, limit, _| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit, _| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        "wrap" => |old, data, refill| old.checked_sub(data).unwrap_or(old.wrapping_add(refill)),
        "umin" => |old, data, _| old.min(data),
        "umax" => |old, data, _| old.max(data),
        "smin" => |old, data, _| Signed::with_bits(old).min(Signed::with_bits(data)).bits(),
        "smax" => |old, data, _| Signed::with_bits(old).max(Signed::with_bits(data)).bits(),
        "and" => |old, data, _| old & data,
        "or" => |old, data, _| old | data,
        "xor" => |old, data, _| old ^ data,
        "mskor" => |old, mask, data| old & !mask | data,
        // Before gfx11, LDS takes the expected value first, and global memory takes it second.
        "cmpswap" => |old, new, expected| if old == expected { new } else { old },
        "cmpst" => |old, expected, new| if old == expected { new } else { old },
        "fcmpswap" => |old, new, expected| {
            if real::<F>(old) == real::<F>(expected) {
                new
            } else {
                old
            }
        },
        "fcmpst" => |old, expected, new| {
            if real::<F>(old) == real::<F>(expected) {
                new
            } else {
                old
            }
        },
        "fadd" => |old, data, _| F::narrow(real::<F>(old) + real::<F>(data)).bits(),
        "fmin" => |old, data, _| float::min(F::with_bits(old), F::with_bits(data)).bits(),
        "fmax" => |old, data, _| float::max(F::with_bits(old), F::with_bits(data)).bits(),
        "pk_add_f16" => |old, data, _| {
            let sum = |shift: u32| {
                Half::narrow(real::<Half>(old >> shift) + real::<Half>(data >> shift)).bits()
                    << shift
            };
            sum(0) | sum(16)
        },
        "pk_add_bf16" => |old, data, _| {
            let sum = |shift: u32| {
                u64::from(brain::narrow(
                    brain::widen((old >> shift) as u16) + brain::widen((data >> shift) as u16),
                )) << shift
            };
            sum(0) | sum(16)
        },
        // Each word is stored, without its top bit, if that bit is set.
        "condxchg32" => |old, data, _| {
            let chosen = (data >> 31 & (1 << 32 | 1)) * u64::from(u32::MAX);
            old & !chosen | data & chosen & !(1 << 63 | 1 << 31)
        },
        _ => return None,
    })
}
