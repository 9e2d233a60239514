//! hiprtc is the compiler's business. The sonames that export it forward to an installed libhiprtc.

use std::ffi::CString;
use std::sync::OnceLock;

use crate::api::prelude::*;
use crate::api::types::general::HiprtcResult;

/// No hiprtc call has more than eight arguments, and all are integers or pointers. C lets a
/// function ignore those that it does not declare.
type AnyCall = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> HiprtcResult;
type GetErrorString = unsafe extern "C" fn(u32) -> *const c_char;

/// Prefers the caller's own version. Any will do: Coxa loads the code objects of all of them.
fn open_library(abi: Abi) -> *mut c_void {
    for suffix in [&format!(".{}", abi.major()), "", ".7", ".6", ".5"] {
        let name = CString::new(format!("libhiprtc.so{suffix}")).unwrap_or_default();
        // SAFETY: the name is a C string. The library is never closed.
        let library = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) };
        if !library.is_null() {
            return library;
        }
    }
    std::ptr::null_mut()
}

/// libhiprtc's function of the same name as the call. All sonames use one libhiprtc, so that a
/// program which one of them created is valid under the other.
fn namesake(caller: &EntryPoint) -> Option<*mut c_void> {
    static LIBRARY: OnceLock<usize> = OnceLock::new();
    let library = *LIBRARY.get_or_init(|| open_library(caller.abi) as usize);
    if library == 0 {
        return None;
    }
    let name = CString::new(caller.name).ok()?;
    // SAFETY: the handle is never closed, and the name is a C string.
    let function = unsafe { libc::dlsym(library as *mut c_void, name.as_ptr()) };
    (!function.is_null()).then_some(function)
}

#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcAddNameExpression)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcCompileProgram)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcCreateProgram)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcDestroyProgram)]
#[entry_point(node = "5.3", sonames = [5, 6], name = hiprtcGetBitcode)]
#[entry_point(node = "5.3", sonames = [5, 6], name = hiprtcGetBitcodeSize)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcGetCode)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcGetCodeSize)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcGetLoweredName)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcGetProgramLog)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcGetProgramLogSize)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcLinkAddData)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcLinkAddFile)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcLinkComplete)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcLinkCreate)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcLinkDestroy)]
#[entry_point(node = "4.2", sonames = [5, 6], name = hiprtcVersion)]
unsafe fn forward(
    caller: &EntryPoint,
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    g: u64,
    h: u64,
) -> HiprtcResult {
    let Some(function) = namesake(caller) else {
        let error = error!(
            NotSupported,
            "compiling at run time needs AMD's libhiprtc; install it, or put it on LD_LIBRARY_PATH"
        );
        error.report(caller.name);
        return HiprtcResult::INTERNAL_ERROR;
    };
    std::mem::transmute::<*mut c_void, AnyCall>(function)(a, b, c, d, e, f, g, h)
}

#[entry_point(node = "4.2", sonames = [5, 6])]
unsafe fn hiprtcGetErrorString(caller: &EntryPoint, result: u32) -> *const c_char {
    match namesake(caller) {
        Some(function) => std::mem::transmute::<*mut c_void, GetErrorString>(function)(result),
        None => c"libhiprtc is not installed".as_ptr(),
    }
}
