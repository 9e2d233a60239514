//! `libcoxa_audit.so`: named in `LD_AUDIT`, it has glibc's loader take Coxa's libraries for AMD's.
//!
//! Python's packages bring their own copy of AMD's runtime, and reach it through an RPATH or by its
//! full path. Neither `LD_LIBRARY_PATH` nor `LD_PRELOAD` wins over both. The loader shows an
//! auditor each name before it searches, and lets it answer with another: see rtld-audit(7).
//!
//! The library lives in a namespace of its own, in every process of a job. It does nothing there
//! until one of the names in `names` is asked for.

mod choice;
mod elf;
mod names;

use std::ffi::{CStr, CString, OsStr, c_char, c_uint, c_void};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use crate::choice::Choice;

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

/// Every path that the loader has been given. It keeps using them, so none is freed.
static ANSWERS: Mutex<Vec<CString>> = Mutex::new(Vec::new());

/// The answer for the search that is under way. The loader makes one at a time.
static PENDING: AtomicPtr<c_char> = AtomicPtr::new(null_mut());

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
    cookie: *const *const LinkMap,
    flag: c_uint,
) -> *const c_char {
    let pending = PENDING.swap(null_mut(), Relaxed);
    if flag != LA_SER_ORIG {
        return if pending.is_null() { name } else { pending };
    }
    // SAFETY: the loader passes C strings and a live link map.
    let (wanted, asker) = unsafe { (path_at(name), path_at((**cookie).name)) };
    let choice = std::panic::catch_unwind(|| {
        let request = names::parse(wanted)?;
        choice::choose(&request, wanted, asker, &own_directory()?)
    });
    let library = match choice.ok().flatten() {
        None => return name,
        Some(Choice::Nothing) => return null(),
        Some(Choice::Library(library)) => library,
    };
    let Some(answer) = keep(&library) else {
        return name;
    };
    // The loader must also know the library by the name that was asked for, or it aborts when it
    // checks symbol versions. It notes that name for a library that it loads now. For one that it
    // has already, it does so only if a search leads there, so the answer waits for the first step.
    // SAFETY: the loader holds its lock, so its list stays as it is.
    if !choice::is_path(wanted) && unsafe { is_loaded(&library, *cookie) } {
        PENDING.store(answer.cast_mut(), Relaxed);
        return name;
    }
    answer
}

/// # Safety
///
/// `member` must be in one of the loader's lists, which must not change meanwhile.
unsafe fn is_loaded(library: &Path, member: *const LinkMap) -> bool {
    // SAFETY: the caller's promise.
    unsafe {
        let earlier = std::iter::successors(member.as_ref(), |map| map.previous.as_ref());
        let later = std::iter::successors(member.as_ref(), |map| map.next.as_ref());
        earlier.chain(later).any(|map| path_at(map.name) == library)
    }
}

/// # Safety
///
/// `text` must be a C string that lasts for `'a`.
unsafe fn path_at<'a>(text: *const c_char) -> &'a Path {
    // SAFETY: the caller's promise.
    Path::new(OsStr::from_bytes(
        unsafe { CStr::from_ptr(text) }.to_bytes(),
    ))
}

fn own_directory() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `info` if it succeeds, and an auditor is never unloaded.
    let own_path = unsafe {
        if libc::dladdr(own_directory as *const c_void, info.as_mut_ptr()) == 0 {
            return None;
        }
        path_at(info.assume_init().dli_fname)
    };
    Some(own_path.parent()?.into())
}

/// A C string with this path, which stays for ever.
fn keep(path: &Path) -> Option<*const c_char> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    let mut answers = ANSWERS.lock().ok()?;
    if !answers.contains(&path) {
        answers.push(path.clone());
    }
    let kept = answers.iter().find(|answer| **answer == path)?;
    Some(kept.as_ptr())
}
