// Stands for libtorch_hip.so: a library that links HIP and has kernels.
#include <hip/hip_runtime.h>

__global__ void add_kernel(int* values, int count, int amount) {
  int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] += amount;
}

// Like a collective that waits for another rank.
__global__ void wait_kernel(const int* word) {
  while (!__hip_atomic_load(word, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) __builtin_amdgcn_s_sleep(10);
}

extern "C" hipError_t add(hipStream_t stream, int* values, int count, int amount) {
  add_kernel<<<(count + 63) / 64, 64, 0, stream>>>(values, count, amount);
  return hipGetLastError();
}

extern "C" hipError_t wait_for_word(hipStream_t stream, const int* word) {
  wait_kernel<<<1, 1, 0, stream>>>(word);
  return hipGetLastError();
}
