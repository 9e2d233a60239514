//! The code of `libcoxa_audit.so`. Named in `LD_AUDIT`, it has glibc's loader take Coxa's libraries
//! for AMD's.
//!
//! Python's packages bring their own copy of AMD's runtime, and reach it through an RPATH or by its
//! full path. Neither `LD_LIBRARY_PATH` nor `LD_PRELOAD` wins over both. The loader shows an
//! auditor each name before it searches, and lets it answer with another: see rtld-audit(7).
//!
//! The library lives in a namespace of its own, in every process of a job, with no C library and no
//! heap. It does nothing there until one of the names in `names` is asked for.
#![cfg_attr(not(test), no_std)]

mod choice;
mod elf;
#[cfg(feature = "freestanding")]
mod freestanding;
mod linux;
mod names;
mod path;

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::iter::successors;

use crate::path::PathBuffer;

const OWN_NAME: &[u8] = b"libcoxa_audit.so";
/// The first version of the interface has all that is needed.
const LAV_VERSION: c_uint = 1;
/// The name is the one that was asked for, and not a step of the search.
const LA_SER_ORIG: c_uint = 1;

/// The public start of glibc's `struct link_map`.
#[repr(C)]
pub struct LinkMap {
    address: usize,
    name: *const c_char,
    dynamic_section: *const c_void,
    next: *const LinkMap,
    previous: *const LinkMap,
}

struct State {
    /// Where Coxa's libraries are. It is empty if that is not known.
    directory: PathBuffer,
    /// The last answer. The loader copies what it keeps of it.
    answer: PathBuffer,
    /// Whether that answer waits for the first step of the search.
    is_pending: bool,
}

struct UnderLoadersLock(UnsafeCell<State>);

// SAFETY: only the loader calls this library, and it holds its lock when it does.
unsafe impl Sync for UnderLoadersLock {}

static STATE: UnderLoadersLock = UnderLoadersLock(UnsafeCell::new(State {
    directory: PathBuffer::EMPTY,
    answer: PathBuffer::EMPTY,
    is_pending: false,
}));

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(c_int, *const c_void, *const *const c_char) = on_load;

/// Finds this library's directory. With no `dladdr`, only `LD_AUDIT` tells it.
unsafe extern "C" fn on_load(
    _count: c_int,
    _words: *const c_void,
    environment: *const *const c_char,
) {
    // SAFETY: glibc passes a constructor the environment, which is C strings up to a null pointer.
    let mut variables = (0..).map_while(|index| unsafe {
        let variable = *environment.add(index);
        (!variable.is_null()).then(|| CStr::from_ptr(variable).to_bytes())
    });
    let auditors = variables.find_map(|variable| variable.strip_prefix(b"LD_AUDIT="));
    let mut auditors = auditors.unwrap_or_default().split(|&byte| byte == b':');
    if let Some(own) = auditors.find(|auditor| path::file_name(auditor) == OWN_NAME) {
        // SAFETY: nothing else runs yet.
        unsafe { &mut *STATE.0.get() }
            .directory
            .push(path::directory(own));
    }
}

/// Agrees on the version of the interface.
#[unsafe(no_mangle)]
pub extern "C" fn la_version(_offered: c_uint) -> c_uint {
    LAV_VERSION
}

/// Returns the library to load in place of `name`, which the object of `cookie` has asked for.
///
/// # Safety
///
/// Only the loader may call it. A cookie that no auditor has changed is the object's link map.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn la_objsearch(
    name: *const c_char,
    cookie: *const &LinkMap,
    flag: c_uint,
) -> *const c_char {
    // SAFETY: the loader holds its lock, and passes a C string and a live link map.
    let (state, wanted, asker) = unsafe {
        (
            &mut *STATE.0.get(),
            CStr::from_ptr(name).to_bytes(),
            *cookie,
        )
    };
    let was_pending = core::mem::take(&mut state.is_pending);
    if flag != LA_SER_ORIG {
        return if was_pending {
            state.answer.as_ptr()
        } else {
            name
        };
    }
    let ours = state.directory.bytes();
    let choose = |request| choice::choose(&request, wanted, asker.name(), ours);
    let Some(library) = names::parse(wanted)
        .filter(|_| !ours.is_empty())
        .and_then(choose)
    else {
        return name;
    };
    state.answer = library;
    // The loader must also know the library by the name that was asked for, or it aborts when it
    // checks symbol versions. It notes that name for a library that it loads now. For one that it
    // has already, it does so only if a search leads there, so the answer waits for the first step.
    state.is_pending = !path::has_directory(wanted) && asker.has_neighbour(state.answer.bytes());
    if state.is_pending {
        name
    } else {
        state.answer.as_ptr()
    }
}

impl LinkMap {
    /// Its path, which is empty for the program itself.
    fn name(&self) -> &[u8] {
        // SAFETY: only the loader makes link maps, and each has a C string.
        unsafe { CStr::from_ptr(self.name) }.to_bytes()
    }

    /// Whether the library with this path is in the same list.
    fn has_neighbour(&self, library: &[u8]) -> bool {
        // SAFETY: the list does not change while the loader holds its lock.
        let earlier = successors(Some(self), |map| unsafe { map.previous.as_ref() });
        // SAFETY: as above.
        let later = successors(Some(self), |map| unsafe { map.next.as_ref() });
        earlier.chain(later).any(|map| map.name() == library)
    }
}
