// Two processes share device memory, and an event that orders their streams.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <vector>

#include "check.h"

constexpr int kCount = 4096;

// Handles are plain bytes: any channel can carry them.
struct Handles {
  hipIpcMemHandle_t memory;
  hipIpcEventHandle_t filled;
};

__global__ void fill(int* values) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  values[i] = 5 * i;
}

int produce(int channel) {
  int* values;
  hipEvent_t filled;
  Handles handles;
  CHECK(hipMalloc(&values, kCount * sizeof(int)));
  CHECK(hipEventCreateWithFlags(&filled, hipEventInterprocess | hipEventDisableTiming));
  CHECK(hipIpcGetMemHandle(&handles.memory, values));
  CHECK(hipIpcGetEventHandle(&handles.filled, filled));

  // The record must be queued before the consumer waits. The kernel need not have run.
  fill<<<kCount / 256, 256>>>(values);
  CHECK(hipEventRecord(filled, nullptr));
  if (write(channel, &handles, sizeof handles) != sizeof handles) return 1;

  // Handles open only while their exporter lives, so stay until the consumer has finished.
  int status;
  wait(&status);
  CHECK(hipEventDestroy(filled));
  CHECK(hipFree(values));
  return status != 0;
}

int consume(int channel) {
  Handles handles;
  if (read(channel, &handles, sizeof handles) != sizeof handles) return 1;
  void* values;
  hipEvent_t filled;
  CHECK(hipIpcOpenMemHandle(&values, handles.memory, hipIpcMemLazyEnablePeerAccess));
  CHECK(hipIpcOpenEventHandle(&filled, handles.filled));

  std::vector<int> copy(kCount);
  CHECK(hipStreamWaitEvent(nullptr, filled, 0));
  CHECK(hipMemcpy(copy.data(), values, kCount * sizeof(int), hipMemcpyDeviceToHost));
  CHECK(hipEventDestroy(filled));
  CHECK(hipIpcCloseMemHandle(values));

  long wrong = 0;
  for (int i = 0; i < kCount; i++) wrong += copy[i] != 5 * i;
  return report("IPC", wrong, kCount);
}

int main() {
  // Fork before the first HIP call: a child cannot use a runtime that its parent has started.
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) != 0) return 1;
  pid_t child = fork();
  if (child < 0) return 1;
  close(ends[child == 0 ? 0 : 1]);
  return child == 0 ? consume(ends[1]) : produce(ends[0]);
}
