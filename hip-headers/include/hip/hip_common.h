// Platform macros, and the function qualifiers for compilers that know nothing of HIP.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "hip_version.h"

#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ 1
#endif

#ifdef __HIP__
// clang's own wrapper defines __host__, __device__, __global__, __shared__, __constant__ and __managed__.
#define __HIP_CLANG_ONLY__ 1
#define __forceinline__ inline __attribute__((always_inline))
#define __COXA_BOUNDS(threads, waves, ...) \
  __attribute__((amdgpu_flat_work_group_size(1, threads), amdgpu_waves_per_eu(waves)))
#define __launch_bounds__(...) __COXA_BOUNDS(__VA_ARGS__, 1, 1)
#else
#define __HIP_CLANG_ONLY__ 0
#define __host__
#define __device__
#define __global__
#define __shared__
#define __constant__
#define __managed__
#define __forceinline__ inline
#define __launch_bounds__(...)
#endif
#define __align__(bytes) __attribute__((aligned(bytes)))

#ifdef __cplusplus
#define __COXA_DEFAULT(value) = value
#define __COXA_BEGIN_C extern "C" {
#define __COXA_END_C }
#else
#define __COXA_DEFAULT(value)
#define __COXA_BEGIN_C
#define __COXA_END_C
#endif

// How the headers' own small functions are declared.
#define __COXA_DEVICE __device__ inline __attribute__((always_inline))
#define __COXA_ANYWHERE __host__ __device__ inline

#define HIP_SYMBOL(name) name
#define HIP_KERNEL_NAME(...) __VA_ARGS__
