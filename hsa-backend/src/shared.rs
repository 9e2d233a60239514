//! Access to memory that a GPU reads or writes while the CPU does.

use std::sync::atomic::{AtomicU32, AtomicU64};

use device_rocm::Buffer;

/// A layout for memory that is shared with a GPU.
///
/// # Safety
/// The type must be valid for any bytes, and consist only of atomics, so that the GPU's writes to
/// it are no data race.
pub unsafe trait Shared {}

// SAFETY: an atomic.
unsafe impl Shared for AtomicU32 {}
// SAFETY: an atomic.
unsafe impl Shared for AtomicU64 {}
// SAFETY: arrays have no padding.
unsafe impl<T: Shared, const N: usize> Shared for [T; N] {}

/// `count` values at `offset` of a buffer in host memory.
#[inline]
pub fn slice<T: Shared>(buffer: &Buffer, offset: u64, count: usize) -> &[T] {
    assert!(
        offset + (count * size_of::<T>()) as u64 <= buffer.size()
            && offset.is_multiple_of(align_of::<T>() as u64)
    );
    // SAFETY: in bounds and aligned as checked, mapped while `buffer` lives, and `T: Shared`.
    unsafe { std::slice::from_raw_parts((buffer.address() + offset) as *const T, count) }
}

/// The value at `offset` of a buffer in host memory.
#[inline]
pub fn view<T: Shared>(buffer: &Buffer, offset: u64) -> &T {
    &slice(buffer, offset, 1)[0]
}

/// The address at which a GPU finds `value`.
#[inline]
pub fn address_of<T: Shared>(value: &T) -> u64 {
    std::ptr::from_ref(value) as u64
}

/// Starts to bring a value's cache line to this CPU, for writing.
#[inline(always)]
pub fn prepare_to_write<T: Shared>(value: &T) {
    // SAFETY: a prefetch changes no memory and never faults.
    unsafe { std::arch::asm!("prefetchw [{}]", in(reg) value, options(readonly, nostack, preserves_flags)) };
}
