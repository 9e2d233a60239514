//! The two ways in which C gives a kernel its arguments.

use hsa_backend::Arguments;

use crate::api::boundary::{Argument, Value};
use crate::api::prelude::*;
use crate::code::Function;

/// An array with a pointer to each of a kernel's arguments.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Parameters(pub(in crate::api) *const *const u8);

/// The `extra` list of the module API: tags, each followed by its value.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Extra(pub(in crate::api) *const u64);

impl Extra {
    pub(in crate::api) const NONE: Self = Self(std::ptr::null());

    fn buffer<'a>(self) -> Result<&'a [u8]> {
        const BUFFER_POINTER: u64 = 1;
        const BUFFER_SIZE: u64 = 2;
        const END: [u64; 2] = [0, 3];
        let (mut buffer, mut size) = (0, 0);
        for index in [0, 2, 4] {
            // SAFETY: HIP's contract: the list goes on until an end tag, and each other tag has a value.
            let word = |index: usize| unsafe { *self.0.add(index) };
            match word(index) {
                BUFFER_POINTER if index < 4 => buffer = word(index + 1),
                BUFFER_SIZE if index < 4 => size = word(index + 1),
                end if END.contains(&end) => break,
                _ => {
                    return Err(error!(
                        InvalidValue,
                        "`extra` holds something other than a buffer, its size and an end"
                    ));
                }
            }
        }
        ensure!(buffer != 0 && size != 0, InvalidValue, "`extra` lacks the buffer or its size");
        // SAFETY: HIP's contract for those two values. Some programs point at a 32-bit size.
        Ok(unsafe { std::slice::from_raw_parts(buffer as *const u8, *(size as *const u32) as usize) })
    }
}

#[inline(always)]
pub(in crate::api) fn arguments<'a>(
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
        return extra.buffer().map(Arguments::packed);
    }
    let count = function.kernel.info.parameters.len();
    // SAFETY: HIP's contract: one pointer for each of the kernel's parameters.
    let is_whole = count == 0
        || !parameters.0.is_null()
            && unsafe { std::slice::from_raw_parts(parameters.0, count) }
                .iter()
                .all(|pointer| !pointer.is_null());
    ensure!(
        is_whole,
        InvalidValue,
        "{function} takes {count} arguments, and the array of them, or an entry, is null"
    );
    // SAFETY: the same contract.
    Ok(unsafe { Arguments::pointers(parameters.0) })
}

impl Argument for Parameters {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}

impl Argument for Extra {
    fn value(&self) -> Value {
        Value::Pointer(self.0 as u64)
    }
}
