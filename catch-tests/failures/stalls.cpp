// Long waits: what they say, what they cost, and when they give up.
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "support/sharing.h"

namespace {

// Waits for the stream while another thread runs `meanwhile`, and then opens the gate.
template <typename Gate>
void wait_through(hipStream_t stream, const std::function<void()>& meanwhile) {
  Gate gate(stream);
  std::thread opener([&] {
    meanwhile();
    gate.open();
  });
  hipError_t status = hipStreamSynchronize(stream);
  opener.join();
  HIP_OK(status);
}

// It gives up in silence, since only the main thread may fail a case.
void await_lines(const Captured& messages, long count) {
  for (Stopwatch watch; messages.lines() < count && watch.seconds() < count * kPromptSeconds;) sleep_ms(10);
}

template <typename Gate>
std::string first_notice() {
  setenv("COXA_STALL_NOTICE", "1", 1);
  Stream stream;
  Captured messages;
  wait_through<Gate>(stream, [&] { await_lines(messages, 1); });
  std::string text = messages.text();
  return text.substr(0, text.find('\n'));
}

// How many of 20 looks find the main thread asleep while it waits for a stream.
int looks_asleep() {
  Stream stream;
  int asleep = 0;
  wait_through<HostGate>(stream, [&] {
    sleep_ms(100);
    asleep = looks_at_sleeping_main_thread();
  });
  return asleep;
}

// The names of the runtime's own threads, with their states and how often each has left the processor.
std::string runtime_threads_activity() {
  std::string activity;
  for (const std::string& thread : directory_entries("/proc/self/task")) {
    std::ifstream status("/proc/self/task/" + thread + "/status");
    std::string name, line;
    if (!getline(status, name) || !Mentions("coxa-").match(name) || Mentions("coxa-sim").match(name))
      continue;
    while (getline(status, line)) {
      if (Mentions("State:", "ctxt_switches").match(line)) activity += name + line;
    }
  }
  return activity;
}

}  // namespace

TEST_CASE("a stalled wait names its call, GPU, stream and kernel, and goes on", "[coxa]") {
  REQUIRE_THAT(first_notice<KernelGate>(), Mentions("hipStreamSynchronize") && Mentions("GPU 0") &&
                                               Mentions("stream ") && Mentions("spin_until_set("));
}

TEST_CASE("a wait stalled by a callback says so", "[coxa][gfx1030]") {
  REQUIRE_THAT(first_notice<HostGate>(), Mentions("callback"));
}

TEST_CASE("a wait stalled by another process names it", "[coxa][gfx1030]") {
  Exporter recorder(export_pending_event);
  setenv("COXA_STALL_NOTICE", "1", 1);
  hipEvent_t event = mailbox.open_event(0);
  Captured messages;
  std::thread opener([&] {
    await_lines(messages, 1);
    mailbox.is_gate_open = true;
  });
  hipError_t status = hipEventSynchronize(event);
  opener.join();
  HIP_OK(status);
  REQUIRE_THAT(messages.text(),
               Mentions("hipEventSynchronize") && Mentions(std::to_string(recorder.process().pid())));
  recorder.finish();
}

TEST_CASE("stall notices come at growing intervals", "[coxa][gfx1030]") {
  setenv("COXA_STALL_NOTICE", "1", 1);
  Stream stream;
  Captured messages;
  Stopwatch watch;
  wait_through<HostGate>(stream, [&] { await_lines(messages, 3); });
  REQUIRE(messages.lines() == 3);
  REQUIRE(watch.seconds() > 3.5);
}

TEST_CASE("no notice comes when it is silenced, or while work progresses", "[coxa][gfx1030]") {
  Captured messages;
  in_two_children(
      [] {
        setenv("COXA_STALL_NOTICE", " 0 ", 1);
        wait_through<HostGate>(nullptr, [] { sleep_ms(1500); });
      },
      [] {
        setenv("COXA_STALL_NOTICE", "2", 1);
        for (int step = 0; step < 30; step++) {
          HIP_OK(launch(nothing, one_thread()));
          HIP_OK(delay(nullptr, 100));
        }
        HIP_OK(hipDeviceSynchronize());
      });
  REQUIRE(messages.text() == "");
}

