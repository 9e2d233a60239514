//! Access to memory that a GPU reads or writes while the CPU does.
//!
//! The CPU sees such memory only as atomics. Its orderings then constrain the compiler and the CPU
//! as they would between two threads. The memory is uncached on the GPU's side, so the GPU sees the
//! stores in that order too.

use std::sync::atomic::{AtomicU32, AtomicU64};

use device_rocm::{Buffer, Caching, Vm};

/// A layout for memory that is shared with a GPU.
///
/// # Safety
///
/// The type must be valid for any bytes, and consist only of atomics, so that the GPU's writes to
/// it are no data race.
pub unsafe trait Shared {}

// SAFETY: it is an atomic.
unsafe impl Shared for AtomicU32 {}
// SAFETY: it is an atomic.
unsafe impl Shared for AtomicU64 {}
// SAFETY: an array holds nothing but its elements.
unsafe impl<T: Shared, const N: usize> Shared for [T; N] {}

/// Makes [`GpuVisibleMemory`] of a given size that every GPU maps.
pub type AllocateShared = Box<dyn Fn(u64) -> device_rocm::Result<GpuVisibleMemory> + Send + Sync>;

/// Zeroed host memory that the CPU and a GPU can both read and write, at one address.
pub struct GpuVisibleMemory {
    address: u64,
    size: u64,
    _owner: Box<dyn Send + Sync>,
}

impl GpuVisibleMemory {
    /// Uncached GTT memory on each of `vms`, which must not be empty.
    pub fn new(vms: &[&'static Vm], size: u64) -> device_rocm::Result<Self> {
        let buffer = Buffer::gtt_on_all(vms, size, Caching::Uncached)?;
        Ok(Self {
            address: buffer.address(),
            size: buffer.size(),
            _owner: Box::new(buffer),
        })
    }

    /// Memory that no GPU maps.
    #[cfg(any(test, feature = "testing"))]
    pub fn without_gpu(size: u64) -> device_rocm::Result<Self> {
        let mapping = device_rocm::Mapping::anonymous(size, device_rocm::PAGE)?;
        Ok(Self {
            address: mapping.address(),
            size: mapping.size(),
            _owner: Box::new(mapping),
        })
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    /// `count` values at `offset`.
    pub fn slice<T: Shared>(&self, offset: u64, count: usize) -> &[T] {
        // SAFETY: both constructors map the range for the CPU, and `self` keeps it mapped.
        unsafe { slice_within(self.address, self.size, offset, count) }
    }

    /// The value at `offset`.
    pub fn get<T: Shared>(&self, offset: u64) -> &T {
        &self.slice(offset, 1)[0]
    }
}

/// `count` values at `offset` of a buffer.
///
/// # Safety
///
/// The CPU must be able to read and write the buffer, as it can GTT and host memory.
pub unsafe fn slice_of_buffer<T: Shared>(buffer: &Buffer, offset: u64, count: usize) -> &[T] {
    // SAFETY: the caller's promise, which holds while `buffer` is borrowed.
    unsafe { slice_within(buffer.address(), buffer.size(), offset, count) }
}

/// # Safety
///
/// The CPU must be able to read and write the `size` bytes at `address`, for `'a`.
unsafe fn slice_within<'a, T: Shared>(
    address: u64,
    size: u64,
    offset: u64,
    count: usize,
) -> &'a [T] {
    let start = address + offset;
    assert!(offset + (count * size_of::<T>()) as u64 <= size);
    assert!(start.is_multiple_of(align_of::<T>() as u64));
    // SAFETY: the values are in bounds and aligned as checked, and `T: Shared` suits any bytes.
    unsafe { std::slice::from_raw_parts(start as *const T, count) }
}

/// The address at which a GPU finds `value`.
pub fn address_of<T: Shared>(value: &T) -> u64 {
    std::ptr::from_ref(value) as u64
}

/// Starts to bring a value's cache line to this CPU, for writing.
pub fn prefetch_for_write<T: Shared>(value: &T) {
    // SAFETY: a prefetch changes no memory and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) value, options(readonly, nostack, preserves_flags))
    };
}

/// Stores two words with one instruction.
///
/// # Safety
///
/// Nobody else may use them meanwhile.
#[inline(always)]
pub unsafe fn store_pair(place: &[AtomicU64; 2], words: &[u64; 2]) {
    // SAFETY: atomics may be written through a shared reference, and the caller rules out a race.
    unsafe { place.as_ptr().cast::<[u64; 2]>().cast_mut().write(*words) };
}
