//! Finds and opens `libcoxa.so.1`.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::fmt;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SONAME: &str = "libcoxa.so.1";

/// `libcoxa.so.1`, loaded. It is never closed.
pub struct Library {
    handle: *mut c_void,
    description: String,
}

impl Library {
    /// The copy that the process already has, or else the one beside this stub.
    pub fn open() -> Result<Self, String> {
        // A second copy could not share the GPUs with the first, wherever the two stubs came from.
        if let Ok(handle) = dlopen(Path::new(SONAME), libc::RTLD_NOLOAD) {
            return Ok(Self {
                handle,
                description: format!("the {SONAME} that is already loaded"),
            });
        }
        let path = beside_this_stub()?;
        let handle = dlopen(&path, 0)?;
        Ok(Self {
            handle,
            description: path.display().to_string(),
        })
    }

    /// The address of one of its exports.
    pub fn symbol(&self, name: &CStr) -> Option<*mut c_void> {
        // SAFETY: the handle is never closed, and the name is a C string.
        let address = unsafe { libc::dlsym(self.handle, name.as_ptr()) };
        (!address.is_null()).then_some(address)
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.description)
    }
}

/// Looks beside the stub's real file, and then beside the link by which the loader found it.
fn beside_this_stub() -> Result<PathBuf, String> {
    let as_loaded = own_path().ok_or("the loader does not say which file it is")?;
    let real = as_loaded
        .canonicalize()
        .unwrap_or_else(|_| as_loaded.clone());
    let candidates = [
        real.with_file_name(SONAME),
        as_loaded.with_file_name(SONAME),
    ];
    match candidates.iter().find(|path| path.exists()) {
        Some(path) => Ok(path.clone()),
        None => Err(format!("{} is missing", candidates[0].display())),
    }
}

fn own_path() -> Option<PathBuf> {
    let mut info = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: `dladdr` fills `info` if it succeeds. The name is then a C string of the loader's,
    // which stays while this library is loaded.
    let name = unsafe {
        if libc::dladdr(own_path as *const c_void, info.as_mut_ptr()) == 0 {
            return None;
        }
        CStr::from_ptr(info.assume_init().dli_fname)
    };
    // A name without a slash would make `dlopen` search.
    std::path::absolute(OsStr::from_bytes(name.to_bytes())).ok()
}

/// The error is the loader's message.
fn dlopen(path: &Path, flags: c_int) -> Result<*mut c_void, String> {
    let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
    // SAFETY: the path is a C string, and the library's constructor is Coxa's own.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL | flags) };
    if !handle.is_null() {
        return Ok(handle);
    }
    // SAFETY: the message is null, or a C string that stays until this thread next calls the
    // loader.
    let message = unsafe {
        let message = libc::dlerror();
        if message.is_null() {
            c""
        } else {
            CStr::from_ptr(message)
        }
    };
    Err(message.to_string_lossy().into_owned())
}
