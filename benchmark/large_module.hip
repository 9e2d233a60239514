// A code object of 64 MiB.
#include <hip/hip_runtime.h>

__device__ char table[64 << 20] = {1};

extern "C" __global__ void look_up(int* value) { *value = table[*value]; }
