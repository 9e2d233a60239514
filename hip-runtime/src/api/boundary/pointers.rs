//! Rust's views of the pointers that C passes.
//!
//! An [`Out`], an [`InOut`] or a [`Text`] carries HIP's contract in its type, so using one is safe.
//! An [`Array`] does not know its length, nor always its elements' type, so using one is `unsafe`.

use std::ffi::{CStr, c_char, c_int};
use std::marker::PhantomData;
use std::os::fd::BorrowedFd;

use super::record::{Argument, Value};
use crate::error::{Result, ensure, error};

/// A host or device pointer, as a number. A function that reads or writes through one is `unsafe`.
pub type Address = u64;

/// Where a result goes: null, or a place that can be written for `'a`.
///
/// It is no `&mut`, because C may pass one place twice, as in `hipGraphAddEmptyNode(&n, graph, &n,
/// 1)`.
#[repr(transparent)]
pub struct Out<'a, T> {
    place: *mut T,
    lifetime: PhantomData<&'a mut T>,
}

impl<'a, T> Out<'a, T> {
    pub fn none() -> Self {
        Self {
            place: std::ptr::null_mut(),
            lifetime: PhantomData,
        }
    }

    pub fn to(place: &'a mut T) -> Self {
        Self {
            place,
            lifetime: PhantomData,
        }
    }

    pub fn is_null(&self) -> bool {
        self.place.is_null()
    }

    /// Fails if the pointer is null.
    pub fn check(&self) -> Result {
        ensure!(
            !self.is_null(),
            InvalidValue,
            "a pointer for the result is null"
        );
        Ok(())
    }

    /// Stores what `make` returns. For a null pointer `make` does not run, so nothing can leak.
    #[inline]
    pub fn fill(self, make: impl FnOnce() -> Result<T>) -> Result {
        self.check()?;
        self.offer(make()?);
        Ok(())
    }

    /// Stores a result that the caller must take.
    pub fn set(self, value: T) -> Result {
        self.fill(|| Ok(value))
    }

    /// Stores a result that the caller may not want.
    pub fn offer(&self, value: T) {
        if !self.is_null() {
            // SAFETY: the pointer came from a `&mut`, or from C under HIP's contract.
            unsafe { self.place.write_unaligned(value) };
        }
    }
}

/// A place that the call reads and then writes: null, or holding a `T` for `'a`. Only C can make
/// one.
#[repr(transparent)]
pub struct InOut<'a, T>(Out<'a, T>);

impl<T: Copy> InOut<'_, T> {
    pub fn read(&self, name: &str) -> Result<T> {
        ensure!(
            !self.0.is_null(),
            InvalidValue,
            "the pointer to {name} is null"
        );
        // SAFETY: the pointer came from C, under HIP's contract.
        Ok(unsafe { self.0.place.read_unaligned() })
    }

    pub fn write(&self, value: T) {
        self.0.offer(value);
    }
}

/// Null, or a C string that lasts for `'a`. Only C can make one.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text<'a> {
    start: *const c_char,
    lifetime: PhantomData<&'a CStr>,
}

impl<'a> Text<'a> {
    pub fn get(self, name: &str) -> Result<&'a CStr> {
        let text = self.get_even_empty(name)?;
        ensure!(!text.is_empty(), InvalidValue, "{name} is empty");
        Ok(text)
    }

    pub fn get_even_empty(self, name: &str) -> Result<&'a CStr> {
        ensure!(!self.start.is_null(), InvalidValue, "{name} is null");
        // SAFETY: the pointer came from C, under HIP's contract.
        Ok(unsafe { CStr::from_ptr(self.start) })
    }
}

/// A pointer whose length, or whose true type, follows from another argument.
///
/// Each method's `name` says in an error what the pointer was for.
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
        Self(if values.is_empty() {
            std::ptr::null_mut()
        } else {
            values.as_ptr().cast_mut()
        })
    }

    pub fn is_null(self) -> bool {
        self.0.is_null()
    }

    pub fn cast<U>(self) -> Array<U> {
        Array(self.0.cast())
    }

    fn check(self, length: usize, name: &str) -> Result {
        ensure!(!self.is_null(), InvalidValue, "{name} is null");
        ensure!(
            length <= isize::MAX as usize / size_of::<T>(),
            InvalidValue,
            "{name} cannot have {length} elements"
        );
        Ok(())
    }

    /// # Safety
    ///
    /// Unless it is null, it must point to `length` elements, which nothing changes while the slice
    /// is used.
    pub unsafe fn get<'a>(self, length: usize, name: &str) -> Result<&'a [T]> {
        if length == 0 {
            return Ok(&[]);
        }
        self.check(length, name)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, length) })
    }

    /// # Safety
    ///
    /// Unless it is null, it must point to a `T`.
    pub unsafe fn read_one(self, name: &str) -> Result<T>
    where
        T: Copy,
    {
        self.check(1, name)?;
        // SAFETY: the caller's promise.
        Ok(unsafe { self.0.read_unaligned() })
    }

    /// Writes the first `capacity` of `values`, or all if there are fewer.
    ///
    /// # Safety
    ///
    /// Unless it is null, it must have room for `capacity` elements.
    pub unsafe fn write(
        self,
        capacity: usize,
        name: &str,
        values: impl IntoIterator<Item = T>,
    ) -> Result {
        self.check(capacity, name)?;
        for (index, value) in (0..capacity).zip(values) {
            // SAFETY: the caller's promise.
            unsafe { self.0.add(index).write_unaligned(value) };
        }
        Ok(())
    }

    /// # Safety
    ///
    /// Unless it is null, it must have room for a `T`.
    pub unsafe fn write_one(self, name: &str, value: T) -> Result {
        // SAFETY: the caller's promise.
        unsafe { self.write(1, name, [value]) }
    }
}

impl Array<u8> {
    /// Writes as much of `text` as fits, and a NUL.
    ///
    /// # Safety
    ///
    /// Unless it is null, it must have room for `capacity` bytes.
    pub unsafe fn write_text(self, capacity: i32, text: &str) -> Result {
        ensure!(
            capacity > 0,
            InvalidValue,
            "the buffer's length is {capacity}"
        );
        let bytes = text.bytes().take(capacity as usize - 1).chain([0]);
        // SAFETY: the caller's promise.
        unsafe { self.write(capacity as usize, "the buffer", bytes) }
    }
}

/// A structure that the call cannot do without.
pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| error!(InvalidValue, "the pointer to {name} is null"))
}

/// Checks flags that HIP reserves.
pub fn no_flags(flags: impl Into<u64>) -> Result {
    ensure!(flags.into() == 0, InvalidValue, "the flags must be 0");
    Ok(())
}

pub fn is_open(fd: c_int) -> bool {
    // SAFETY: asking for a descriptor's flags has no effect.
    unsafe { libc::fcntl(fd, libc::F_GETFD) >= 0 }
}

/// A descriptor of the application's.
///
/// # Safety
///
/// If it is open, it must stay so for `'a`.
pub unsafe fn borrow_descriptor<'a>(fd: c_int) -> Result<BorrowedFd<'a>> {
    ensure!(is_open(fd), InvalidValue, "descriptor {fd} is not open");
    // SAFETY: it is open, and the caller promises that it stays so.
    Ok(unsafe { BorrowedFd::borrow_raw(fd) })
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

impl Argument for Text<'_> {
    fn value(&self) -> Value {
        Value::Pointer(self.start as u64)
    }
}

impl<T> Argument for Array<T> {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}
