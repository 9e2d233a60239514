// Passes a vector through every GPU in turn, with peer access where the machine has it.
#include <vector>

#include "check.h"

__global__ void step(int* values, int gpu) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] = 3 * values[i] + gpu + 1;
}

int main() {
  int gpus;
  CHECK(hipGetDeviceCount(&gpus));
  const int count = 16384;
  const size_t bytes = count * sizeof(int);
  std::vector<int> values(count);
  for (int i = 0; i < count; i++) values[i] = i;

  std::vector<int*> buffers(gpus);
  for (int gpu = 0; gpu < gpus; gpu++) {
    CHECK(hipSetDevice(gpu));
    CHECK(hipMalloc(&buffers[gpu], bytes));
    if (gpu == 0) {
      CHECK(hipMemcpy(buffers[0], values.data(), bytes, hipMemcpyHostToDevice));
    } else {
      // The copy works either way; without peer access it goes through the host.
      int are_peers;
      CHECK(hipDeviceCanAccessPeer(&are_peers, gpu, gpu - 1));
      if (are_peers) CHECK(hipDeviceEnablePeerAccess(gpu - 1, 0));
      CHECK(hipMemcpyPeer(buffers[gpu], gpu, buffers[gpu - 1], gpu - 1, bytes));
    }
    step<<<count / 256, 256>>>(buffers[gpu], gpu);
    CHECK(hipGetLastError());
    CHECK(hipDeviceSynchronize());
  }
  CHECK(hipMemcpy(values.data(), buffers.back(), bytes, hipMemcpyDeviceToHost));
  for (int* buffer : buffers) CHECK(hipFree(buffer));

  long wrong = 0;
  for (int i = 0; i < count; i++) {
    int expected = i;
    for (int gpu = 0; gpu < gpus; gpu++) expected = 3 * expected + gpu + 1;
    wrong += values[i] != expected;
  }
  std::printf("GPUs used: %d\n", gpus);
  return report("multi-GPU", wrong, count);
}
