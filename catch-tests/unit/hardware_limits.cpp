// What a GPU's scheduler, firmware and copy engines cannot do, and Coxa must keep clear of.
#include <deque>
#include <thread>

#include "support/gpu.h"
#include "support/process.h"
#include "support/simulator.h"

namespace {

// An RX 6800 XT runs eight queues at once, and one is left for the runtime.
constexpr int kStreamQueues = 7;

hipStream_t stream_with_priority(int priority) {
  hipStream_t stream;
  HIP_OK(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, priority));
  return stream;
}

hipStream_t stream_with_mask(uint32_t mask) {
  hipStream_t stream;
  HIP_OK(hipExtStreamCreateWithCUMask(&stream, 1, &mask));
  return stream;
}

hipError_t fill_cooperatively(hipStream_t stream, int* word, int value) {
  int count = 1;
  void* arguments[] = {&word, &count, &value};
  return hipLaunchCooperativeKernel(reinterpret_cast<const void*>(fill), 1, 1, arguments, 0, stream);
}

}  // namespace

TEST_CASE("streams of all kinds together take no more queues than the GPU runs at once",
          "[coxa][simulated][gfx1030]") {
  constexpr int kStreams = 24;
  Pinned done(kStreams);
  std::deque<KernelGate> gates;
  for (int i = 0; i < kStreams; i++) {
    hipStream_t stream = i % 4 == 3 ? stream_with_mask(i) : stream_with_priority(i % 4 - 1);
    gates.emplace_back(stream);
    HIP_OK(launch(fill, one_thread(stream), done.get() + i, 1, i + 1));
  }
  gates.clear();
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(done.read() == counting(kStreams, 1));
  REQUIRE(simulator_count("oversubscriptions") == 0);
}

TEST_CASE("an idle queue of another kind is taken before a busy one is shared",
          "[coxa][simulated][gfx1030]") {
  Pinned done(4);
  std::deque<Stream> streams(kStreamQueues);
  std::deque<KernelGate> gates(streams.begin(), streams.end());
  gates.pop_back();
  HIP_OK(launch(fill, one_thread(stream_with_priority(-1)), done.get(), 1, 1));
  wait_until([&] { return done[0] == 1; });
  HIP_OK(launch(fill, one_thread(stream_with_mask(3)), done.get() + 1, 1, 2));
  wait_until([&] { return done[1] == 2; });
  HIP_OK(fill_cooperatively(stream_with_priority(0), done.get() + 2, 3));
  wait_until([&] { return done[2] == 3; });
  HIP_OK(launch(fill, one_thread(streams.back()), done.get() + 3, 1, 4));
  wait_until([&] { return done[3] == 4; });
  gates.clear();
  REQUIRE(simulator_count("oversubscriptions") == 0);
}

TEST_CASE("the runtime's own work goes on while endless kernels hold every stream's queue",
          "[coxa][simulated][gfx1030]") {
  std::deque<Stream> streams(3 * kStreamQueues);
  std::deque<KernelGate> gates;
  // Loading code takes a queue, which later streams must leave alone.
  for (Stream& stream : streams) {
    gates.emplace_back(stream);
    hipModule_t module;
    HIP_OK(hipModuleLoad(&module, fixture_path("module-v5.co").c_str()));
  }
  REQUIRE(simulator_count("oversubscriptions") == 0);
}

TEST_CASE("masked and cooperative launches get a queue from streams that never pause",
          "[coxa][simulated][gfx1030]") {
  Pinned done(2);
  std::deque<Stream> streams(kStreamQueues + 2);
  hipStream_t masked = stream_with_mask(1);
  Stream cooperative;
  std::atomic<bool> is_over = false;
  std::thread launcher([&] {
    while (!is_over)
      for (Stream& stream : streams) (void)launch(nothing, one_thread(stream));
  });
  wait_until([] { return simulator_count("queues_created") >= kStreamQueues; });
  hipError_t results[] = {launch(fill, one_thread(masked), done.get(), 1, 1), hipStreamSynchronize(masked),
                          fill_cooperatively(cooperative, done.get() + 1, 2),
                          hipStreamSynchronize(cooperative)};
  is_over = true;
  launcher.join();
  for (hipError_t result : results) HIP_OK(result);
  REQUIRE(done.read() == counting(2, 1));
  REQUIRE(simulator_count("oversubscriptions") == 0);
}

