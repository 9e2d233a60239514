// What becomes of the work behind a dead peer's event: who is told, and when its memory is free.
#include <thread>

#include "support/sharing.h"

namespace {

// The importer's half: it has the event of a peer whose record is pending.
class Doomed {
 public:
  explicit Doomed(Exporter& peer) : peer_(peer), event_(mailbox.open_event(0)) {}

  void wait_in(hipStream_t stream) { HIP_OK(hipStreamWaitEvent(stream, event_, 0)); }

  // Returns once `stream` has met the failure. Another thread finds that out, so this one is not told.
  void kill_peer(hipStream_t stream) {
    peer_.process().kill();
    std::thread([&] {
      for (Stopwatch watch; hipStreamQuery(stream) == hipErrorNotReady && watch.seconds() < 30;) sleep_ms(1);
    }).join();
  }

 private:
  Exporter& peer_;
  hipEvent_t event_;
};

// Each part runs in a process of its own, with a peer of its own.
void with_doomed_peer(const std::function<void(Doomed&)>& body) {
  in_child([&] {
    Exporter peer([] { mailbox.export_counting(0, MiB), export_pending_event(); });
    Doomed doomed(peer);
    body(doomed);
  });
}

}  // namespace

TEST_CASE("no other call takes the error of dropped work from those who wait for it", "[coxa][gfx908]") {
  with_doomed_peer([](Doomed& doomed) {
    Stream stream, follower;
    Event before, after;
    Pinned number(1);
    int* unrelated = new_counting(1);
    doomed.wait_in(stream);
    HIP_OK(launch(append_digit, one_thread(stream), number.get(), 1));
    HIP_OK(hipEventRecord(before, stream));
    doomed.kill_peer(stream);

    HIP_OK(hipFree(unrelated));
    for (int i = 0; i < 2; i++)
      HIP_FAILS(launch(append_digit, one_thread(stream), number.get(), 2), hipErrorLaunchFailure);
    HIP_OK(hipEventRecord(after, stream));
    HIP_OK(hipStreamWaitEvent(follower, after, 0));
    HIP_FAILS(hipDeviceSynchronize(), hipErrorLaunchFailure);
    for (int i = 0; i < 2; i++) {
      HIP_FAILS(hipStreamQuery(stream), hipErrorLaunchFailure);
      HIP_FAILS(hipStreamSynchronize(stream), hipErrorLaunchFailure);
      HIP_FAILS(hipStreamSynchronize(follower), hipErrorLaunchFailure);
      HIP_FAILS(hipEventSynchronize(before), hipErrorLaunchFailure);
      HIP_FAILS(hipEventQuery(after), hipErrorLaunchFailure);
    }
    hipError_t elsewhere;
    std::thread([&] { elsewhere = hipDeviceSynchronize(); }).join();
    HIP_FAILS(elsewhere, hipErrorLaunchFailure);

    // A thread that has been told can go on.
    HIP_OK(hipDeviceSynchronize());
    HIP_OK(launch(append_digit, one_thread(stream), number.get(), 3));
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(number[0] == 3);
  });
}

TEST_CASE("a copy on the null stream fails once if a blocking stream has dropped work", "[coxa][gfx908]") {
  for (bool is_destroyed : {false, true}) {
    with_doomed_peer([&](Doomed& doomed) {
      hipStream_t stream;
      int *values = new_counting(1, 5), value;
      HIP_OK(hipStreamCreate(&stream));
      doomed.wait_in(stream);
      HIP_OK(launch(add, one_thread(stream), values, 1, 1));
      if (is_destroyed) HIP_OK(hipStreamDestroy(stream));
      doomed.kill_peer(stream);
      HIP_FAILS(hipMemcpy(&value, values, sizeof value, hipMemcpyDeviceToHost), hipErrorLaunchFailure);
      REQUIRE(read_int(values) == 5);
      require_gpu_works();
    });
  }
}

