// Where a thread is in its grid, barriers, fences and clocks.
#pragma once

#include "../hip_vector_types.h"
#include "../host/handles.h"

// From the ROCm device libraries, which know where each code object version keeps these.
extern "C" __device__ __attribute__((const)) size_t __ockl_get_local_id(unsigned axis);
extern "C" __device__ __attribute__((const)) size_t __ockl_get_group_id(unsigned axis);
extern "C" __device__ __attribute__((const)) size_t __ockl_get_local_size(unsigned axis);
extern "C" __device__ __attribute__((const)) size_t __ockl_get_num_groups(unsigned axis);
extern "C" __device__ int __ockl_wgred_add_i32(int value);

// x, y and z are properties: each read of one calls the device library.
#define __COXA_COORDINATES(name, source)                            \
  struct __coxa_##name {                                            \
    static __COXA_DEVICE unsigned get_x() { return source(0); }     \
    static __COXA_DEVICE unsigned get_y() { return source(1); }     \
    static __COXA_DEVICE unsigned get_z() { return source(2); }     \
    __declspec(property(get = get_x)) unsigned x;                   \
    __declspec(property(get = get_y)) unsigned y;                   \
    __declspec(property(get = get_z)) unsigned z;                   \
    __COXA_DEVICE operator dim3() const { return dim3(x, y, z); }   \
    __COXA_DEVICE operator uint3() const { return uint3(x, y, z); } \
  };                                                                \
  static constexpr __coxa_##name name {}

__COXA_COORDINATES(threadIdx, __ockl_get_local_id);
__COXA_COORDINATES(blockIdx, __ockl_get_group_id);
__COXA_COORDINATES(blockDim, __ockl_get_local_size);
__COXA_COORDINATES(gridDim, __ockl_get_num_groups);

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z

// Right in device code only: host code asks hipDeviceProp_t.
static constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE;

__COXA_DEVICE void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
__COXA_DEVICE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
__COXA_DEVICE void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

__COXA_DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

// The reduction has no barrier when the block is one warp, so the barrier is explicit.
__COXA_DEVICE int __syncthreads_count(int predicate) {
  __syncthreads();
  return __ockl_wgred_add_i32(predicate != 0);
}
__COXA_DEVICE int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
__COXA_DEVICE int __syncthreads_and(int predicate) { return __syncthreads_count(!predicate) == 0; }

__COXA_DEVICE long long clock64() { return __builtin_readcyclecounter(); }
__COXA_DEVICE long long clock() { return clock64(); }
// Ticks at hipDeviceAttributeWallClockRate, whatever the shader clock does.
__COXA_DEVICE long long wall_clock64() { return __builtin_readsteadycounter(); }

// The time is approximate: one s_sleep lasts up to 64 cycles.
__COXA_DEVICE void __nanosleep(unsigned nanoseconds) {
  for (uint64_t slept = 0; slept < nanoseconds; slept += 32) __builtin_amdgcn_s_sleep(1);
}

// CUDA's hints to its caches are plain loads and stores here.
#define __COXA_LOAD(name)                  \
  template <typename T>                    \
  __COXA_DEVICE T name(const T* address) { \
    return *address;                       \
  }
#define __COXA_STORE(name)                           \
  template <typename T, typename Value>              \
  __COXA_DEVICE void name(T* address, Value value) { \
    *address = value;                                \
  }

__COXA_LOAD(__ldg)
__COXA_LOAD(__ldca)
__COXA_LOAD(__ldcg)
__COXA_LOAD(__ldcs)
__COXA_LOAD(__ldlu)
__COXA_STORE(__stwb)
__COXA_STORE(__stcg)
__COXA_STORE(__stcs)
