//! Hears of a program's marks and ranges from AMD's `libroctx64`, which tells one tracer of them.
//!
//! The numbers and the layout are those of roctracer's `roctracer_roctx.h`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::ranges::Owner;
use super::recorder::{self, this_thread};
use super::tracer::Callback;

const SONAME: &CStr = c"libroctx64.so.4";
const STEM: &[u8] = b"libroctx64";

const MARK: u32 = 0;
const RANGE_PUSH: u32 = 1;
const RANGE_POP: u32 = 2;
const RANGE_START: u32 = 3;
const RANGE_STOP: u32 = 4;

/// `roctx_api_data_t`.
#[repr(C)]
struct Data {
    message: *const c_char,
    id: u64,
}

/// The loader's count of the libraries that it has ever added, when they were last looked through.
static LIBRARIES_SEEN: AtomicU64 = AtomicU64::new(0);

/// Loads the library ahead of the program, whose first range may come before its next call.
pub fn listen_from_the_start() {
    // SAFETY: the name is a C string. Reading the error clears it.
    unsafe {
        libc::dlopen(SONAME.as_ptr(), libc::RTLD_LAZY);
        libc::dlerror();
    }
    listen_to_new_copies();
}

/// Finds a copy that the program has loaded since the last time, such as a Python package's own.
pub fn listen_to_new_copies() {
    let mut search = Search {
        seen: LIBRARIES_SEEN.load(Relaxed),
        paths: Vec::new(),
    };
    // SAFETY: `look_at` takes a `Search`, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(look_at), (&raw mut search).cast()) };
    for path in search.paths {
        // SAFETY: the names are C strings, the handle is never closed, and that is the type of the
        // function.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if library.is_null() {
                continue;
            }
            let register = libc::dlsym(library, c"roctxRegisterTracerCallback".as_ptr());
            if !register.is_null() {
                std::mem::transmute::<*mut c_void, extern "C" fn(Callback)>(register)(hear);
            }
        }
    }
}

struct Search {
    seen: u64,
    paths: Vec<CString>,
}

/// Returns 1 to end the search.
unsafe extern "C" fn look_at(
    library: *mut libc::dl_phdr_info,
    _size: usize,
    search: *mut c_void,
) -> c_int {
    // SAFETY: the loader describes a library, and passes on the `Search` that it was given.
    let (added, path, search) = unsafe {
        (
            (*library).dlpi_adds,
            CStr::from_ptr((*library).dlpi_name),
            &mut *search.cast::<Search>(),
        )
    };
    if added == search.seen {
        return 1;
    }
    LIBRARIES_SEEN.store(added, Relaxed);
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next();
    if name.is_some_and(|name| name.starts_with(STEM)) {
        search.paths.push(path.into());
    }
    0
}

unsafe extern "C" fn hear(_domain: u32, operation: u32, data: *mut c_void) -> c_int {
    // SAFETY: the library passes its structure.
    let Some(data) = (unsafe { data.cast::<Data>().as_ref() }) else {
        return 0;
    };
    let message = || {
        if data.message.is_null() {
            return String::new();
        }
        // SAFETY: the program has given the library a C string.
        unsafe { CStr::from_ptr(data.message) }
            .to_string_lossy()
            .into_owned()
    };
    let record = || match operation {
        MARK => recorder::mark(&message()),
        RANGE_PUSH => recorder::open_range(Owner::Thread(this_thread()), message()),
        RANGE_POP => recorder::close_range(Owner::Thread(this_thread())),
        RANGE_START => recorder::open_range(Owner::Id(data.id), message()),
        RANGE_STOP => recorder::close_range(Owner::Id(data.id)),
        _ => {}
    };
    std::panic::catch_unwind(record).ok();
    0
}
