// Streams and Vulkan's queue taking turns.
#include <deque>
#include <thread>

#include "interop.h"
#include "support/driver_upsets.h"
#include "support/simulator.h"

namespace {

constexpr SemaphoreKind kKinds[] = {SemaphoreKind::binary, SemaphoreKind::timeline};

// Vulkan fills the buffer, a kernel adds to it, and Vulkan copies a value out. The host never waits between
// them.
void run_frames(SemaphoreKind kind, int batches) {
  constexpr int kBatch = 20;
  SharedBuffer buffer(KiB);
  VulkanBuffer results = vulkan().new_buffer(kBatch * sizeof(int), true);
  SharedSemaphore filled(kind), added(kind);
  Stream stream;
  int* values = buffer.map(0, KiB);
  VkCommandBuffer fills[kBatch], copies[kBatch];
  for (int slot = 0; slot < kBatch; slot++) {
    fills[slot] = buffer.fill_commands(slot);
    copies[slot] = buffer.copy_commands(results, {255 * sizeof(int), slot * sizeof(int), sizeof(int)});
  }

  long descriptors = 0, threads_running = 0;
  size_t resident = 0;
  for (int batch = 0; batch < batches; batch++) {
    for (int slot = 0; slot < kBatch; slot++) {
      uint64_t frame = batch * kBatch + slot + 1;
      vulkan().submit(fills[slot], {}, filled.at(frame));
      filled.wait_in(stream, frame);
      HIP_OK(launch(add, threads(256, stream), values, 256, 100 * batch));
      added.signal_in(stream, frame);
      vulkan().submit(copies[slot], added.at(frame));
    }
    vulkan().wait_until_idle();
    REQUIRE_SAME(std::vector<int>(results.on_host, results.on_host + kBatch), counting(kBatch, 100 * batch));
    if (batch == 0)
      descriptors = open_descriptors(), threads_running = running_threads(), resident = resident_bytes();
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(open_descriptors() <= descriptors + 2);
  REQUIRE(running_threads() <= threads_running + 2);
  REQUIRE(resident_bytes() <= resident + 8 * MiB);
}

}  // namespace

TEST_CASE("frames pass back and forth, and leak nothing", VULKAN) {
  for (SemaphoreKind kind : kKinds) run_frames(kind, 5);
}

TEST_CASE("a signal wakes the runtime's thread once, whether or not the stream was held", VULKAN) {
  constexpr int kFrames = 20;
  const bool is_held = GENERATE(false, true);
  SharedSemaphore started(SemaphoreKind::timeline), finished(SemaphoreKind::timeline);
  Stream stream;
  long before = 0;
  for (uint64_t frame = 1; frame <= 1 + kFrames; frame++) {
    if (is_held) started.wait_in(stream, frame);
    KernelGate kernel(stream);
    finished.signal_in(stream, frame);
    started.signal_on_host(frame);
    sleep_ms(12);
    REQUIRE(finished.value() == frame - 1);
    kernel.open();
    wait_until([&] { return finished.value() == frame; });
    // The first frame starts the thread.
    if (frame == 1) before = sleeps_of_threads("coxa-complete");
  }
  const long wake_ups = sleeps_of_threads("coxa-complete") - before;
  // The simulator's ioctl adds a sleep to each. On a busy machine the thread also meets locks.
  REQUIRE(wake_ups >= kFrames / 2);
  REQUIRE(wake_ups < 3 * kFrames);
}

TEST_CASE("300 streams that wait for semaphores need a few threads", VULKAN) {
  constexpr int kStreams = 300;
  std::deque<SharedSemaphore> semaphores;
  for (int i = 0; i < 3; i++) semaphores.emplace_back(SemaphoreKind::timeline);
  std::deque<Stream> streams(kStreams);
  Pinned values(kStreams);
  require_gpu_works();
  long before = running_threads();
  for (int i = 0; i < kStreams; i++) {
    semaphores[i % 3].wait_in(streams[i], i + 1);
    HIP_OK(launch(fill, one_thread(streams[i]), values.get() + i, 1, i + 1));
  }
  long added = running_threads() - before;
  semaphores[1].signal_on_host(2);
  HIP_OK(hipStreamSynchronize(streams[1]));
  std::vector<int> early = values.read(), expected(kStreams);
  expected[1] = 2;
  for (const SharedSemaphore& semaphore : semaphores) semaphore.signal_on_host(kStreams);
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(added <= 4);
  REQUIRE_SAME(early, expected);
  REQUIRE_SAME(values.read(), counting(kStreams, 1));
}

TEST_CASE("10,000 frames pass back and forth, and leak nothing", VULKAN "[long]") {
  for (SemaphoreKind kind : kKinds) run_frames(kind, 500);
}

// The calls and arguments of AMD's former sample 20_hip_vulkan, in its order: binary semaphores that are
// given a value, a size below the allocation's, and a mapping that is never freed.
TEST_CASE("a render loop in the manner of AMD's old sample shows each frame", VULKAN) {
  constexpr int kFrames = 30, kHeights = 1000;
  hipStream_t stream;
  HIP_OK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  VulkanBuffer heights = vulkan().new_buffer(kHeights * sizeof(int), false),
               shown = vulkan().new_buffer(kFrames * sizeof(int), true);
  hipExternalMemoryHandleDesc description = vulkan().exported(heights);
  description.size = kHeights * sizeof(int);
  hipExternalMemoryBufferDesc range = {0, description.size, 0};
  hipExternalMemory_t memory;
  void* mapped;
  HIP_OK(hipImportExternalMemory(&memory, &description));
  HIP_OK(hipExternalMemoryGetMappedBuffer(&mapped, memory, &range));
  SharedSemaphore drawn(SemaphoreKind::binary), stepped(SemaphoreKind::binary);

  for (int frame = 0; frame < kFrames; frame++) {
    VkBufferCopy last = {(kHeights - 1) * sizeof(int), frame * sizeof(int), sizeof(int)};
    VkCommandBuffer draw = vulkan().record(
        [&](VkCommandBuffer commands) { vkCmdCopyBuffer(commands, heights.buffer, shown.buffer, 1, &last); });
    vulkan().submit(draw, frame ? stepped.at(0) : SemaphorePoint{}, drawn.at(0));
    drawn.wait_in(stream, 1);
    HIP_OK(launch(fill, threads(kHeights, stream), static_cast<int*>(mapped), kHeights, frame));
    stepped.signal_in(stream, 0);
  }
  vulkan().wait_until_idle();
  REQUIRE_SAME(std::vector<int>(shown.on_host + 1, shown.on_host + kFrames),
               counting(kFrames - 1, kHeights - 1));

  HIP_OK(hipStreamSynchronize(stream));
  for (const SharedSemaphore& semaphore : {stepped, drawn}) {
    HIP_OK(hipDestroyExternalSemaphore(semaphore.in_hip));
    vkDestroySemaphore(vulkan().device, semaphore.in_vulkan, nullptr);
  }
  vkDestroyBuffer(vulkan().device, heights.buffer, nullptr);
  vkFreeMemory(vulkan().device, heights.memory, nullptr);
  HIP_OK(hipDestroyExternalMemory(memory));
}

TEST_CASE("a wait queued before its signal holds up neither the host nor another stream", VULKAN) {
  for (SemaphoreKind kind : kKinds) {
    Pinned values(21);
    std::deque<Stream> waiters(20);
    std::deque<SharedSemaphore> semaphores;
    for (int i = 0; i < 20; i++) {
      semaphores.emplace_back(kind).wait_in(waiters[i], 1);
      HIP_OK(launch(fill, one_thread(waiters[i]), values.get() + i, 1, i + 1));
    }
    Stream other;
    HIP_OK(launch(fill, one_thread(other), values.get() + 20, 1, 21));
    HIP_OK(hipStreamSynchronize(other));
    for (int i = 19; i >= 0; i--) {
      HIP_FAILS(hipStreamQuery(waiters[i]), hipErrorNotReady);
      vulkan().submit(no_commands(), {}, semaphores[i].at(1));
      HIP_OK(hipStreamSynchronize(waiters[i]));
    }
    REQUIRE_SAME(values.read(), counting(21, 1));
  }
}

TEST_CASE("a binary wait uses up the signal, and ignores the value", VULKAN) {
  SharedSemaphore semaphore(SemaphoreKind::binary);
  Stream stream;
  vulkan().submit(no_commands(), {}, semaphore.at(0));
  semaphore.wait_in(stream, 12345);
  HIP_OK(hipStreamSynchronize(stream));
  semaphore.wait_in(stream);
  sleep_ms(50);
  HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
  vulkan().submit(no_commands(), {}, semaphore.at(0));
  HIP_OK(hipStreamSynchronize(stream));
}

TEST_CASE("timeline values have 64 bits, and a wait ends only at its own", VULKAN) {
  const uint64_t big = 5ull << 40;
  SharedSemaphore timeline(SemaphoreKind::timeline);
  Stream stream;
  timeline.wait_in(stream, 0);
  HIP_OK(hipStreamSynchronize(stream));
  timeline.wait_in(stream, big + 1);
  timeline.signal_in(stream, big + 7);
  timeline.signal_on_host(big);
  sleep_ms(50);
  HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
  REQUIRE(timeline.value() == big);
  timeline.signal_on_host(big + 2);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(timeline.value() == big + 7);
}

TEST_CASE("a signal comes after the work before it", VULKAN) {
  for (SemaphoreKind kind : kKinds) {
    SharedBuffer buffer(KiB);
    SharedSemaphore done(kind);
    Stream stream;
    int* values = buffer.map(0, KiB);
    KernelGate gate(stream);
    HIP_OK(launch(fill, threads(256, stream), values, 256, 70));
    done.signal_in(stream, 1);
    std::thread opener([&] { sleep_ms(100), gate.open(); });
    int seen = buffer.read_in_vulkan(7, done.at(1));
    opener.join();
    REQUIRE(seen == 77);
  }
}

TEST_CASE("one call waits for, or signals, several semaphores", VULKAN) {
  SharedSemaphore binary(SemaphoreKind::binary), timeline(SemaphoreKind::timeline),
      other(SemaphoreKind::timeline);
  Stream stream;
  hipExternalSemaphore_t waited[] = {binary.in_hip, timeline.in_hip},
                         signalled[] = {timeline.in_hip, other.in_hip};
  hipExternalSemaphoreWaitParams waits[2] = {};
  hipExternalSemaphoreSignalParams signals[2] = {};
  waits[1].params.fence.value = 3;
  signals[0].params.fence.value = 4;
  signals[1].params.fence.value = 9;
  HIP_OK(hipWaitExternalSemaphoresAsync(waited, waits, 2, stream));
  HIP_OK(hipSignalExternalSemaphoresAsync(signalled, signals, 2, stream));
  vulkan().submit(no_commands(), {}, binary.at(0));
  sleep_ms(50);
  REQUIRE(other.value() == 0);
  timeline.signal_on_host(3);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(timeline.value() == 4);
  REQUIRE(other.value() == 9);
}

TEST_CASE("a destroyed semaphore is refused, and what was queued on it still happens", VULKAN) {
  SharedSemaphore timeline(SemaphoreKind::timeline);
  Stream stream;
  timeline.wait_in(stream, 1);
  timeline.signal_in(stream, 2);
  HIP_OK(hipDestroyExternalSemaphore(timeline.in_hip));
  hipExternalSemaphoreWaitParams point = {};
  REQUIRE(hipWaitExternalSemaphoresAsync(&timeline.in_hip, &point, 1, stream) != hipSuccess);
  HIP_FAILS(hipWaitExternalSemaphoresAsync(nullptr, &point, 1, stream), hipErrorInvalidValue);
  timeline.signal_on_host(1);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(timeline.value() == 2);
}

TEST_CASE("flags and a destroyed stream are invalid values", VULKAN) {
  SharedSemaphore timeline(SemaphoreKind::timeline);
  hipExternalSemaphoreWaitParams wait = {};
  hipExternalSemaphoreSignalParams signal = {};
  signal.params.fence.value = 1;
  hipStream_t gone;
  HIP_OK(hipStreamCreate(&gone));
  HIP_OK(hipStreamDestroy(gone));
  HIP_FAILS(hipWaitExternalSemaphoresAsync(&timeline.in_hip, &wait, 1, gone), hipErrorInvalidValue);
  HIP_FAILS(hipSignalExternalSemaphoresAsync(&timeline.in_hip, &signal, 1, gone), hipErrorInvalidValue);
  wait.flags = signal.flags = 1;
  HIP_FAILS(hipWaitExternalSemaphoresAsync(&timeline.in_hip, &wait, 1, nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipSignalExternalSemaphoresAsync(&timeline.in_hip, &signal, 1, nullptr), hipErrorInvalidValue);
  REQUIRE(timeline.value() == 0);
}

TEST_CASE("a semaphore that is never signalled gives a stall notice, and the process can exit", VULKAN) {
  setenv("COXA_STALL_NOTICE", "1", 1);
  in_child([] {
    Captured messages;
    SharedSemaphore(SemaphoreKind::timeline).wait_in(nullptr, 1);
    std::thread([] { (void)hipDeviceSynchronize(); }).detach();
    wait_until([&] { return messages.lines() > 0; });
    REQUIRE_THAT(messages.text(), Mentions("hipDeviceSynchronize") && Mentions("semaphore"));
  });
}

TEST_CASE("a wait sleeps in the kernel", VULKAN "[simulated]") {
  SharedSemaphore timeline(SemaphoreKind::timeline);
  Stream stream;
  timeline.wait_in(stream, 1);
  int64_t before = simulator_count("ioctls");
  Stopwatch watch;
  sleep_ms(500);
  // It looks at the GPU's health four times a second.
  REQUIRE(simulator_count("ioctls") - before <= 4 + 20 * watch.seconds());
  timeline.signal_on_host(1);
  HIP_OK(hipStreamSynchronize(stream));
}

TEST_CASE("a reset ends a wait with an error, and Vulkan is not left waiting",
          VULKAN "[guest][sim --inject reset:1s]") {
  SharedSemaphore never(SemaphoreKind::timeline), done(SemaphoreKind::timeline);
  Stream stream;
  Pinned value(1);
  HIP_OK(launch(fill, one_thread(stream), value.get(), 1, 1));
  never.wait_in(stream, 1);
  done.signal_in(stream, 1);
  if (is_in_guest()) upset_driver(Upset::reset);
  REQUIRE(hipStreamSynchronize(stream) != hipSuccess);
  wait_until([&] { return done.value() == 1; });
}

TEST_CASE("waits and signals can be captured, and run at every launch of the graph", VULKAN) {
  SharedBuffer buffer(KiB);
  SharedSemaphore filled(SemaphoreKind::binary), added(SemaphoreKind::binary);
  Stream stream;
  int* values = buffer.map(0, KiB);
  hipGraph_t graph;
  hipGraphExec_t exec;
  HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  filled.wait_in(stream);
  HIP_OK(launch(add, threads(256, stream), values, 256, 100));
  added.signal_in(stream);
  HIP_OK(hipStreamEndCapture(stream, &graph));
  HIP_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  for (int frame = 0; frame < 5; frame++) {
    HIP_OK(hipGraphLaunch(exec, stream));
    vulkan().submit(buffer.fill_commands(frame), {}, filled.at(0));
    REQUIRE(buffer.read_in_vulkan(9, added.at(0)) == frame + 100);
  }
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("waits and signals can be graph nodes, with values set for each launch", VULKAN) {
  SharedSemaphore timeline(SemaphoreKind::timeline);
  Stream stream;
  hipExternalSemaphoreWaitParams wait = {};
  hipExternalSemaphoreSignalParams signal = {};
  hipExternalSemaphoreWaitNodeParams waits = {&timeline.in_hip, &wait, 1};
  hipExternalSemaphoreSignalNodeParams signals = {&timeline.in_hip, &signal, 1};
  hipGraph_t graph;
  hipGraphNode_t wait_node, signal_node;
  hipGraphExec_t exec;
  HIP_OK(hipGraphCreate(&graph, 0));
  HIP_OK(hipGraphAddExternalSemaphoresWaitNode(&wait_node, graph, nullptr, 0, &waits));
  HIP_OK(hipGraphAddExternalSemaphoresSignalNode(&signal_node, graph, &wait_node, 1, &signals));
  HIP_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
  for (uint64_t value : {10, 20}) {
    wait.params.fence.value = value;
    signal.params.fence.value = value + 1;
    HIP_OK(hipGraphExecExternalSemaphoresWaitNodeSetParams(exec, wait_node, &waits));
    HIP_OK(hipGraphExecExternalSemaphoresSignalNodeSetParams(exec, signal_node, &signals));
    HIP_OK(hipGraphLaunch(exec, stream));
    HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
    timeline.signal_on_host(value);
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(timeline.value() == value + 1);
  }
}
#endif