TEST_CASE("a callback behind dropped work is told of it, after the kernels before it", "[coxa][gfx908]") {
  with_doomed_peer([](Doomed& doomed) {
    static std::atomic<hipError_t> told = hipErrorUnknown;
    Stream stream;
    KernelGate gate(stream);
    doomed.wait_in(stream);
    HIP_OK(hipStreamAddCallback(stream, [](hipStream_t, hipError_t status, void*) { told = status; }, 0, 0));
    doomed.kill_peer(stream);
    sleep_ms(50);
    HIP_FAILS(told, hipErrorUnknown);
    gate.open();
    wait_until([] { return told == hipErrorLaunchFailure; });
  });
}

TEST_CASE("an import that is closed behind dropped work stays mapped for the kernels before it", "[coxa]") {
  with_doomed_peer([](Doomed& doomed) {
    Stream stream;
    Pinned seen(1);
    int* values = mailbox.open(0);
    KernelGate gate(stream);
    HIP_OK(launch(copy, one_thread(stream), seen.get(), values + 7, 1));
    doomed.wait_in(stream);
    HIP_OK(hipIpcCloseMemHandle(values));
    doomed.kill_peer(stream);
    HIP_FAILS(hipStreamSynchronize(stream), hipErrorLaunchFailure);
    sleep_ms(50);
    gate.open();
    wait_until([&] { return seen[0] == 7; });
    require_gpu_works();
  });
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("memory that is freed behind dropped work is not reused under a running kernel", "[coxa][gfx908]") {
  // The kernel is in the failing stream itself, or in one that it waits for after the peer.
  for (bool is_elsewhere : {false, true}) {
    with_doomed_peer([&](Doomed& doomed) {
      Stream stream, writer, other;
      Event written;
      Pinned is_written(1), scratch(1);
      int *freed, *taken;
      hipStream_t writes = is_elsewhere ? writer : stream;
      HIP_OK(hipMallocAsync(reinterpret_cast<void**>(&freed), 4 * KiB, writes));
      KernelGate gate(writes);
      HIP_OK(launch(fill, one_thread(writes), freed, 1, 666));
      HIP_OK(launch(fill_then_set, one_thread(writes), scratch.get(), 1, is_written.get()));
      HIP_OK(hipEventRecord(written, writes));
      doomed.wait_in(stream);
      HIP_OK(hipStreamWaitEvent(stream, written, 0));
      HIP_OK(hipFreeAsync(freed, stream));
      doomed.kill_peer(stream);

      HIP_OK(hipMallocAsync(reinterpret_cast<void**>(&taken), 4 * KiB, other));
      HIP_OK(launch(fill, one_thread(other), taken, 1, 42));
      sleep_ms(100);
      gate.open();
      HIP_OK(hipStreamSynchronize(other));
      wait_until([&] { return is_written[0] == 1; });
      REQUIRE(read_int(taken) == 42);
    });
  }
}

TEST_CASE("a graph that met a dead peer can be launched again", "[coxa][gfx908]") {
  with_doomed_peer([](Doomed& doomed) {
    Stream stream, side, next;
    Event fork, join;
    Pinned numbers(2);
    hipGraph_t graph;
    hipGraphExec_t exec;
    HIP_OK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
    HIP_OK(hipEventRecord(fork, stream));
    HIP_OK(hipStreamWaitEvent(side, fork, 0));
    HIP_OK(launch(append_digit, one_thread(stream), numbers.get(), 1));
    HIP_OK(launch(append_digit, one_thread(side), numbers.get() + 1, 2));
    HIP_OK(hipEventRecord(join, side));
    HIP_OK(hipStreamWaitEvent(stream, join, 0));
    HIP_OK(hipStreamEndCapture(stream, &graph));
    HIP_OK(hipGraphInstantiate(&exec, graph, nullptr, nullptr, 0));
    doomed.wait_in(stream);
    HIP_OK(hipGraphLaunch(exec, stream));
    doomed.kill_peer(stream);
    HIP_FAILS(hipStreamSynchronize(stream), hipErrorLaunchFailure);
    HIP_OK(hipDeviceSynchronize());
    HIP_OK(hipGraphLaunch(exec, next));
    HIP_OK(hipStreamSynchronize(next));
    REQUIRE(numbers.read() == std::vector{1, 2});
  });
}
#endif
