//! Rust's views of the pointers that C passes. Only the C boundary makes them, so their safe methods
//! rest on the caller's side of HSA's contract.

use std::ffi::{CStr, c_char};

use crate::error::{Error, Result, ensure, error};
use crate::status::Status;

/// Where one result goes.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    pub fn set(&self, value: T) -> Result {
        self.fill(|| Ok(value))
    }

    /// Checks the pointer before `make` runs, so that nothing is made and then lost.
    pub fn fill(&self, make: impl FnOnce() -> Result<T>) -> Result {
        ensure!(
            !self.is_null(),
            INVALID_ARGUMENT,
            "the pointer for the result is null"
        );
        let value = make()?;
        // SAFETY: a pointer for a result that is not null has room for it.
        unsafe { self.0.write_unaligned(value) };
        Ok(())
    }

    /// For a result that the caller may not want.
    pub fn set_if_wanted(&self, value: T) {
        if !self.is_null() {
            self.set(value).ok();
        }
    }
}

/// Where an attribute's value goes. The attribute says what type that is.
#[repr(transparent)]
pub struct Value(*mut u8);

impl Value {
    /// `T` must be the attribute's type in C, and have no padding that C lacks.
    pub fn set<T: Copy>(&self, value: T) -> Result {
        Out(self.0.cast()).set(value)
    }

    pub fn set_bytes(&self, bytes: &[u8]) -> Result {
        ensure!(
            !self.0.is_null(),
            INVALID_ARGUMENT,
            "the pointer for the value is null"
        );
        // SAFETY: the pointer has room for the attribute's value, which these bytes are.
        unsafe { self.0.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// For a `char[64]`. A longer name is cut short.
    pub fn set_name(&self, name: &str) -> Result {
        let mut bytes = [0_u8; 64];
        let length = name.len().min(bytes.len() - 1);
        bytes[..length].copy_from_slice(&name.as_bytes()[..length]);
        self.set(bytes)
    }
}

/// The first of some values.
#[repr(transparent)]
pub struct Array<T>(*mut T);

impl<T> Array<T> {
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// # Safety
    ///
    /// If it is not null, there must be `count` values.
    pub unsafe fn get(&self, count: usize, what: &str) -> Result<&[T]> {
        if count == 0 {
            return Ok(&[]);
        }
        ensure!(
            !self.is_null(),
            INVALID_ARGUMENT,
            "the pointer to {what} is null"
        );
        // SAFETY: the caller's promise.
        Ok(unsafe { std::slice::from_raw_parts(self.0, count) })
    }

    /// # Safety
    ///
    /// If it is not null, there must be room for `values`.
    pub unsafe fn write(&self, values: &[T], what: &str) -> Result {
        if values.is_empty() {
            return Ok(());
        }
        ensure!(
            !self.is_null(),
            INVALID_ARGUMENT,
            "the pointer for {what} is null"
        );
        // SAFETY: the caller's promise.
        unsafe {
            self.0
                .copy_from_nonoverlapping(values.as_ptr(), values.len())
        };
        Ok(())
    }
}

/// A string.
#[repr(transparent)]
pub struct Text(*const c_char);

impl Text {
    pub fn get(&self, what: &str) -> Result<String> {
        ensure!(!self.0.is_null(), INVALID_ARGUMENT, "{what} is null");
        // SAFETY: a string that is not null ends in a zero.
        Ok(unsafe { CStr::from_ptr(self.0) }
            .to_string_lossy()
            .into_owned())
    }
}

pub fn required<T>(given: Option<T>, what: &str) -> Result<T> {
    given.ok_or_else(|| error!(INVALID_ARGUMENT, "{what} is null"))
}

/// Programs try attributes that a runtime may lack, so this gets no warning.
pub fn unknown_attribute(attribute: u32, of: &str) -> Error {
    error!(INVALID_ARGUMENT, "{attribute:#x} is no attribute of {of}").expected()
}

/// Calls the application back for each item. Any status but success ends that, and is passed on.
pub fn each<T>(
    items: impl IntoIterator<Item = T>,
    mut callback: impl FnMut(T) -> Status,
) -> Result {
    for item in items {
        let status = callback(item);
        if status != Status::SUCCESS {
            return Err(
                Error::new(status, format_args!("the callback has ended the iteration")).expected(),
            );
        }
    }
    Ok(())
}
