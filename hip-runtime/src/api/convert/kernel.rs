//! A launch's arguments and sizes, with the error codes that each API and each HIP version gives
//! them.

use hsa_backend::{Arguments, Shape};

use crate::api::prelude::*;
use crate::api::types::kernel::{Extra, Parameters, extra_tag};
use crate::code::Function;
use crate::launch::Geometry;

/// A kernel's arguments, from whichever of the two forms is not null.
///
/// # Safety
///
/// `parameters` must be null or have a pointer to a value for each of the kernel's parameters.
/// `extra` must be null or a list with an end. All that they point to must last for `'a`.
#[inline(always)]
pub unsafe fn arguments<'a>(
    function: &Function,
    parameters: Parameters,
    extra: Extra,
) -> Result<Arguments<'a>> {
    if !extra.0.is_null() {
        ensure!(
            parameters.0.is_null(),
            InvalidValue,
            "the arguments are given both as kernelParams and as `extra`"
        );
        // SAFETY: the caller's promise.
        return unsafe { packed_arguments(extra) }.map(Arguments::packed);
    }
    let count = function.kernel.info.parameters.len();
    let is_complete = count == 0
        || !parameters.0.is_null() && {
            // SAFETY: the caller's promise.
            let pointers = unsafe { std::slice::from_raw_parts(parameters.0, count) };
            pointers.iter().all(|pointer| !pointer.is_null())
        };
    ensure!(
        is_complete,
        InvalidValue,
        "{function} takes {count} arguments, and the array of them, or an entry, is null"
    );
    // SAFETY: the caller's promise.
    Ok(unsafe { Arguments::pointers(parameters.0) })
}

/// # Safety
///
/// The list must go on until its end tag, and the buffer that it names must last for `'a`.
unsafe fn packed_arguments<'a>(extra: Extra) -> Result<&'a [u8]> {
    /// A buffer and its size, of two words each, come before the end.
    const LAST_PLACE_OF_END: usize = 4;
    // SAFETY: no index below is past the end tag.
    let word = |index: usize| unsafe { *extra.0.add(index) };
    let mut buffer = 0;
    let mut size_pointer = 0;
    for index in (0..=LAST_PLACE_OF_END).step_by(2) {
        match word(index) {
            extra_tag::END | extra_tag::NULL => break,
            extra_tag::BUFFER_POINTER if index < LAST_PLACE_OF_END => buffer = word(index + 1),
            extra_tag::BUFFER_SIZE if index < LAST_PLACE_OF_END => size_pointer = word(index + 1),
            _ => {
                return Err(error!(
                    InvalidValue,
                    "`extra` holds something other than a buffer, its size and an end"
                ));
            }
        }
    }
    ensure!(
        buffer != 0 && size_pointer != 0,
        InvalidValue,
        "`extra` lacks the buffer or its size"
    );
    // SAFETY: the caller's promise. The size should be a `size_t`, but some programs point to 32
    // bits.
    unsafe {
        let size = *(size_pointer as *const u32);
        Ok(std::slice::from_raw_parts(
            buffer as *const u8,
            size as usize,
        ))
    }
}

/// Checks the sizes of a launch through the runtime API.
pub fn shape(abi: Abi, function: &Function, geometry: &Geometry) -> Result<Shape> {
    let is_empty = geometry.grid.contains(&0);
    geometry.shape(function).map_err(|error| {
        if is_empty {
            recode_empty(abi, error)
        } else {
            error
        }
    })
}

/// Before HIP 7, an empty grid or block is an invalid value and not an invalid configuration.
pub fn recode_empty(abi: Abi, error: Error) -> Error {
    if abi < Abi::Hip7 {
        error.with_status(Status::InvalidValue)
    } else {
        error
    }
}

/// Checks the sizes of a launch through the module API, where every bad size is an invalid value.
pub fn module_shape(function: &Function, geometry: &Geometry) -> Result<Shape> {
    geometry
        .shape(function)
        .map_err(|error| match error.status() {
            Status::InvalidConfiguration => error.with_status(Status::InvalidValue),
            _ => error,
        })
}