TEST_CASE("GPU_MAX_HW_QUEUES can ask for more queues than the GPU runs at once",
          "[coxa][simulated][gfx1030]") {
  setenv("GPU_MAX_HW_QUEUES", "10", 1);
  Pinned done(1);
  std::deque<Stream> streams(10);
  std::deque<KernelGate> gates(streams.begin() + 1, streams.end());
  HIP_OK(launch(fill, one_thread(streams[0]), done.get(), 1, 1));
  wait_until([&] { return done[0] == 1; });
  REQUIRE(simulator_count("oversubscriptions") > 0);
}

TEST_CASE("a cooperative grid that fills the GPU has scratch for every wave", "[coxa][gfx90a][linux 6.12]") {
  constexpr int kBlock = 256;
  auto kernel = reinterpret_cast<const void*>(touch_large_array);
  int blocks_per_unit;
  HIP_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks_per_unit, kernel, kBlock, 0));
  const unsigned blocks = blocks_per_unit * properties().multiProcessorCount;
  DeviceArray<unsigned> results(blocks * kBlock);
  unsigned* address = results.get();
  unsigned at = 5;
  void* arguments[] = {&address, &at};
  HIP_OK(hipLaunchCooperativeKernel(kernel, blocks, kBlock, arguments, 0, nullptr));
  REQUIRE_SAME(read_ints(address, blocks * kBlock), counting(blocks * kBlock));
}

TEST_CASE("scratch that holds small kernels back is resized, unless a large one keeps coming",
          "[coxa][gfx908][sim --no-execute]") {
  const Shape full_gpu = threads(1 << 20);
  auto run = [&](auto kernel) {
    HIP_OK(launch(kernel, full_gpu, nullptr, 1));
    HIP_OK(hipDeviceSynchronize());
  };
  run(hop_large_array);
  const int64_t large = simulator_count("vram_bytes");
  for (int i = 0; i < 8; i++) {
    run(hop_large_array);
    run(hop_small_array);
    REQUIRE(simulator_count("vram_bytes") == large);
  }
  for (int i = 0; i < 8; i++) run(hop_small_array);
  REQUIRE(simulator_count("vram_bytes") < large / 2);
}

TEST_CASE("copies keep clear of the copy engines' errata", "[coxa][sim --inject sdma-errata]") {
  constexpr size_t kCount = 64 * KiB;
  Stream stream;
  Pinned host(kCount);
  DeviceArray<int> device(kCount);
  KernelGate gate(stream);
  HIP_OK(launch(fill, threads(kCount, stream), device.get(), kCount, 7));
  HIP_OK(hipMemcpyAsync(host.get(), device.get(), kCount * sizeof(int), hipMemcpyDeviceToHost, stream));
  wait_until([] { return simulator_count("sdma_packets") > 0; });
  // An engine that passes its poll has time to copy too early.
  sleep_ms(20);
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(host.read(), counting(kCount, 7));
}

TEST_CASE("fine-grained memory is refused when hipMalloc has filled the GPU", "[coxa][simulated][gfx1030]") {
  void *most, *more;
  HIP_OK(hipMalloc(&most, free_memory() - 32 * MiB));
  HIP_FAILS(hipExtMallocWithFlags(&more, 64 * MiB, hipDeviceMallocFinegrained), hipErrorOutOfMemory);
  HIP_OK(hipFree(most));
  HIP_OK(hipExtMallocWithFlags(&more, 64 * MiB, hipDeviceMallocFinegrained));
}
