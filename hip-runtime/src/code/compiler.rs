//! AMD's hiprtc, to which compiling and linking at run time are left.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;

use crate::error::{Result, ensure, error};

/// Up to HIP 5.2 there is no libhiprtc. The compiler is inside AMD's runtime, which lies beside the
/// library that does its work.
const OLD_RUNTIME: &str = "libamdhip64.so.5";
const OLD_COMGR: &str = "libamd_comgr.so.2";

/// hiprtc's function of this name, for a caller of HIP `major`.
///
/// All callers use one hiprtc, so that a program which one of them created is valid for another.
pub fn function(major: u8, name: &str) -> Result<*mut c_void> {
    static LIBRARY: OnceLock<usize> = OnceLock::new();
    let library = match LIBRARY.get() {
        Some(&library) => library,
        // The loader's lock must not be awaited inside ours, since a constructor may compile.
        None => {
            let found = open_hiprtc(major).ok_or_else(|| {
                error!(
                    NotSupported,
                    "compiling at run time needs AMD's hiprtc; install Debian 12's libamdhip64-5, \
                     or put a libhiprtc.so on LD_LIBRARY_PATH"
                )
            })?;
            *LIBRARY.get_or_init(|| found as usize)
        }
    };
    let symbol = CString::new(name).unwrap_or_default();
    // SAFETY: the handle is never closed, and the name is a C string.
    let function = unsafe { libc::dlsym(library as *mut c_void, symbol.as_ptr()) };
    ensure!(
        !function.is_null(),
        NotSupported,
        "the installed hiprtc is too old to have {name}; put a newer libhiprtc.so on LD_LIBRARY_PATH"
    );
    Ok(function)
}

/// Prefers the caller's own version. Any will do: Coxa loads the code objects of all of them.
fn open_hiprtc(major: u8) -> Option<*mut c_void> {
    // hiprtc opens this name to ask for the current GPU. The loader keeps what it finds now, which
    // libcoxa's RPATH makes Coxa's.
    open("libamdhip64.so");
    let suffixes = [&format!(".{major}"), "", ".7", ".6", ".5"];
    let found = suffixes
        .iter()
        .find_map(|suffix| open(format!("libhiprtc.so{suffix}")));
    found.or_else(open_old_runtime)
}

fn open_old_runtime() -> Option<*mut c_void> {
    let mut directory = [0u8; libc::PATH_MAX as usize];
    // SAFETY: the handle is open, and the loader writes a path, which fits.
    unsafe {
        libc::dlinfo(
            open(OLD_COMGR)?,
            libc::RTLD_DI_ORIGIN,
            directory.as_mut_ptr().cast(),
        )
    };
    let directory = CStr::from_bytes_until_nul(&directory).ok()?.to_bytes();
    let runtime = Path::new(OsStr::from_bytes(directory)).join(OLD_RUNTIME);
    // A call to Coxa's own library would come back here.
    if runtime
        .canonicalize()
        .ok()?
        .with_file_name("libcoxa.so.1")
        .exists()
    {
        return None;
    }
    // Of two libraries with one soname, the first is the one that others get.
    open(OLD_RUNTIME);
    open(runtime)
}

/// Opens a library for good.
fn open(name: impl AsRef<OsStr>) -> Option<*mut c_void> {
    let name = CString::new(name.as_ref().as_bytes()).ok()?;
    // SAFETY: the name is a C string, and the user has installed the library for this use.
    let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
    (!library.is_null()).then_some(library)
}
