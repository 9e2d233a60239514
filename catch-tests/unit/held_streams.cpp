// What held streams cost: threads, and memory for the work behind them.
#include <deque>
#include <future>
#include <thread>

#include "support/sharing.h"

namespace {

constexpr int kStreams = 1000;
// The runtime's and the simulator's together.
constexpr long kFewThreads = 30;

// Holds a thousand streams with `hold`, and requires that each runs its kernel after `release` only.
void hold_a_thousand(const std::function<void(hipStream_t)>& hold, const std::function<void()>& release) {
  Pinned values(kStreams);
  std::deque<Stream> streams(kStreams);
  for (int i = 0; i < kStreams; i++) {
    hold(streams[i]);
    HIP_OK(launch(fill, one_thread(streams[i]), values.get() + i, 1, i + 1));
  }
  Stream free;
  HIP_OK(launch(nothing, one_thread(free)));
  HIP_OK(hipStreamSynchronize(free));
  long threads_running = running_threads();
  std::vector<int> early = values.read();
  release();
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(threads_running < kFewThreads);
  REQUIRE_SAME(early, std::vector<int>(kStreams));
  REQUIRE_SAME(values.read(), counting(kStreams, 1));
}

// Calls `add_work` on another thread until that stops returning, and gives the number of calls that did.
long calls_until_blocked(long most, const std::function<hipError_t(hipStream_t)>& add_work) {
  Stream stream;
  HostGate gate(stream);
  std::atomic<long> calls = 0;
  std::atomic<bool> is_over = false;
  hipError_t status = hipSuccess;
  std::thread adder([&] {
    while (!is_over && calls < most && (status = add_work(stream)) == hipSuccess) calls++;
  });
  // The notice says that it waits, and not merely that it is slow.
  Captured messages;
  Stopwatch watch;
  while (calls < most && !Mentions("room in stream").match(messages.text()) && watch.seconds() < 30)
    sleep_ms(5);
  long accepted = calls;
  hipError_t queried = hipStreamQuery(stream);
  is_over = true;
  gate.open();
  adder.join();
  HIP_OK(status);
  HIP_FAILS(queried, hipErrorNotReady);
  HIP_OK(hipStreamSynchronize(stream));
  return accepted;
}

}  // namespace

TEST_CASE("a thousand streams behind one host function need a few threads", "[coxa][gfx908]") {
  Stream first;
  Event event;
  HostGate gate(first);
  HIP_OK(hipEventRecord(event, first));
  hold_a_thousand([&](hipStream_t stream) { HIP_OK(hipStreamWaitEvent(stream, event, 0)); },
                  [&] { gate.open(); });
}

TEST_CASE("a thousand streams that wait for a value need a few threads", "[coxa][gfx908]") {
  Pinned word(1);
  hold_a_thousand(
      [&](hipStream_t stream) { HIP_OK(hipStreamWaitValue32(stream, word.get(), 1, hipStreamWaitValueEq)); },
      [&] { word[0] = 1; });
}

TEST_CASE("a thousand streams that wait for another process need a few threads", "[coxa][gfx908]") {
  Exporter recorder(export_pending_event);
  hipEvent_t event = mailbox.open_event(0);
  hold_a_thousand([&](hipStream_t stream) { HIP_OK(hipStreamWaitEvent(stream, event, 0)); },
                  [] { mailbox.is_gate_open = true; });
  recorder.finish();
}

TEST_CASE("a thousand callbacks that wait for a kernel need a few threads", "[coxa][gfx908]") {
  Stream first;
  Event event;
  KernelGate gate(first);
  HIP_OK(hipEventRecord(event, first));
  hold_a_thousand(
      [&](hipStream_t stream) {
        HIP_OK(hipStreamWaitEvent(stream, event, 0));
        HIP_OK(delay(stream, 0));
      },
      [&] { gate.open(); });
}

TEST_CASE("a held stream takes 65,536 steps, and then its caller waits", "[coxa][gfx908][sim --no-execute]") {
  setenv("COXA_STALL_NOTICE", "0.2", 1);
  HIP_OK(launch(nothing, one_thread()));
  // The gate is one step.
  REQUIRE(calls_until_blocked(
              200000, [](hipStream_t stream) { return launch(nothing, one_thread(stream)); }) == 65535);
}

TEST_CASE("a held stream keeps 256 MiB of pageable sources, and then its caller waits",
          "[coxa][gfx908][linux 6.12]") {
  setenv("COXA_STALL_NOTICE", "0.2", 1);
  DeviceArray<char> device(32 * MiB);
  std::vector<char> host(32 * MiB);
  auto upload = [&](hipStream_t stream) {
    return hipMemcpyAsync(device.get(), host.data(), host.size(), hipMemcpyHostToDevice, stream);
  };
  REQUIRE(calls_until_blocked(20, upload) == 8);
}

TEST_CASE("a blocking copy on a held stream makes no copy of its source", "[coxa][gfx908]") {
  DeviceArray<char> device(64 * MiB);
  std::vector<char> host(64 * MiB, 7);
  HostGate gate(nullptr);
  size_t before = resident_bytes();
  auto copy = std::async(std::launch::async, [&] {
    return hipMemcpy(device.get(), host.data(), host.size(), hipMemcpyHostToDevice);
  });
  bool has_waited = copy.wait_for(std::chrono::milliseconds(500)) == std::future_status::timeout;
  size_t during = resident_bytes();
  gate.open();
  HIP_OK(copy.get());
  REQUIRE(has_waited);
  REQUIRE(during < before + host.size() / 2);
  REQUIRE(read_int(reinterpret_cast<int*>(device.get() + host.size()) - 1) == 0x07070707);
}

TEST_CASE("records of an interprocess event on a held stream do not pile up without limit",
          "[coxa][gfx908]") {
  setenv("COXA_WAIT_TIMEOUT", "1", 1);
  Stream stream;
  Event event(hipEventInterprocess | hipEventDisableTiming);
  HostGate gate(stream);
  long records = 0;
  while (records < 200000 && hipEventRecord(event, stream) == hipSuccess) records++;
  REQUIRE(records == 65536);
}
