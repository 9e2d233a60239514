// Hardware queues: full ones, which one a stream gets, their scratch, and giving them back.
#include <deque>
#include <thread>

#include "support/gpu.h"
#include "support/process.h"
#include "support/simulator.h"

namespace {

constexpr int kQueues = 8;
// More than a queue holds.
constexpr int kManyLaunches = 5000;

// Leaves every queue idle, with no call that could have told the runtime so.
void use_all_queues(std::deque<Stream>& streams, const Pinned& done) {
  std::deque<KernelGate> gates;
  for (int i = 0; i < kQueues; i++) gates.emplace_back(streams[i]);
  for (int i = 0; i < kQueues; i++) HIP_OK(launch(fill, one_thread(streams[i]), done.get() + i, 1, i + 1));
  gates.clear();
  wait_until([&] { return done.read() == counting(kQueues, 1); });
}

}  // namespace

TEST_CASE("queries answer while another thread waits for room in a full queue", "[coxa][gfx908]") {
  setenv("COXA_STALL_NOTICE", "0.2", 1);
  Stream stream(hipStreamDefault);
  Event event;
  DeviceArray<unsigned> hash(std::vector<unsigned>{0});
  KernelGate gate(stream);
  HIP_OK(hipEventRecord(event, stream));
  Captured messages;
  std::thread launcher([&] {
    for (int i = 0; i < kManyLaunches; i++) (void)launch(mix_in, one_thread(stream), hash.get(), i);
  });
  wait_until([&] { return Mentions("room in").match(messages.text()); });
  hipError_t answers[] = {hipStreamQuery(stream), hipStreamQuery(nullptr), hipEventQuery(event)};
  gate.open();
  launcher.join();
  for (hipError_t answer : answers) HIP_FAILS(answer, hipErrorNotReady);
  REQUIRE_THAT(messages.text(), Mentions("hipLaunchKernel") && Mentions("spin_until_set"));
  unsigned expected = 0;
  for (int i = 0; i < kManyLaunches; i++) expected = mixed(expected, i);
  REQUIRE(hash.read()[0] == expected);
}

TEST_CASE("a query does not wait for the room that its own marker needs", "[coxa][gfx908]") {
  setenv("COXA_WAIT_TIMEOUT", "1", 1);
  // Each round writes two packets. With one more before them, it is the other that finds the queue full.
  for (int extra = 0; extra < 2; extra++) {
    in_child([&] {
      Stream stream;
      KernelGate gate(stream);
      hipError_t launched = extra ? launch(nothing, one_thread(stream)) : hipSuccess;
      for (int i = 0; i < kManyLaunches && launched == hipSuccess; i++) {
        launched = launch(nothing, one_thread(stream));
        HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
      }
      HIP_FAILS(launched, hipErrorLaunchTimeOut);
    });
  }
}

TEST_CASE("a full queue behind a hold lets a synchronise give up, and the process exit", "[coxa][gfx908]") {
  in_child([] {
    setenv("COXA_WAIT_TIMEOUT", "1", 1);
    hipStream_t stream;
    HIP_OK(hipStreamCreate(&stream));
    HIP_OK(launch(nothing, one_thread(stream)));
    HostGate hold(stream);
    // It is never opened.
    new KernelGate(stream);
    for (int i = 0; i < kManyLaunches; i++) HIP_OK(launch(nothing, one_thread(stream)));
    hold.open();
    Captured messages;
    HIP_FAILS(hipStreamSynchronize(stream), hipErrorLaunchTimeOut);
    REQUIRE_THAT(messages.text(), Mentions("spin_until_set"));
  });
}

TEST_CASE("a producer never lands behind its consumer while a queue is idle", "[coxa][gfx908]") {
  std::deque<Stream> streams(kQueues + 2);
  Pinned word(1), values(1);
  // Each of the two is a new stream, or one that has used a queue.
  const std::pair<int, int> pairs[] = {{8, 7}, {8, 0}, {7, 8}, {0, 9}, {8, 9}, {3, 4}};
  for (auto [consumer, producer] : pairs) {
    CAPTURE(consumer, producer);
    Pinned done(kQueues);
    word[0] = 0;
    use_all_queues(streams, done);
    HIP_OK(launch(spin_until_set, one_thread(streams[consumer]), word.get()));
    HIP_OK(launch(fill_then_set, one_thread(streams[producer]), values.get(), 1, word.get()));
    for (Stopwatch watch; !word[0] && watch.seconds() < kPromptSeconds;) sleep_ms(1);
    int produced = word[0];
    word[0] = 1;
    REQUIRE(produced == 1);
  }
}

