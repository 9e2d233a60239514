//! Host accesses to memory that other threads and processes use at the same time.
//!
//! Each is one volatile access, so an aligned value of up to 8 bytes is never torn.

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
    unsafe { pointer.cast::<Unaligned<T>>().write_volatile(Unaligned(value)) }
}
