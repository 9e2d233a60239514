// Launches that CUDA does not have: with events around the kernel, and with a grid counted in threads.
#pragma once

#include "hip_runtime.h"

__COXA_BEGIN_C

hipError_t hipExtModuleLaunchKernel(hipFunction_t function, uint32_t threads_x, uint32_t threads_y,
                                    uint32_t threads_z, uint32_t block_x, uint32_t block_y, uint32_t block_z,
                                    size_t shared_bytes, hipStream_t stream, void** arguments, void** extra,
                                    hipEvent_t start __COXA_DEFAULT(0), hipEvent_t stop __COXA_DEFAULT(0),
                                    uint32_t flags __COXA_DEFAULT(0));
hipError_t hipHccModuleLaunchKernel(hipFunction_t function, uint32_t threads_x, uint32_t threads_y,
                                    uint32_t threads_z, uint32_t block_x, uint32_t block_y, uint32_t block_z,
                                    size_t shared_bytes, hipStream_t stream, void** arguments, void** extra,
                                    hipEvent_t start __COXA_DEFAULT(0), hipEvent_t stop __COXA_DEFAULT(0));

__COXA_END_C

#ifdef __cplusplus
template <typename... Parameters, typename... Arguments>
inline void hipExtLaunchKernelGGL(void (*kernel)(Parameters...), dim3 grid, dim3 block, uint32_t shared_bytes,
                                  hipStream_t stream, hipEvent_t start, hipEvent_t stop, uint32_t flags,
                                  Arguments... arguments) {
  // Calling the lambda converts each argument to the kernel's type for it.
  [&](Parameters... converted) {
    void* addresses[] = {(void*)&converted..., nullptr};
    (void)hipExtLaunchKernel((const void*)kernel, grid, block, addresses, shared_bytes, stream, start, stop,
                             flags);
  }(arguments...);
}
#endif
