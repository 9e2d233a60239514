//! The names that AMD's libraries export and Coxa does not implement. With them any program loads.
//!
//! The comment above each group is its reason in `docs/api.md`. To implement one, move its line to a
//! function of its own.

use crate::api::boundary::query;
use crate::api::prelude::*;

// Arrays cannot be sparse. AMD's runtime refuses this call too.
#[entry_point(node = "5.1", name = hipMemMapArrayAsync)]
// It returns the precompiled form of AMD's headers, which only AMD's own hiprtc can use.
#[entry_point(node = "4.2", name = __hipGetPCH)]
// These are the profiler hooks of HIP 5.2, which `hipRegisterTracerCallback` replaced.
#[entry_point(node = "4.2", sonames = [5], name = hipInitActivityCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRegisterActivityCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRegisterApiCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRemoveActivityCallback)]
#[entry_point(node = "4.2", sonames = [5], name = hipRemoveApiCallback)]
// It is deprecated, and AMD's runtime refuses it too.
#[entry_point(node = "4.2", name = hipCtxGetApiVersion)]
// It launches for the HCC compiler, which clang replaced in ROCm 3.5.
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
