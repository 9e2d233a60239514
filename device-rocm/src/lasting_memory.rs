//! Host memory that is known to be readable with no system call: the program's own variables, its
//! main heap, and the part of the calling thread's stack that is in use. Small copies mostly come from
//! those.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::LazyLock;

use crate::process_maps::mapped_pages;

/// The program's readable segments. It cannot be unloaded, as a library can.
static PROGRAM: LazyLock<Vec<Range<u64>>> = LazyLock::new(program_segments);

/// Where the heap that `brk` grows begins.
static HEAP_START: LazyLock<Option<u64>> = LazyLock::new(heap_start);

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
    // The start takes a while to find, so only an address that may be in the heap asks for it.
    if range.end <= heap_end() && HEAP_START.is_some_and(|start| start <= range.start) {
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

fn heap_end() -> u64 {
    // SAFETY: with 0, this changes nothing, and returns the C library's record.
    unsafe { libc::sbrk(0) as u64 }
}

/// The start of the mapping in which the heap ends. A program with an allocator of its own has none.
fn heap_start() -> Option<u64> {
    let end = heap_end();
    let last = mapped_pages(0..end).ok()?.pop()?.range;
    (last.end == end).then_some(last.start)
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
    fn the_heap_is_known_up_to_its_end() {
        let end = heap_end();
        assert!(is_lasting(end - 64..end));
        assert!(!is_lasting(end - 64..end + 1) && !is_lasting(0..end));
    }

    #[test]
    fn variables_and_the_stack_in_use_are_known_and_other_mappings_are_not() {
        static VARIABLE: [u8; 64] = [1; 64];
        let local = std::hint::black_box([0u8; 64]);
        let mapping = crate::Mapping::anonymous(crate::PAGE, crate::PAGE).unwrap();
        let bytes_of = |array: &[u8; 64]| array.as_ptr() as u64..array.as_ptr() as u64 + 64;
        assert!(is_lasting(bytes_of(&VARIABLE)) && is_lasting(bytes_of(&local)));
        assert!(!is_lasting(mapping.address()..mapping.address() + 64) && !is_lasting(0..64));
        let local = bytes_of(&local);
        assert!(!is_lasting(local.start..local.start + (1 << 30)));
        assert!(!is_lasting(local.start - (1 << 20)..local.end));
    }
}
