// The wake-ups that a chain of 400 hops between two processes costs. Each hop waits for the other
// process's event, runs a kernel and records its own. All are queued before the first may run.
#include <sys/mman.h>
#include <sys/wait.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <thread>

#include "measure_hip.h"

__global__ void hop() {}

__global__ void spin_until_set(int* word) {
  while (!__atomic_load_n(word, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(64);
}

constexpr int kHops = 400;

struct Table {
  hipIpcEventHandle_t events[2];
  std::atomic<int> steps[2], hops;
  std::atomic<long> wake_ups;
};

// Each sleep of a thread ends in a wake-up. The simulator's threads stand for the GPU, and do not count.
long sleeps() {
  long total = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    std::string word, name;
    long count = 0;
    status >> word >> name;
    while (status >> word && word != "voluntary_ctxt_switches:") continue;
    if (status >> count && name.rfind("coxa-sim", 0) != 0) total += count;
  }
  return total;
}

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
  spin_until_set<<<1, 1, 0, stream>>>(word);
  for (int turn = self; turn < kHops; turn += 2, table.hops++) {
    while (table.hops != turn) std::this_thread::yield();
    CHECK(hipStreamWaitEvent(stream, others, 0));
    hop<<<1, 1, 0, stream>>>();
    CHECK(hipEventRecord(own, stream));
  }
  meet();
  const long before = sleeps();
  __atomic_store_n(word, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(stream));
  table.wake_ups += sleeps() - before;
  meet();
  if (self == 1) return 0;
  wait(nullptr);
  Figures("chain of 400 hops").add("wake-ups", table.wake_ups);
}
