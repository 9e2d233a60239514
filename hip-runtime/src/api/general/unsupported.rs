//! The names that AMD's libraries export and Coxa does not implement. With them any program loads.
//!
//! To implement one, move its line to a function of its own.

use crate::api::boundary::query;
use crate::api::prelude::*;

// Textures, surfaces and arrays.
#[entry_point(node = "4.2", name = hipArray3DCreate)]
#[entry_point(node = "5.6", name = hipArray3DGetDescriptor)]
#[entry_point(node = "4.2", name = hipArrayCreate)]
#[entry_point(node = "4.3", name = hipArrayDestroy)]
#[entry_point(node = "5.6", name = hipArrayGetDescriptor)]
#[entry_point(node = "5.6", name = hipArrayGetInfo)]
#[entry_point(node = "4.2", name = hipBindTexture)]
#[entry_point(node = "4.2", name = hipBindTexture2D)]
#[entry_point(node = "4.2", name = hipBindTextureToArray)]
#[entry_point(node = "4.2", name = hipBindTextureToMipmappedArray)]
#[entry_point(node = "4.2", name = hipCreateSurfaceObject)]
#[entry_point(node = "4.2", name = hipCreateTextureObject)]
#[entry_point(node = "4.2", name = hipDestroySurfaceObject)]
#[entry_point(node = "4.2", name = hipDestroyTextureObject)]
#[entry_point(node = "4.2", sonames = [7], name = hipDeviceGetTexture1DLinearMaxWidth)]
#[entry_point(node = "4.2", name = hipFreeArray)]
#[entry_point(node = "4.2", name = hipFreeMipmappedArray)]
#[entry_point(node = "4.2", name = hipGetChannelDesc)]
#[entry_point(node = "4.2", name = hipGetMipmappedArrayLevel)]
#[entry_point(node = "4.2", name = hipGetTextureAlignmentOffset)]
#[entry_point(node = "4.2", name = hipGetTextureObjectResourceDesc)]
#[entry_point(node = "4.2", name = hipGetTextureObjectResourceViewDesc)]
#[entry_point(node = "4.2", name = hipGetTextureObjectTextureDesc)]
#[entry_point(node = "4.2", name = hipGetTextureReference)]
#[entry_point(node = "4.2", name = hipMalloc3DArray)]
#[entry_point(node = "4.2", name = hipMallocArray)]
#[entry_point(node = "4.2", name = hipMallocMipmappedArray)]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpy2DArrayToArray)]
#[entry_point(node = "4.2", name = hipMemcpy2DFromArray)]
#[entry_point(node = "5.2", name = hipMemcpy2DFromArray_spt)]
#[entry_point(node = "4.2", name = hipMemcpy2DFromArrayAsync)]
#[entry_point(node = "5.3", name = hipMemcpy2DFromArrayAsync_spt)]
#[entry_point(node = "4.2", name = hipMemcpy2DToArray)]
#[entry_point(node = "5.2", name = hipMemcpy2DToArray_spt)]
#[entry_point(node = "4.3", name = hipMemcpy2DToArrayAsync)]
#[entry_point(node = "5.3", name = hipMemcpy2DToArrayAsync_spt)]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyAtoA)]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyAtoD)]
#[entry_point(node = "4.2", name = hipMemcpyAtoH)]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyAtoHAsync)]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyDtoA)]
#[entry_point(node = "4.2", name = hipMemcpyFromArray)]
#[entry_point(node = "5.3", name = hipMemcpyFromArray_spt)]
#[entry_point(node = "4.2", name = hipMemcpyHtoA)]
#[entry_point(node = "6.2", sonames = [6, 7], name = hipMemcpyHtoAAsync)]
#[entry_point(node = "4.2", name = hipMemcpyToArray)]
#[entry_point(node = "5.1", name = hipMemMapArrayAsync)]
#[entry_point(node = "4.2", name = hipMipmappedArrayCreate)]
#[entry_point(node = "4.2", name = hipMipmappedArrayDestroy)]
#[entry_point(node = "4.2", name = hipMipmappedArrayGetLevel)]
#[entry_point(node = "4.2", name = hipModuleGetTexRef)]
#[entry_point(node = "4.2", name = hipTexObjectCreate)]
#[entry_point(node = "4.2", name = hipTexObjectDestroy)]
#[entry_point(node = "4.2", name = hipTexObjectGetResourceDesc)]
#[entry_point(node = "4.2", name = hipTexObjectGetResourceViewDesc)]
#[entry_point(node = "4.2", name = hipTexObjectGetTextureDesc)]
#[entry_point(node = "4.2", name = hipTexRefGetAddress)]
#[entry_point(node = "4.2", name = hipTexRefGetAddressMode)]
#[entry_point(node = "4.2", sonames = [6, 7], name = hipTexRefGetArray)]
#[entry_point(node = "4.2", sonames = [6, 7], name = hipTexRefGetBorderColor)]
#[entry_point(node = "4.2", name = hipTexRefGetFilterMode)]
#[entry_point(node = "4.2", name = hipTexRefGetFlags)]
#[entry_point(node = "4.2", name = hipTexRefGetFormat)]
#[entry_point(node = "4.2", name = hipTexRefGetMaxAnisotropy)]
#[entry_point(node = "4.2", name = hipTexRefGetMipmapFilterMode)]
#[entry_point(node = "4.2", name = hipTexRefGetMipmapLevelBias)]
#[entry_point(node = "4.2", name = hipTexRefGetMipmapLevelClamp)]
#[entry_point(node = "4.2", sonames = [6, 7], name = hipTexRefGetMipMappedArray)]
#[entry_point(node = "4.2", name = hipTexRefSetAddress)]
#[entry_point(node = "4.2", name = hipTexRefSetAddress2D)]
#[entry_point(node = "4.2", name = hipTexRefSetAddressMode)]
#[entry_point(node = "4.2", name = hipTexRefSetArray)]
#[entry_point(node = "4.2", name = hipTexRefSetBorderColor)]
#[entry_point(node = "4.2", name = hipTexRefSetFilterMode)]
#[entry_point(node = "4.2", name = hipTexRefSetFlags)]
#[entry_point(node = "4.2", name = hipTexRefSetFormat)]
#[entry_point(node = "4.2", name = hipTexRefSetMaxAnisotropy)]
#[entry_point(node = "4.2", name = hipTexRefSetMipmapFilterMode)]
#[entry_point(node = "4.2", name = hipTexRefSetMipmapLevelBias)]
#[entry_point(node = "4.2", name = hipTexRefSetMipmapLevelClamp)]
#[entry_point(node = "4.2", name = hipTexRefSetMipmappedArray)]
#[entry_point(node = "4.2", name = hipUnbindTexture)]
#[entry_point(node = "4.2", sonames = [5], name = _Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc)]
#[entry_point(node = "4.2", sonames = [5], name = _Z23hipDestroySurfaceObjectP13__hip_surface)]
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
#[entry_point(node = "6.5", sonames = [7], name = hipMemGetHandleForAddressRange)]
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
