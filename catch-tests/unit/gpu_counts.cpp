// What work costs the GPU, by the simulator's counters.
#include "support/gpu.h"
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
