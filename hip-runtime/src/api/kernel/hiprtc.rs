//! hiprtc is the compiler's business. The sonames that export it forward to an installed one.

use crate::api::prelude::*;
use crate::api::types::general::HiprtcResult;
use crate::code::compiler;

/// No hiprtc call has more than eight arguments, and all are integers or pointers. C lets a
/// function ignore those that it does not declare.
type AnyCall = unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64) -> HiprtcResult;
type GetErrorString = unsafe extern "C" fn(u32) -> *const c_char;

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
    match compiler::function(caller.abi.major(), caller.name) {
        Ok(function) => {
            std::mem::transmute::<*mut c_void, AnyCall>(function)(a, b, c, d, e, f, g, h)
        }
        Err(error) => {
            error.report(caller.name);
            HiprtcResult::INTERNAL_ERROR
        }
    }
}

#[entry_point(node = "4.2", sonames = [5, 6])]
unsafe fn hiprtcGetErrorString(caller: &EntryPoint, result: u32) -> *const c_char {
    match compiler::function(caller.abi.major(), caller.name) {
        Ok(function) => std::mem::transmute::<*mut c_void, GetErrorString>(function)(result),
        Err(_) => c"hiprtc is not installed".as_ptr(),
    }
}
