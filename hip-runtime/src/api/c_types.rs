//! Rust views of the pointers and small structures that C passes.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;

use crate::error::{Result, ensure, error};

/// A host or device pointer that HIP itself only compares and adds to.
pub type Address = u64;

/// A pointer to where a result goes.
#[repr(transparent)]
pub struct Out<'a, T>(Option<&'a mut MaybeUninit<T>>);

impl<'a, T> Out<'a, T> {
    pub fn none() -> Self {
        Self(None)
    }

    pub fn to(place: &'a mut T) -> Self {
        // SAFETY: the layouts are the same, and only whole values are ever written through an `Out`.
        Self(Some(unsafe { &mut *std::ptr::from_mut(place).cast() }))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        self.0.is_none()
    }

    #[inline]
    pub fn check(&self) -> Result {
        ensure!(!self.is_null(), InvalidValue, "a pointer for the result is null");
        Ok(())
    }

    /// Stores what `make` returns. It does not run for a null pointer, so nothing can leak.
    #[inline(always)]
    pub fn fill(self, make: impl FnOnce() -> Result<T>) -> Result {
        self.check()?;
        self.offer(make()?);
        Ok(())
    }

    #[inline]
    pub fn set(self, value: T) -> Result {
        self.fill(|| Ok(value))
    }

    /// Stores a result that the caller may not want.
    #[inline]
    pub fn offer(self, value: T) {
        if let Some(place) = self.0 {
            place.write(value);
        }
    }

    /// Stores a value for the case that the call then fails.
    #[inline]
    pub fn preset(mut self, value: T) -> Self {
        if let Some(place) = &mut self.0 {
            place.write(value);
        }
        self
    }
}

/// A structure that the call cannot do without.
#[inline]
pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| error!(InvalidValue, "the pointer to {name} is null"))
}

/// For flags that HIP reserves.
pub fn no_flags(flags: impl Into<u64>) -> Result {
    ensure!(flags.into() == 0, InvalidValue, "the flags must be 0");
    Ok(())
}

/// Runs `body` with a descriptor of the application's.
pub fn lend<T>(fd: c_int, body: impl FnOnce(BorrowedFd<'_>) -> Result<T>) -> Result<T> {
    // SAFETY: asking for a descriptor's flags has no effect.
    let is_open = unsafe { libc::fcntl(fd, libc::F_GETFD) } >= 0;
    ensure!(is_open, InvalidValue, "descriptor {fd} is not open");
    // SAFETY: it is open, and the caller keeps it so during the call.
    body(unsafe { BorrowedFd::borrow_raw(fd) })
}

/// A C string. Only C can make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*const c_char);

impl Text {
    pub fn get<'a>(self, name: &str) -> Result<&'a CStr> {
        let text = self.get_even_empty(name)?;
        ensure!(!text.is_empty(), InvalidValue, "{name} is empty");
        Ok(text)
    }

    pub fn get_even_empty<'a>(self, name: &str) -> Result<&'a CStr> {
        ensure!(!self.0.is_null(), InvalidValue, "{name} is null");
        // SAFETY: HIP's contract for a string argument.
        Ok(unsafe { CStr::from_ptr(self.0) })
    }
}

/// An array whose length is another argument. Only C can make one.
#[repr(transparent)]
pub struct Array<T>(*mut T);

impl<T> Clone for Array<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Array<T> {}

impl<T> Array<T> {
    /// For handing C an array that the runtime keeps.
    pub fn of(values: &[T]) -> Self {
        Self(if values.is_empty() { std::ptr::null_mut() } else { values.as_ptr().cast_mut() })
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    fn check(self, length: usize, name: &str) -> Result {
        ensure!(!self.0.is_null(), InvalidValue, "{name} is null");
        ensure!(
            length <= isize::MAX as usize / size_of::<T>(),
            InvalidValue,
            "{name} cannot have {length} elements"
        );
        Ok(())
    }

    pub fn get<'a>(self, length: usize, name: &str) -> Result<&'a [T]> {
        if length == 0 {
            return Ok(&[]);
        }
        self.check(length, name)?;
        // SAFETY: HIP's contract for an array and its length.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }

    /// Writes at most `capacity` values, and returns how many.
    pub fn write(self, capacity: usize, name: &str, values: impl IntoIterator<Item = T>) -> Result<usize> {
        self.check(capacity, name)?;
        // SAFETY: HIP's contract for an array and its length.
        Ok((0..capacity)
            .zip(values)
            .map(|(index, value)| unsafe { self.0.add(index).write_unaligned(value) })
            .count())
    }

    pub fn cast<U>(self) -> Array<U> {
        Array(self.0.cast())
    }
}

impl Array<u8> {
    /// Writes as much of `text` as fits, and a NUL.
    pub fn write_text(self, capacity: i32, text: &str) -> Result {
        ensure!(capacity > 0, InvalidValue, "the buffer's length is {capacity}");
        self.write(capacity as usize, "the buffer", text.bytes().take(capacity as usize - 1).chain([0]))
            .map(drop)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Dim3(pub [u32; 3]);

#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct PitchedPointer {
    pub ptr: Address,
    pub pitch: u64,
    pub xsize: u64,
    pub ysize: u64,
}

/// `hipExtent` and `hipPos`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Size3(pub [u64; 3]);

impl From<Size3> for hsa_backend::Extent {
    fn from(Size3([width, height, depth]): Size3) -> Self {
        Self { width, height, depth }
    }
}

/// `hipMemLocation`.
#[repr(C)]
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    pub const DEVICE: u32 = 1;

    pub fn of(device: usize) -> Self {
        Self { kind: Self::DEVICE, id: device as i32 }
    }

    pub fn device(self) -> Result<i32> {
        ensure!(
            self.kind == Self::DEVICE,
            InvalidValue,
            "the location's type is {}, not hipMemLocationTypeDevice",
            self.kind
        );
        Ok(self.id)
    }
}

/// `hipMemoryType`, whose values changed with HIP 6.
#[derive(Clone, Copy, PartialEq)]
pub enum MemoryType {
    Host,
    Device,
    Managed,
    Array,
    Unified,
}

impl MemoryType {
    pub fn code(self) -> u32 {
        let codes = if super::abi() < 6 { [0, 1, 4, 2, 3] } else { [1, 2, 3, 10, 11] };
        codes[self as usize]
    }

    pub fn from_code(code: u32) -> Result<Self> {
        let all = [Self::Host, Self::Device, Self::Managed, Self::Array, Self::Unified];
        all.into_iter()
            .find(|known| known.code() == code)
            .ok_or_else(|| error!(InvalidValue, "{code} is not a hipMemoryType"))
    }
}
