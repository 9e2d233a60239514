// C++ overloads that spare the caller a cast: typed pointers, symbols by reference, kernels by name.
#pragma once

#include "copies.h"
#include "devices.h"
#include "graphs.h"
#include "kernels.h"
#include "pools.h"
#include "streams.h"

extern "C++" {

// CUDA's forms, which hipify leaves as they are. As templates, they lose to a program's own. As friends, they
// are found only by a call, so `decltype(&hipEventCreate)` is still that of the C function.
struct ihipEvent_t {
  template <typename Flags>
  friend hipError_t hipEventCreate(hipEvent_t* event, Flags flags) {
    return hipEventCreateWithFlags(event, flags);
  }
};

struct hipGraphExec {
  template <typename Flags>
  friend hipError_t hipGraphInstantiate(hipGraphExec_t* exec, hipGraph_t graph, Flags flags) {
    return hipGraphInstantiateWithFlags(exec, graph, flags);
  }
};

template <typename T>
inline hipError_t hipMallocHost(T** address, size_t bytes, unsigned flags) {
  return hipHostMalloc((void**)address, bytes, flags);
}

template <typename T>
inline hipError_t hipMalloc(T** address, size_t bytes) {
  return hipMalloc((void**)address, bytes);
}

template <typename T>
inline hipError_t hipMallocPitch(T** address, size_t* pitch, size_t width, size_t height) {
  return hipMallocPitch((void**)address, pitch, width, height);
}

template <typename T>
inline hipError_t hipHostMalloc(T** address, size_t bytes, unsigned flags = hipHostMallocDefault) {
  return hipHostMalloc((void**)address, bytes, flags);
}

template <typename T>
inline hipError_t hipHostAlloc(T** address, size_t bytes, unsigned flags = hipHostAllocDefault) {
  return hipHostAlloc((void**)address, bytes, flags);
}

template <typename T>
inline hipError_t hipMallocHost(T** address, size_t bytes) {
  return hipMallocHost((void**)address, bytes);
}

template <typename T>
inline hipError_t hipHostGetDevicePointer(T** device_address, void* host_address, unsigned flags) {
  return hipHostGetDevicePointer((void**)device_address, host_address, flags);
}

template <typename T>
inline hipError_t hipMallocManaged(T** address, size_t bytes, unsigned flags = hipMemAttachGlobal) {
  return hipMallocManaged((void**)address, bytes, flags);
}

template <typename T>
inline hipError_t hipMallocAsync(T** address, size_t bytes, hipStream_t stream) {
  return hipMallocAsync((void**)address, bytes, stream);
}

template <typename T>
inline hipError_t hipMallocFromPoolAsync(T** address, size_t bytes, hipMemPool_t pool, hipStream_t stream) {
  return hipMallocFromPoolAsync((void**)address, bytes, pool, stream);
}

template <typename T>
inline hipError_t hipMallocAsync(T** address, size_t bytes, hipMemPool_t pool, hipStream_t stream) {
  return hipMallocFromPoolAsync((void**)address, bytes, pool, stream);
}

template <typename T>
inline hipError_t hipGetSymbolAddress(void** address, const T& symbol) {
  return hipGetSymbolAddress(address, (const void*)&symbol);
}

template <typename T>
inline hipError_t hipGetSymbolSize(size_t* bytes, const T& symbol) {
  return hipGetSymbolSize(bytes, (const void*)&symbol);
}

template <typename T>
inline hipError_t hipMemcpyToSymbol(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                    hipMemcpyKind kind = hipMemcpyHostToDevice) {
  return hipMemcpyToSymbol((const void*)&symbol, from, bytes, offset, kind);
}

template <typename T>
inline hipError_t hipMemcpyFromSymbol(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                      hipMemcpyKind kind = hipMemcpyDeviceToHost) {
  return hipMemcpyFromSymbol(to, (const void*)&symbol, bytes, offset, kind);
}

template <typename T>
inline hipError_t hipMemcpyToSymbolAsync(const T& symbol, const void* from, size_t bytes, size_t offset = 0,
                                         hipMemcpyKind kind = hipMemcpyHostToDevice, hipStream_t stream = 0) {
  return hipMemcpyToSymbolAsync((const void*)&symbol, from, bytes, offset, kind, stream);
}

template <typename T>
inline hipError_t hipMemcpyFromSymbolAsync(void* to, const T& symbol, size_t bytes, size_t offset = 0,
                                           hipMemcpyKind kind = hipMemcpyDeviceToHost,
                                           hipStream_t stream = 0) {
  return hipMemcpyFromSymbolAsync(to, (const void*)&symbol, bytes, offset, kind, stream);
}

template <typename... Parameters>
inline hipError_t hipLaunchKernel(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** arguments,
                                  size_t shared_bytes = 0, hipStream_t stream = 0) {
  return hipLaunchKernel((const void*)kernel, grid, block, arguments, shared_bytes, stream);
}

template <typename Kernel>
inline hipError_t hipLaunchCooperativeKernel(Kernel kernel, dim3 grid, dim3 block, void** arguments,
                                             unsigned shared_bytes = 0, hipStream_t stream = 0) {
  return hipLaunchCooperativeKernel((const void*)kernel, grid, block, arguments, shared_bytes, stream);
}

template <typename... Parameters>
inline hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, void (*kernel)(Parameters...)) {
  return hipFuncGetAttributes(attributes, (const void*)kernel);
}

