//! Rust's views of the pointers that C passes.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;

use super::record::{Argument, Value};
use crate::error::{Result, ensure, error};

/// A host or device pointer, as a number. A function that reads or writes through one is `unsafe`.
pub type Address = u64;

/// Where a result goes: null, or a place that can be written for `'a`.
///
/// It is no `&mut`, because C may pass one place twice, as in `hipGraphAddEmptyNode(&n, graph, &n, 1)`.
#[repr(transparent)]
pub struct Out<'a, T> {
    place: *mut T,
    lifetime: PhantomData<&'a mut T>,
}

impl<'a, T> Out<'a, T> {
    pub fn none() -> Self {
        Self { place: std::ptr::null_mut(), lifetime: PhantomData }
    }

    pub fn to(place: &'a mut T) -> Self {
        Self { place, lifetime: PhantomData }
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        self.place.is_null()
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
    pub fn offer(&self, value: T) {
        if !self.is_null() {
            // SAFETY: the type's invariant. It came from a `&mut`, or from C under HIP's contract.
            unsafe { self.place.write_unaligned(value) };
        }
    }

    /// Stores a value for the case that the call then fails.
    #[inline]
    pub fn preset(self, value: T) -> Self {
        self.offer(value);
        self
    }
}

/// A place that the call reads and then writes: null, or holding a `T` for `'a`. Only C can make one.
#[repr(transparent)]
pub struct InOut<'a, T>(Out<'a, T>);

impl<T: Copy> InOut<'_, T> {
    pub fn read(&self, name: &str) -> Result<T> {
        ensure!(!self.0.is_null(), InvalidValue, "the pointer to {name} is null");
        // SAFETY: the type's invariant, which is HIP's contract for such an argument.
        Ok(unsafe { self.0.place.read_unaligned() })
    }

    pub fn write(&self, value: T) {
        self.0.offer(value);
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

impl<T> Argument for Out<'_, T> {
    fn value(&self) -> Value {
        Value::Pointer(self.place as u64)
    }
}

impl<T> Argument for InOut<'_, T> {
    fn value(&self) -> Value {
        self.0.value()
    }
}

impl<T> Argument for Array<T> {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}

impl Argument for Text {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}