TEST_CASE("with COXA_WAIT_TIMEOUT, a stalled wait gives up", "[coxa]") {
  setenv("COXA_WAIT_TIMEOUT", "1", 1);
  Captured messages;
  KernelGate gate(nullptr);
  Stopwatch watch;
  HIP_FAILS(hipDeviceSynchronize(), hipErrorLaunchTimeOut);
  REQUIRE(watch.seconds() >= 0.9);
  REQUIRE_THAT(messages.text(), Mentions("COXA_WAIT_TIMEOUT"));
}

// The first dispatch is the runtime's own, which copies the program's code.
TEST_CASE("a GPU that hangs while code loads is named, and the call can give up",
          "[coxa][sim --inject hang]") {
  setenv("COXA_STALL_NOTICE", "0.1", 1);
  setenv("COXA_WAIT_TIMEOUT", "0.5s", 1);
  Captured messages;
  HIP_FAILS(launch(nothing, one_thread()), hipErrorLaunchTimeOut);
  REQUIRE_THAT(messages.text(), Mentions("still waiting") && Mentions("code object"));
}

TEST_CASE("in an idle process, the runtime's threads never wake", "[coxa]") {
  // Other processes knock at each socket in their directory, to find the stale ones.
  setenv("COXA_IPC_DIR", ".", 1);
  DeviceArray<int> block(1);
  Event event(hipEventInterprocess | hipEventDisableTiming);
  hipIpcMemHandle_t handle;
  HIP_OK(hipIpcGetMemHandle(&handle, block.get()));
  HIP_OK(launch(assert_positive, one_thread(), 1));
  HostGate gate(nullptr);
  HIP_OK(hipEventRecord(event, nullptr));
  gate.open();
  HIP_OK(hipDeviceSynchronize());
  // A thread takes its name only once it runs.
  wait_until([] {
    return (Mentions("coxa-broker") && Mentions("coxa-complete")).match(runtime_threads_activity());
  });
  wait_until([] {
    std::string before = runtime_threads_activity();
    sleep_ms(600);
    return runtime_threads_activity() == before;
  });
}

TEST_CASE("a long wait sleeps", "[coxa]") {
  Stream stream;
  require_gpu_works();
  Stopwatch watch;
  KernelGate gate(stream);
  std::thread opener([&] { sleep_ms(1000), gate.open(); });
  double before = thread_cpu_seconds();
  hipError_t status = hipStreamSynchronize(stream);
  double used = thread_cpu_seconds() - before, waited = watch.seconds();
  opener.join();
  HIP_OK(status);
  REQUIRE(waited >= 1);
  REQUIRE(used < 0.02 * waited);
}

TEST_CASE("a thread that waits for a blocking event sleeps at once", "[coxa]") {
  constexpr int kWaits = 20;
  // Any other wait first spins for twice as long.
  constexpr double kMostSecondsPerWait = 0.001;
  Stream stream;
  Event event(hipEventBlockingSync);
  std::vector<double> used;
  for (int wait = 0; wait < kWaits; wait++) {
    HostGate gate(stream);
    HIP_OK(hipEventRecord(event, stream));
    std::thread opener([&] { sleep_ms(10), gate.open(); });
    double before = thread_cpu_seconds();
    hipError_t status = hipEventSynchronize(event);
    used.push_back(thread_cpu_seconds() - before);
    opener.join();
    HIP_OK(status);
  }
  std::sort(used.begin(), used.end());
  REQUIRE(used[kWaits / 2] < kMostSecondsPerWait);
}

TEST_CASE("hipDeviceScheduleSpin keeps a waiting thread awake", "[coxa][gfx1030]") {
  REQUIRE(looks_asleep() >= 15);
  HIP_OK(hipSetDeviceFlags(hipDeviceScheduleSpin));
  REQUIRE(looks_asleep() <= 5);
}
