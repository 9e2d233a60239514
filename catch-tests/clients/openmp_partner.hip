// The HIP half of openmp_offload.cpp. clang cannot compile both languages' kernels in one file.
#include <hip/hip_runtime.h>

__global__ void triple(int* values, int count) {
  int at = blockIdx.x * blockDim.x + threadIdx.x;
  if (at < count) values[at] *= 3;
}

void triple_with_hip(int* device, int count) { triple<<<(count + 255) / 256, 256>>>(device, count); }
