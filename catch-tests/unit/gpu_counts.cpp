// What work costs the GPU, by the simulator's counters.
#include <sys/mman.h>

#include "graphs.h"
#include "support/gpu.h"
#include "support/process.h"
#include "support/simulator.h"

namespace {

// How much a counter grows while `work` runs. A first run loads the code and makes the queue.
template <typename Work>
int64_t growth_of(const char* counter, Work work) {
  work();
  HIP_OK(hipDeviceSynchronize());
  int64_t before = simulator_count(counter);
  work();
  HIP_OK(hipDeviceSynchronize());
  return simulator_count(counter) - before;
}

}  // namespace

TEST_CASE("a run of launches writes the L2 back once", "[coxa][simulated]") {
  constexpr int kLaunches = 10;
  Stream stream;
  int* word = new_counting(1);
  auto launches = [&] {
    for (int i = 0; i < kLaunches; i++) HIP_OK(launch(fill, one_thread(stream), word, 1, i));
  };
  REQUIRE(growth_of("system_releases", launches) == 1);
  REQUIRE(growth_of("releases", launches) == kLaunches + 1);
  REQUIRE(growth_of("host_signal_bytes", launches) == 8);
  REQUIRE(growth_of("host_code_bytes", launches) == 0);
  HIP_OK(hipFree(word));
}

TEST_CASE("the fill kernel stores 16 bytes in each lane, and lies in VRAM if the BAR is large",
          "[coxa][simulated]") {
  constexpr int64_t kBytes = 64 * KiB;
  Stream stream;
  int* memory = new_counting(kBytes / sizeof(int));
  auto set = [&] { HIP_OK(hipMemsetAsync(memory, 1, kBytes, stream)); };
  REQUIRE(growth_of("wave_accesses", set) == kBytes / 16 / properties().warpSize);
  REQUIRE((growth_of("host_code_bytes", set) == 0) == bool(properties().isLargeBar));
  HIP_OK(hipFree(memory));
}

TEST_CASE("a wait that does not sleep takes no interrupt", "[coxa][simulated]") {
  HIP_OK(hipSetDeviceFlags(hipDeviceScheduleSpin));
  Stream stream;
  Event event;
  Pinned host(64 * KiB);
  DeviceArray<int> device(64 * KiB);
  auto work = [&] {
    HIP_OK(launch(fill, one_thread(stream), device.get(), 1, 1));
    HIP_OK(hipEventRecord(event, stream));
    HIP_OK(hipMemcpyAsync(host.get(), device.get(), device.bytes(), hipMemcpyDeviceToHost, stream));
    HIP_OK(hipEventSynchronize(event));
  };
  REQUIRE(growth_of("interrupts", work) == 0);
}

TEST_CASE("a synchronise invalidates the L2 only in a process that shares memory", "[coxa][simulated]") {
  Stream stream;
  DeviceArray<int> word(1);
  auto work = [&] { HIP_OK(launch(fill, one_thread(stream), word.get(), 1, 1)); };
  REQUIRE(growth_of("system_acquires", work) == 1);
  void* page = mmap(nullptr, 4 * KiB, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  HIP_OK(hipHostRegister(page, 4 * KiB, hipExtHostRegisterCoarseGrained));
  REQUIRE(growth_of("system_acquires", work) == 2);
  HIP_OK(hipHostUnregister(page));
}

TEST_CASE("a kernel that is always awaited by itself is one packet, until the habit ends",
          "[coxa][simulated]") {
  constexpr int kLaunches = 10;
  Stream stream;
  Pinned word(1, hipHostMallocNonCoherent);
  auto awaited = [&] {
    for (int i = 0; i < kLaunches; i++) {
      word[0] = i;
      HIP_OK(launch(add, one_thread(stream), word.get(), 1, 100));
      HIP_OK(hipStreamSynchronize(stream));
      REQUIRE(word[0] == i + 100);
    }
  };
  REQUIRE(growth_of("packets", awaited) == kLaunches);
  auto in_a_run = [&] {
    for (int i = 0; i < kLaunches; i++) HIP_OK(launch(add, one_thread(stream), word.get(), 1, 1));
  };
  REQUIRE(growth_of("system_releases", in_a_run) == 1);
  REQUIRE(word[0] == kLaunches - 1 + 100 + 2 * kLaunches);
}

TEST_CASE("a graph that is always awaited by itself brings its marker", "[coxa][simulated]") {
  Stream stream;
  Pinned number(1, hipHostMallocNonCoherent);
  hipGraphExec_t exec = instantiate(capture(stream, [&] {
    for (int digit : {1, 2}) HIP_OK(launch(append_digit, one_thread(stream), number.get(), digit));
  }));
  for (int round = 0; round < 6; round++) {
    number[0] = round;
    int64_t before = simulator_count("system_releases");
    HIP_OK(hipGraphLaunch(exec, stream));
    // By now no call has to ask for the write-back.
    if (round > 3) wait_until([&] { return simulator_count("system_releases") > before; });
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(number[0] == 100 * round + 12);
  }
}

TEST_CASE("a small copy to the host is one packet", "[coxa][simulated]") {
  constexpr int kCopies = 4;
  Stream stream;
  int* word = new_counting(1, 7);
  int seen = 0;
  auto copies = [&] {
    for (int i = 0; i < kCopies; i++) HIP_OK(hipMemcpyAsync(&seen, word, 4, hipMemcpyDeviceToHost, stream));
  };
  REQUIRE(growth_of("packets", copies) == kCopies);
  REQUIRE(seen == 7);
  HIP_OK(hipFree(word));
}

TEST_CASE(
    "a graph of kernels adds no packet or write-back, and has its arguments in VRAM if the BAR is large",
    "[coxa][simulated]") {
  constexpr int kKernels = 5, kLaunches = 3;
  Stream stream;
  int* word = new_counting(1);
  hipGraphExec_t exec = instantiate(capture(stream, [&] {
    for (int i = 0; i < kKernels; i++) HIP_OK(launch(add, one_thread(stream), word, 1, 1));
  }));
  int launched = 0;
  auto launches = [&] {
    for (int i = 0; i < kLaunches; i++, launched++) HIP_OK(hipGraphLaunch(exec, stream));
  };
  REQUIRE(growth_of("packets", launches) == kKernels * kLaunches + 1);
  REQUIRE(growth_of("system_releases", launches) == 1);
  REQUIRE((growth_of("host_argument_bytes", launches) == 0) == bool(properties().isLargeBar));
  REQUIRE(read_int(word) == kKernels * launched);
  const int64_t vram = simulator_count("vram_bytes"), gtt = simulator_count("gtt_bytes");
  HIP_OK(hipGraphExecDestroy(exec));
  REQUIRE(simulator_count("vram_bytes") + simulator_count("gtt_bytes") < vram + gtt);
  HIP_OK(hipFree(word));
}

TEST_CASE("a kernel with a large stack has scratch for every wave", "[coxa][simulated][gfx908]") {
  constexpr int kWaves = 3840;
  DeviceArray<unsigned> results(kWaves * 64);
  auto work = [&] { HIP_OK(launch(touch_large_array, {kWaves, 64}, results.get(), 5)); };
  REQUIRE(growth_of("scratch_waves", work) == kWaves);
}
