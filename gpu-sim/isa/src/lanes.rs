//! A vector register, and loops over its lanes that the compiler turns into host vector code.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use bytemuck::{Pod, Zeroable};

/// One 32-bit value per lane. Waves of 32 lanes use the first half.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Lanes(pub [u32; 64]);

impl Default for Lanes {
    fn default() -> Self {
        Self::ZERO
    }
}

impl Deref for Lanes {
    type Target = [u32; 64];

    #[inline(always)]
    fn deref(&self) -> &[u32; 64] {
        &self.0
    }
}

impl DerefMut for Lanes {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u32; 64] {
        &mut self.0
    }
}

impl Lanes {
    pub const ZERO: Self = Self([0; 64]);

    /// Each lane's own number.
    pub const IDS: Self = {
        let mut ids = [0; 64];
        let mut lane = 0;
        while lane < 64 {
            ids[lane] = lane as u32;
            lane += 1;
        }
        Self(ids)
    };

    /// Replaces each value by `f(lane, value)`, in at least the lanes of `mask`.
    #[inline(always)]
    pub fn update(&mut self, mask: u64, f: impl Fn(usize, u32) -> u32) {
        for (half, values) in self
            .as_chunks_mut::<32>()
            .0
            .iter_mut()
            .enumerate()
            .take(extent(mask) / 32)
        {
            // A local cannot alias what `f` reads, which lets the compiler use vectors.
            let mut updated = *values;
            for (lane, value) in updated.iter_mut().enumerate() {
                *value = f(32 * half + lane, *value);
            }
            *values = updated;
        }
    }

    /// Puts `value` in at least the lanes of `mask`.
    #[inline(always)]
    pub fn fill_for(&mut self, mask: u64, value: u32) {
        self[..32].fill(value);
        if extent(mask) == 64 {
            self[32..].fill(value);
        }
    }

    /// Copies exactly the lanes of `mask`.
    #[inline(always)]
    pub fn merge(&mut self, from: &Self, mask: u64) {
        let halves = self
            .as_chunks_mut::<32>()
            .0
            .iter_mut()
            .zip(from.as_chunks::<32>().0);
        for ((to, from), mask) in halves.zip([mask as u32, (mask >> 32) as u32]) {
            if mask == u32::MAX {
                *to = *from;
            } else if mask != 0 {
                let from = *from;
                for lane in 0..32 {
                    let chosen = (mask >> lane & 1).wrapping_neg();
                    to[lane] = from[lane] & chosen | to[lane] & !chosen;
                }
            }
        }
    }

    /// The lanes of `mask` that hold 1, where each holds 0 or 1.
    #[inline(always)]
    pub fn ballot(&self, mask: u64) -> u64 {
        let mut ballot = 0;
        for (half, flags) in self
            .as_chunks::<32>()
            .0
            .iter()
            .enumerate()
            .take(extent(mask) / 32)
        {
            let mut bits = 0;
            for (lane, flag) in flags.iter().enumerate() {
                bits |= flag << lane;
            }
            ballot |= u64::from(bits) << (32 * half);
        }
        ballot & mask
    }
}

/// How many lanes a loop must cover to include those of `mask`: 32 or 64.
#[inline(always)]
pub fn extent(mask: u64) -> usize {
    if mask >> 32 == 0 { 32 } else { 64 }
}

/// The lanes of `mask` that pass a test, which may also be applied to others.
#[inline(always)]
pub fn select(mask: u64, test: impl Fn(usize) -> bool) -> u64 {
    let mut passed = Lanes::ZERO;
    passed.update(mask, |lane, _| test(lane).into());
    passed.ballot(mask)
}

/// The lanes of `mask`, in ascending order.
#[inline(always)]
pub fn active(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % 64)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// Visits the lanes of `mask` in ascending order, faster than [`active`] if they are the first few.
#[inline(always)]
pub fn for_each(mask: u64, mut visit: impl FnMut(usize)) {
    let count = leading(mask).unwrap_or(0);
    for group in 0..count / 8 {
        for lane in 0..8 {
            visit(group % 8 * 8 + lane);
        }
    }
    for lane in active(mask & u64::MAX.unbounded_shl(count as u32 & !7)) {
        visit(lane);
    }
}

/// How many lanes `mask` has, if they are the first so many.
#[inline(always)]
pub fn leading(mask: u64) -> Option<usize> {
    (mask & mask.wrapping_add(1) == 0).then(|| mask.trailing_ones() as usize)
}

/// Whether the host has what `for_vector_hosts!` assumes.
#[inline(always)]
pub fn host_has_vectors() -> bool {
    static DETECTED: LazyLock<bool> = LazyLock::new(|| {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("fma")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("lzcnt")
            && is_x86_feature_detected!("popcnt")
    });
    *DETECTED
}

/// Compiles a function, and the closures in it, for hosts with AVX2 and FMA.
macro_rules! for_vector_hosts {
    ($function:item) => {
        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        $function
    };
}
pub(crate) use for_vector_hosts;

/// A function of two parameters that calls `function`, which is `#[inline(always)]`, as vector
/// code.
macro_rules! as_vector_code {
    ($function:path) => {
        |first, second| {
            $crate::lanes::vectorized(
                #[inline(always)]
                || $function(first, second),
            )
        }
    };
}
pub(crate) use as_vector_code;

/// Runs `body` as vector code if the host can. The closure, and whatever it calls in its loops,
/// must be `#[inline(always)]` to be compiled that way.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    for_vector_hosts! {
        fn wide<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
    }
    #[cold]
    #[inline(never)]
    fn baseline<R>(body: impl FnOnce() -> R) -> R {
        body()
    }
    if host_has_vectors() {
        // SAFETY: the host has the features.
        unsafe { wide(body) }
    } else {
        baseline(body)
    }
}
