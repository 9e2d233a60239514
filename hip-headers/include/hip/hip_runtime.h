// Everything that a HIP source file needs: the host API and, under a HIP compiler, the device side.
#pragma once

#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "hip_runtime_api.h"
#include "library_types.h"

#ifdef __HIP__
#include "device/amd_intrinsics.h"
#include "device/atomics.h"
#include "device/builtins.h"
#include "device/features.h"
#include "device/intrinsics.h"
#include "device/libc.h"
#include "device/surfaces.h"
#include "device/textures.h"
#include "device/warp.h"

#define hipLaunchKernelGGL(kernel, grid, block, shared_bytes, stream, ...) \
  do {                                                                     \
    kernel<<<(grid), (block), (shared_bytes), (stream)>>>(__VA_ARGS__);    \
  } while (0)
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];
#endif
