//! Host accesses to memory that other threads and processes use at the same time.
//!
//! Each is one volatile access, so an aligned value of up to 16 bytes is never torn.

use std::arch::x86_64::__m128i;
use std::mem::transmute;
use std::sync::atomic::{Ordering, compiler_fence};

#[derive(Clone, Copy)]
#[repr(C, packed)]
struct Unaligned<T>(T);

/// # Safety
///
/// The bytes at `pointer` must be readable.
#[inline(always)]
pub unsafe fn read<T: Copy>(pointer: *mut u8) -> T {
    // SAFETY: the caller's promise; the wrapper needs no alignment.
    unsafe { pointer.cast::<Unaligned<T>>().read_volatile().0 }
}

/// # Safety
///
/// The bytes at `pointer` must be writable.
#[inline(always)]
pub unsafe fn write<T: Copy>(pointer: *mut u8, value: T) {
    // SAFETY: the caller's promise; the wrapper needs no alignment.
    unsafe {
        pointer
            .cast::<Unaligned<T>>()
            .write_volatile(Unaligned(value))
    }
}

/// # Safety
///
/// The 16 bytes at `pointer` must be readable.
#[inline(always)]
pub unsafe fn read_quad(pointer: *mut u8) -> [u32; 4] {
    // SAFETY: the caller's promise; both types are 16 plain bytes.
    unsafe { transmute(read::<__m128i>(pointer)) }
}

/// # Safety
///
/// The 16 bytes at `pointer` must be writable.
#[inline(always)]
pub unsafe fn write_quad(pointer: *mut u8, words: [u32; 4]) {
    // SAFETY: the caller's promise; both types are 16 plain bytes.
    unsafe { write(pointer, transmute::<[u32; 4], __m128i>(words)) }
}

/// Copies up to 64 words, none of which is torn if it is aligned.
///
/// # Safety
///
/// So many words must be readable at `from` and writable at `to`.
#[inline(always)]
pub unsafe fn copy_words(from: *mut u8, to: *mut u8, count: usize) {
    type Eight = [u32; 8];
    // SAFETY: the caller's promise.
    unsafe {
        for offset in (0..count.min(64) / 8).map(|group| 32 * group) {
            // The barrier keeps the compiler from calling `memcpy`, which may copy bytewise.
            compiler_fence(Ordering::Release);
            to.add(offset)
                .cast::<Eight>()
                .write_unaligned(from.add(offset).cast::<Eight>().read_unaligned());
        }
        for offset in (count & !7..count).map(|word| 4 * word) {
            write(to.add(offset), read::<u32>(from.add(offset)));
        }
    }
}