template <typename... Parameters>
inline hipError_t hipFuncSetAttribute(void (*kernel)(Parameters...), hipFuncAttribute attribute, int value) {
  return hipFuncSetAttribute((const void*)kernel, attribute, value);
}

template <typename... Parameters>
inline hipError_t hipFuncSetCacheConfig(void (*kernel)(Parameters...), hipFuncCache_t config) {
  return hipFuncSetCacheConfig((const void*)kernel, config);
}

template <typename Kernel>
inline hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel kernel, int block_size,
                                                               size_t shared_bytes) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, (const void*)kernel, block_size, shared_bytes);
}

template <typename Kernel>
inline hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, Kernel kernel,
                                                                        int block_size, size_t shared_bytes,
                                                                        unsigned flags) {
  return hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, (const void*)kernel, block_size,
                                                               shared_bytes, flags);
}

template <typename Kernel>
inline hipError_t hipOccupancyMaxPotentialBlockSize(int* grid_size, int* block_size, Kernel kernel,
                                                    size_t shared_bytes = 0, int block_size_limit = 0) {
  return hipOccupancyMaxPotentialBlockSize(grid_size, block_size, (const void*)kernel, shared_bytes,
                                           block_size_limit);
}

template <typename Kernel>
inline hipError_t hipOccupancyMaxPotentialBlockSizeWithFlags(int* grid_size, int* block_size, Kernel kernel,
                                                             size_t shared_bytes = 0,
                                                             int block_size_limit = 0, unsigned = 0) {
  return hipOccupancyMaxPotentialBlockSize(grid_size, block_size, kernel, shared_bytes, block_size_limit);
}

// `shared_bytes` gives the dynamic shared memory for a block size. Of the sizes that keep the most threads
// busy, the largest wins.
template <typename Kernel, typename SharedBytes>
inline hipError_t hipOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(int* grid_size, int* block_size,
                                                                         Kernel kernel,
                                                                         SharedBytes shared_bytes,
                                                                         int block_size_limit = 0,
                                                                         unsigned flags = 0) {
  if (!grid_size || !block_size || block_size_limit < 0) return hipErrorInvalidValue;
  int device, lanes, processors, most_threads = 0;
  hipFuncAttributes attributes;
  hipError_t error;
  if ((error = hipGetDevice(&device)) ||
      (error = hipDeviceGetAttribute(&lanes, hipDeviceAttributeWarpSize, device)) ||
      (error = hipDeviceGetAttribute(&processors, hipDeviceAttributeMultiprocessorCount, device)) ||
      (error = hipFuncGetAttributes(&attributes, (const void*)kernel))) {
    return error;
  }
  int size = attributes.maxThreadsPerBlock;
  if (block_size_limit > 0 && block_size_limit < size) size = block_size_limit;
  for (*grid_size = *block_size = 0; size > 0; size = (size - 1) / lanes * lanes) {
    int blocks;
    error = hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(&blocks, kernel, size, shared_bytes(size),
                                                                  flags);
    if (error) return error;
    if (blocks * size > most_threads)
      most_threads = blocks * size, *block_size = size, *grid_size = blocks * processors;
  }
  return hipSuccess;
}

template <typename Kernel, typename SharedBytes>
inline hipError_t hipOccupancyMaxPotentialBlockSizeVariableSMem(int* grid_size, int* block_size,
                                                                Kernel kernel, SharedBytes shared_bytes,
                                                                int block_size_limit = 0) {
  return hipOccupancyMaxPotentialBlockSizeVariableSMemWithFlags(grid_size, block_size, kernel, shared_bytes,
                                                                block_size_limit);
}

}  // extern "C++"
