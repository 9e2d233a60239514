//! A vector register, and loops over its lanes that the compiler turns into host vector code.

use std::ops::{Deref, DerefMut};

/// One 32-bit value per lane. Waves of 32 lanes use the first half.
#[derive(Clone, Copy)]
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
        for (half, values) in self.as_chunks_mut::<32>().0.iter_mut().enumerate().take(extent(mask) / 32) {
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
        let halves = self.as_chunks_mut::<32>().0.iter_mut().zip(from.as_chunks::<32>().0);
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
        let half = |first: usize| (0..32).fold(0, |bits, lane| bits | self[first + lane] << lane);
        let high = if extent(mask) == 64 { half(32) } else { 0 };
        (u64::from(high) << 32 | u64::from(half(0))) & mask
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

/// Visits the lanes of `mask` in ascending order, faster than [`active`] if that is all of them.
#[inline(always)]
pub fn for_each(mask: u64, mut visit: impl FnMut(usize)) {
    if is_whole(mask) {
        for lane in 0..extent(mask) {
            visit(lane);
        }
    } else {
        for lane in active(mask) {
            visit(lane);
        }
    }
}

/// Whether `mask` is exactly the first 32 or 64 lanes.
#[inline(always)]
pub fn is_whole(mask: u64) -> bool {
    mask == u64::MAX || mask == u32::MAX.into()
}

/// Runs `body` as AVX2 and FMA code if the host has them. The closure, and whatever it calls in
/// its loops, must be `#[inline(always)]` to be compiled that way.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    vectorized_into(
        &mut (),
        #[inline(always)]
        |()| body(),
    )
}

/// The same, for a `body` that writes to `output`. As a parameter, that is known to alias nothing.
#[inline(always)]
pub fn vectorized_into<T, R>(output: &mut T, body: impl FnOnce(&mut T) -> R) -> R {
    #[target_feature(enable = "avx2,fma")]
    fn wide<T, R>(output: &mut T, body: impl FnOnce(&mut T) -> R) -> R {
        body(output)
    }
    #[cold]
    #[inline(never)]
    fn baseline<T, R>(output: &mut T, body: impl FnOnce(&mut T) -> R) -> R {
        body(output)
    }
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        // SAFETY: the host has both features.
        unsafe { wide(output, body) }
    } else {
        baseline(output, body)
    }
}
