//! hiprtc is the compiler's business. The sonames that export it forward to an installed libhiprtc.

use std::ffi::CString;
use std::sync::OnceLock;

use super::boundary::{abi, guarded};
use crate::error::error;
use crate::report;

const HIPRTC_ERROR_INTERNAL_ERROR: u64 = 11;

type Function = extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

/// Any version will do: Coxa loads the code objects of all of them.
fn library() -> usize {
    static LIBRARY: OnceLock<usize> = OnceLock::new();
    *LIBRARY.get_or_init(|| {
        let suffixes = [format!(".{}", abi()), String::new(), ".7".into(), ".6".into(), ".5".into()];
        let names =
            suffixes.into_iter().filter_map(|suffix| CString::new(format!("libhiprtc.so{suffix}")).ok());
        // SAFETY: a C string. The library is never closed.
        names
            .map(|name| unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) } as usize)
            .find(|&library| library != 0)
            .unwrap_or(0)
    })
}

fn find(name: &str) -> Option<Function> {
    let (library, name) = (Some(library()).filter(|&library| library != 0)?, CString::new(name).ok()?);
    // SAFETY: a live handle and a C string; null becomes `None`. The C calling convention lets a
    // function ignore arguments that it does not declare.
    unsafe {
        std::mem::transmute::<*mut libc::c_void, Option<Function>>(libc::dlsym(
            library as *mut _,
            name.as_ptr(),
        ))
    }
}

pub fn forward_to_hiprtc(name: &'static str, [a, b, c, d, e, f, g, h]: [u64; 8]) -> u64 {
    if let Some(function) = guarded(|| find(name)).flatten() {
        return function(a, b, c, d, e, f, g, h);
    }
    if name == "hiprtcGetErrorString" {
        return c"libhiprtc is not installed".as_ptr() as u64;
    }
    let error = error!(
        NotSupported,
        "compiling at run time needs AMD's libhiprtc; install it, or put it on LD_LIBRARY_PATH"
    );
    guarded(|| report::failure(name, &error));
    HIPRTC_ERROR_INTERNAL_ERROR
}
