// Adds two vectors on the GPU: allocate, copy in, launch, copy out.
#include <vector>

#include "check.h"

__global__ void add(const float* a, const float* b, float* sum, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) sum[i] = a[i] + b[i];
}

int main() {
  hipDeviceProp_t gpu;
  CHECK(hipGetDeviceProperties(&gpu, 0));
  std::printf("%s (%s)\n", gpu.name, gpu.gcnArchName);

  const int count = 100000;
  const size_t bytes = count * sizeof(float);
  std::vector<float> a(count), b(count), sum(count);
  for (int i = 0; i < count; i++) {
    a[i] = 0.5f * i;
    b[i] = 1000.0f - i % 97;
  }

  float *device_a, *device_b, *device_sum;
  CHECK(hipMalloc(&device_a, bytes));
  CHECK(hipMalloc(&device_b, bytes));
  CHECK(hipMalloc(&device_sum, bytes));
  CHECK(hipMemcpy(device_a, a.data(), bytes, hipMemcpyHostToDevice));
  CHECK(hipMemcpy(device_b, b.data(), bytes, hipMemcpyHostToDevice));

  add<<<(count + 255) / 256, 256>>>(device_a, device_b, device_sum, count);
  CHECK(hipGetLastError());
  CHECK(hipMemcpy(sum.data(), device_sum, bytes, hipMemcpyDeviceToHost));

  CHECK(hipFree(device_a));
  CHECK(hipFree(device_b));
  CHECK(hipFree(device_sum));

  long wrong = 0;
  for (int i = 0; i < count; i++) wrong += sum[i] != a[i] + b[i];
  return report("vector add", wrong, count);
}
