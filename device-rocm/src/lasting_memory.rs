//! Host memory that is known to be readable with no system call: the program's own variables, and
//! the part of the calling thread's stack that is in use. Small copies mostly come from those.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::LazyLock;

/// The program's readable segments. It cannot be unloaded, as a library can.
static PROGRAM: LazyLock<Vec<Range<u64>>> = LazyLock::new(program_segments);

thread_local! {
    static STACK: (u64, u64) = stack_bounds().unwrap_or_default();
}

/// Whether a range lies in such memory. If it does not, it may still be readable.
#[inline]
pub fn is_lasting(range: Range<u64>) -> bool {
    let holds = |outer: &Range<u64>| outer.start <= range.start && range.end <= outer.end;
    if PROGRAM.iter().any(holds) {
        return true;
    }
    // A coroutine runs on a stack of its own, of which nothing is known.
    let here = &raw const range as u64;
    let (bottom, top) = STACK.try_with(|bounds| *bounds).unwrap_or_default();
    (bottom..top).contains(&here) && holds(&(here..top))
}

fn program_segments() -> Vec<Range<u64>> {
    unsafe extern "C" fn note(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid object, and `found` is the vector below.
        let (object, found) = unsafe { (&*object, &mut *found.cast::<Vec<Range<u64>>>()) };
        // SAFETY: the object has that many headers.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        for header in headers {
            if header.p_type == libc::PT_LOAD && header.p_flags & libc::PF_R != 0 {
                let start = object.dlpi_addr + header.p_vaddr;
                found.push(start..start + header.p_memsz);
            }
        }
        // The first object is the program, so this ends the walk.
        1
    }
    let mut found = Vec::new();
    // SAFETY: `note` takes its data as this vector.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut found).cast()) };
    found
}

fn stack_bounds() -> Option<(u64, u64)> {
    let mut attributes = MaybeUninit::uninit();
    let (mut bottom, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the first call initialises the attributes, and the last destroys them.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) != 0 {
            return None;
        }
        libc::pthread_attr_getstack(attributes.as_ptr(), &raw mut bottom, &raw mut size);
        libc::pthread_attr_destroy(attributes.as_mut_ptr());
    }
    Some((bottom as u64, bottom as u64 + size as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_and_the_stack_in_use_are_known_and_nothing_else_is() {
        static VARIABLE: [u8; 64] = [1; 64];
        let (local, boxed) = (std::hint::black_box([0u8; 64]), Box::new([0u8; 64]));
        let bytes_of = |array: &[u8; 64]| array.as_ptr() as u64..array.as_ptr() as u64 + 64;
        assert!(is_lasting(bytes_of(&VARIABLE)) && is_lasting(bytes_of(&local)));
        assert!(!is_lasting(bytes_of(&boxed)) && !is_lasting(0..64));
        let local = bytes_of(&local);
        assert!(!is_lasting(local.start..local.start + (1 << 30)));
        assert!(!is_lasting(local.start - (1 << 20)..local.end));
    }
}
