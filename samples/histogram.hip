// Counts bytes with atomics in shared memory, and sums them with warp shuffles, into device globals.
#include <vector>

#include "check.h"

constexpr int kBins = 256;
__device__ unsigned histogram[kBins];
__device__ unsigned total;

// Launched with one thread for each bin.
__global__ void count_bytes(const unsigned char* bytes, int count) {
  __shared__ unsigned bins[kBins];
  bins[threadIdx.x] = 0;
  __syncthreads();

  unsigned sum = 0;
  for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x) {
    atomicAdd(&bins[bytes[i]], 1u);
    sum += bytes[i];
  }
  // A warp has 32 or 64 threads, depending on the GPU.
  for (int distance = warpSize / 2; distance > 0; distance /= 2) sum += __shfl_down(sum, distance);
  if (threadIdx.x % warpSize == 0) atomicAdd(&total, sum);

  __syncthreads();
  atomicAdd(&histogram[threadIdx.x], bins[threadIdx.x]);
}

int main() {
  const int count = 50000;
  std::vector<unsigned char> bytes(count);
  unsigned expected[kBins] = {}, expected_total = 0;
  for (int i = 0; i < count; i++) {
    bytes[i] = 1u * i * i >> 7;
    expected[bytes[i]]++;
    expected_total += bytes[i];
  }

  unsigned char* device_bytes;
  CHECK(hipMalloc(&device_bytes, count));
  CHECK(hipMemcpy(device_bytes, bytes.data(), count, hipMemcpyHostToDevice));
  count_bytes<<<8, kBins>>>(device_bytes, count);
  CHECK(hipGetLastError());

  unsigned counted[kBins], counted_total;
  CHECK(hipMemcpyFromSymbol(counted, HIP_SYMBOL(histogram), sizeof counted));
  CHECK(hipMemcpyFromSymbol(&counted_total, HIP_SYMBOL(total), sizeof counted_total));
  CHECK(hipFree(device_bytes));

  long wrong = counted_total != expected_total;
  for (int bin = 0; bin < kBins; bin++) wrong += counted[bin] != expected[bin];
  return report("histogram", wrong, kBins + 1);
}
