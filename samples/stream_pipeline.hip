// Overlaps copies with kernels: three streams, joined by events, pass chunks of pinned memory along.
#include "check.h"

__global__ void square(unsigned* values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] *= values[i];
}

int main() {
  const int chunks = 8, chunk = 8192, count = chunks * chunk;
  const size_t chunk_bytes = chunk * sizeof(unsigned);
  unsigned *host, *device;
  CHECK(hipHostMalloc(&host, chunks * chunk_bytes));
  CHECK(hipMalloc(&device, chunks * chunk_bytes));
  for (int i = 0; i < count; i++) host[i] = i;

  hipStream_t upload, compute, download;
  for (hipStream_t* stream : {&upload, &compute, &download}) {
    CHECK(hipStreamCreateWithFlags(stream, hipStreamNonBlocking));
  }
  // A wait binds to the record that precedes it, so one event serves every hand-over.
  hipEvent_t ready;
  CHECK(hipEventCreateWithFlags(&ready, hipEventDisableTiming));

  for (int start = 0; start < count; start += chunk) {
    CHECK(hipMemcpyAsync(device + start, host + start, chunk_bytes, hipMemcpyHostToDevice, upload));
    CHECK(hipEventRecord(ready, upload));
    CHECK(hipStreamWaitEvent(compute, ready, 0));
    square<<<chunk / 256, 256, 0, compute>>>(device + start);
    CHECK(hipGetLastError());
    CHECK(hipEventRecord(ready, compute));
    CHECK(hipStreamWaitEvent(download, ready, 0));
    CHECK(hipMemcpyAsync(host + start, device + start, chunk_bytes, hipMemcpyDeviceToHost, download));
  }
  CHECK(hipStreamSynchronize(download));

  long wrong = 0;
  for (unsigned i = 0; i < count; i++) wrong += host[i] != i * i;

  CHECK(hipEventDestroy(ready));
  for (hipStream_t stream : {upload, compute, download}) CHECK(hipStreamDestroy(stream));
  CHECK(hipFree(device));
  CHECK(hipHostFree(host));
  return report("stream pipeline", wrong, count);
}
