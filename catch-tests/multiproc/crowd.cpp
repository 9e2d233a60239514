// Many processes at once.
#include <deque>
#include <random>

#include "support/driver_upsets.h"
#include "support/sharing.h"

namespace {

constexpr int kProcesses = 8, kMaxHandles = 200;
// An emulated CPU would take a quarter of an hour over the full number.
const int kHandles = is_in_guest() ? 20 : kMaxHandles;

struct Crowd {
  hipIpcMemHandle_t handles[kProcesses][kMaxHandles];
  std::atomic<bool> is_doomed[kProcesses];
  std::atomic<int> rounds_done[kProcesses], exported;
  // Counts each process's opens and closes. A round has so many that a slow machine could pass for a hung
  // one.
  std::atomic<int> progress[kProcesses];
  std::atomic<bool> may_exit;
};

int value_of(int process, int handle) { return process * 1000 + handle; }

void open_all_others(Crowd& crowd, int self, int round) {
  std::vector<void*> opened;
  std::vector<int> expected;
  for (int handle = 0; handle < kHandles; handle++) {
    for (int other = 0; other < kProcesses; other++) {
      if (other == self) continue;
      void* address;
      hipError_t status =
          hipIpcOpenMemHandle(&address, crowd.handles[other][handle], hipIpcMemLazyEnablePeerAccess);
      crowd.progress[self]++;
      if (status != hipSuccess && crowd.is_doomed[other]) continue;
      HIP_OK(status);
      opened.push_back(address);
      expected.push_back(value_of(other, handle));
    }
  }
  Pinned seen(opened.size());
  for (size_t i = 0; i < opened.size(); i++)
    HIP_OK(hipMemcpyAsync(seen.get() + i, opened[i], sizeof(int), hipMemcpyDeviceToHost, nullptr));
  HIP_OK(hipDeviceSynchronize());
  CAPTURE(self, round);
  REQUIRE_SAME(seen.read(), expected);
  for (void* address : opened) {
    HIP_OK(hipIpcCloseMemHandle(address));
    crowd.progress[self]++;
  }
}

void take_part(Crowd& crowd, int self, int rounds) {
  // Failed opens of a dead process's handles are expected, and each would print its cause.
  REQUIRE(freopen("/dev/null", "w", stderr));
  for (int handle = 0; handle < kHandles; handle++) {
    int *block, value = value_of(self, handle);
    HIP_OK(hipMalloc(&block, handle % 20 ? 4 * KiB : 4 * MiB));
    HIP_OK(hipMemcpy(block, &value, sizeof value, hipMemcpyHostToDevice));
    HIP_OK(hipIpcGetMemHandle(&crowd.handles[self][handle], block));
  }
  crowd.exported++;
  wait_until([&] { return crowd.exported == kProcesses; });

  long descriptors = 0;
  size_t resident = 0;
  for (int round = 0; round < rounds; round++) {
    open_all_others(crowd, self, round);
    if (round == 0) descriptors = open_descriptors(), resident = resident_bytes();
    crowd.rounds_done[self]++;
  }
  // Each of the others may be connected to this process at any moment.
  REQUIRE(open_descriptors() <= descriptors + 2 * kProcesses);
  REQUIRE(resident_bytes() <= resident + 16 * MiB);
  crowd.rounds_done[self]++;
  while (!crowd.may_exit) sleep_ms(5);
}

void run_crowd(int rounds) {
  in_child([] { mailbox.number = free_memory(); });
  Crowd& crowd = new_shared<Crowd>();
  std::deque<Child> processes;
  for (int self = 0; self < kProcesses; self++)
    processes.emplace_back([&] { take_part(crowd, self, rounds); });
  auto await_round = [&](int process, int round) {
    auto is_done = [&] { return crowd.rounds_done[process] >= round; };
    while (!is_done()) {
      int progress = crowd.progress[process];
      wait_until([&] { return is_done() || crowd.progress[process] != progress; });
    }
  };

  std::mt19937 random(rounds);
  for (int kills = 1; kills <= 3; kills++) {
    int victim = random() % kProcesses;
    while (crowd.is_doomed[victim]) victim = (victim + 1) % kProcesses;
    wait_until([&] { return crowd.exported == kProcesses; });
    await_round(victim, kills * rounds / 4);
    sleep_ms(random() % 50);
    crowd.is_doomed[victim] = true;
    processes[victim].kill();
  }

  for (int process = 0; process < kProcesses; process++) {
    if (!crowd.is_doomed[process]) await_round(process, rounds + 1);
  }
  crowd.may_exit = true;
  for (int process = 0; process < kProcesses; process++) {
    if (!crowd.is_doomed[process]) processes[process].finish();
  }
  in_child([] { wait_until([] { return free_memory() >= mailbox.number; }); });
}

}  // namespace

TEST_CASE("eight processes open one another's handles while some are killed", "[coxa][gfx908]") {
  run_crowd(4);
}

TEST_CASE("eight processes open one another's handles twenty times over", "[coxa][long]") { run_crowd(20); }

TEST_CASE("processes that share nothing compute side by side") {
  std::deque<Child> processes;
  for (int self = 0; self < 4; self++) {
    processes.emplace_back([&] {
      HIP_OK(hipSetDevice(self % device_count()));
      for (int round = 0; round < 10; round++) {
        DeviceArray<int> values(5000);
        HIP_OK(launch(fill, threads(5000), values.get(), 5000, value_of(self, round)));
        REQUIRE_SAME(values.read(), counting(5000, value_of(self, round)));
      }
    });
  }
  for (Child& process : processes) process.finish();
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("kernels of two processes use their heaps at once") {
  auto use_heap = [] {
    DeviceArray<int> sums(std::vector<int>(8));
    HIP_OK(launch(sum_on_heap, {2, 4}, sums.get(), 100));
    REQUIRE_SAME(sums.read(), std::vector<int>(8, 5050));
  };
  in_two_children(use_heap, use_heap);
}
#endif
