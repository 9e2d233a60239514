// The wake-ups that a chain of 400 hops between two processes costs. Each hop waits for the other
// process's event, runs a kernel and records its own. All are queued before the first may run.
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <thread>

#include "wake_ups.h"

__global__ void hop() {}

constexpr int kHops = 400;

struct Table {
  hipIpcEventHandle_t events[2];
  std::atomic<int> steps[2], hops;
  std::atomic<long> wake_ups;
};

int main() {
  auto& table = *static_cast<Table*>(
      mmap(nullptr, sizeof(Table), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const int self = fork() == 0, other = 1 - self;
  auto meet = [&] {
    for (int step = ++table.steps[self]; table.steps[other] < step;) std::this_thread::yield();
  };
  hipStream_t stream;
  hipEvent_t own, others;
  int* word;
  CHECK(hipStreamCreate(&stream));
  CHECK(hipHostMalloc(&word, sizeof *word, hipHostMallocCoherent));
  CHECK(hipEventCreateWithFlags(&own, hipEventDisableTiming | hipEventInterprocess));
  CHECK(hipIpcGetEventHandle(&table.events[self], own));
  meet();
  CHECK(hipIpcOpenEventHandle(&others, table.events[other]));
  *word = self;
  spin_until<<<1, 1, 0, stream>>>(word, 1);
  for (int turn = self; turn < kHops; turn += 2, table.hops++) {
    while (table.hops != turn) std::this_thread::yield();
    CHECK(hipStreamWaitEvent(stream, others, 0));
    hop<<<1, 1, 0, stream>>>();
    CHECK(hipEventRecord(own, stream));
  }
  meet();
  const long before = sleeps_of("");
  __atomic_store_n(word, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(stream));
  table.wake_ups += sleeps_of("") - before;
  meet();
  if (self == 1) return 0;
  wait(nullptr);
  Figures("chain of 400 hops").add("wake-ups", table.wake_ups);
}
