// Multiplies two matrices in tiles held in shared memory, and times the kernel with events.
#include <vector>

#include "check.h"

constexpr int kSize = 96, kTile = 16;

__global__ void multiply(const float* a, const float* b, float* product) {
  __shared__ float tile_a[kTile][kTile], tile_b[kTile][kTile];
  int x = threadIdx.x, y = threadIdx.y;
  int row = blockIdx.y * kTile + y, column = blockIdx.x * kTile + x;
  float sum = 0;
  for (int start = 0; start < kSize; start += kTile) {
    tile_a[y][x] = a[row * kSize + start + x];
    tile_b[y][x] = b[(start + y) * kSize + column];
    __syncthreads();
    for (int k = 0; k < kTile; k++) sum += tile_a[y][k] * tile_b[k][x];
    __syncthreads();
  }
  product[row * kSize + column] = sum;
}

int main() {
  // Small whole numbers keep every sum exact, in any order.
  const int count = kSize * kSize;
  std::vector<float> factors(2 * count), product(count);
  for (int i = 0; i < 2 * count; i++) factors[i] = i * 7 % 23 - 11;
  const float *a = factors.data(), *b = a + count;

  float* device;
  CHECK(hipMalloc(&device, 3 * count * sizeof(float)));
  CHECK(hipMemcpy(device, factors.data(), 2 * count * sizeof(float), hipMemcpyHostToDevice));

  hipEvent_t start, stop;
  CHECK(hipEventCreate(&start));
  CHECK(hipEventCreate(&stop));
  CHECK(hipEventRecord(start, nullptr));
  multiply<<<dim3(kSize / kTile, kSize / kTile), dim3(kTile, kTile)>>>(device, device + count,
                                                                       device + 2 * count);
  CHECK(hipGetLastError());
  CHECK(hipEventRecord(stop, nullptr));
  CHECK(hipEventSynchronize(stop));
  float milliseconds;
  CHECK(hipEventElapsedTime(&milliseconds, start, stop));
  std::printf("the kernel took %.3f ms\n", milliseconds);

  CHECK(hipMemcpy(product.data(), device + 2 * count, count * sizeof(float), hipMemcpyDeviceToHost));
  CHECK(hipEventDestroy(start));
  CHECK(hipEventDestroy(stop));
  CHECK(hipFree(device));

  long wrong = 0;
  for (int i = 0; i < count; i++) {
    float expected = 0;
    for (int k = 0; k < kSize; k++) expected += a[i / kSize * kSize + k] * b[k * kSize + i % kSize];
    wrong += product[i] != expected;
  }
  return report("matrix multiply", wrong, count);
}
