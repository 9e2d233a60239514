//! The names that AMD's libraries export and Coxa does not implement. With them any program loads.
//!
//! To implement one, move its line to a function of its own.

use crate::api::boundary::query;
use crate::api::prelude::*;

// Sparse arrays.
#[entry_point(node = "5.1", name = hipMemMapArrayAsync)]
// OpenGL interop.
#[entry_point(node = "4.3", name = hipGLGetDevices)]
#[entry_point(node = "4.3", name = hipGraphicsGLRegisterBuffer)]
#[entry_point(node = "4.5", name = hipGraphicsGLRegisterImage)]
#[entry_point(node = "4.3", name = hipGraphicsMapResources)]
#[entry_point(node = "4.3", name = hipGraphicsResourceGetMappedPointer)]
#[entry_point(node = "4.5", name = hipGraphicsSubResourceGetMappedArray)]
#[entry_point(node = "4.3", name = hipGraphicsUnmapResources)]
#[entry_point(node = "4.3", name = hipGraphicsUnregisterResource)]
// The header that AMD's own hiprtc compiles with.
#[entry_point(node = "4.2", name = __hipGetPCH)]
// The profiler hooks of HIP 5.2, which `hipRegisterTracerCallback` replaced.
#[entry_point(node = "4.2", sonames = [5], name = hipInitActivityCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRegisterActivityCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRegisterApiCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRemoveActivityCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRemoveApiCallback)]
// Others.
#[entry_point(node = "4.2", name = hipCtxGetApiVersion)]
#[entry_point(node = "4.2", sonames = [5], name = _ZN8hip_impl22hipLaunchKernelGGLImplEmRK4dim3S2_jP12ihipStream_tPPv)]
fn unsupported(_: Query) -> Result {
    Err(error!(NotSupported, "Coxa does not implement this call"))
}

/// It has no status with which to say that it is not supported.
#[entry_point(node = "4.2", sonames = [5])]
fn hipEnableActivityCallback(
    caller: &'static EntryPoint,
    _operation: c_uint,
    _enable: bool,
) -> bool {
    query(caller, unsupported);
    false
}