TEST_CASE("kernels with scratch behind other work do not go one at a time", "[coxa][simulated][gfx908]") {
  constexpr int kLaunches = 200;
  Stream stream;
  DeviceArray<unsigned> results(1);
  KernelGate gate(stream);
  int64_t packets = simulator_count("packets");
  for (int i = 0; i < kLaunches; i++) HIP_OK(launch(hop_small_array, one_thread(stream), results.get(), i));
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(simulator_count("packets") - packets < kLaunches + 10);
  REQUIRE(results.read()[0] == hop<kSmallArray>(0, kLaunches - 1));
}

TEST_CASE("scratch grows in a queue that other streams keep busy", "[coxa][gfx908]") {
  setenv("GPU_MAX_HW_QUEUES", "1", 1);
  Stream busy, stream;
  DeviceArray<unsigned> results(1);
  std::atomic<bool> is_over = false;
  std::thread launcher([&] {
    while (!is_over) (void)launch(nothing, one_thread(busy));
  });
  sleep_ms(20);
  hipError_t launched = launch(hop_large_array, one_thread(stream), results.get(), 3);
  hipError_t waited = hipStreamSynchronize(stream);
  is_over = true;
  launcher.join();
  HIP_OK(launched);
  HIP_OK(waited);
  REQUIRE(results.read()[0] == hop<kLargeArray>(0, 3));
}

TEST_CASE("idle queues give back their scratch and themselves, with no further call",
          "[coxa][simulated][gfx908]") {
  std::deque<Stream> streams(kQueues);
  DeviceArray<unsigned> results(kQueues);
  Pinned done(kQueues);
  require_gpu_works();
  for (int round = 0; round < 2; round++) {
    const int64_t vram = simulator_count("vram_bytes"), gtt = simulator_count("gtt_bytes");
    std::deque<KernelGate> gates;
    for (int i = 0; i < kQueues; i++) {
      gates.emplace_back(streams[i]);
      HIP_OK(launch(hop_large_array, one_thread(streams[i]), results.get() + i, i + round));
    }
    gates.clear();
    wait_until([&] { return simulator_count("vram_bytes") > vram + int64_t(64 * MiB); });
    // A queue has over 1 MiB of GTT.
    wait_until([&] { return simulator_count("gtt_bytes") < gtt + int64_t(MiB); });
    wait_until([&] { return simulator_count("vram_bytes") < vram + int64_t(MiB); });
    HIP_OK(hipDeviceSynchronize());
    for (int i = 0; i < kQueues; i++) REQUIRE(results.read()[i] == hop<kLargeArray>(0, i + round));
  }
}

TEST_CASE("the scratch of idle queues counts as free memory", "[coxa]") {
  DeviceArray<unsigned> results(1);
  require_gpu_works();
  size_t before = free_memory();
  HIP_OK(launch(hop_large_array, one_thread(), results.get(), 3));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(free_memory() + 8 * MiB > before);
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("a graph that is larger than its queue runs each kernel once, in order", "[coxa][gfx908]") {
  Stream stream;
  DeviceArray<unsigned> hash(std::vector<unsigned>{0});
  hipGraph_t graph;
  hipGraphExec_t exec;
  unsigned expected = 0;
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int i = 0; i < kManyLaunches; i++) {
    HIP_OK(launch(mix_in, one_thread(stream), hash.get(), i));
    expected = mixed(expected, i);
  }
  HIP_OK(hipStreamEndCapture(stream, &graph));
  HIP_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  KernelGate gate(stream);
  std::thread opener([&] { sleep_ms(100), gate.open(); });
  hipError_t launched = hipGraphLaunch(exec, stream);
  opener.join();
  HIP_OK(launched);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(hash.read()[0] == expected);
}
#endif
