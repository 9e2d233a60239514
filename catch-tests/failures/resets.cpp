// A GPU reset ends every blocking call. The simulator resets the GPU a while after the first dispatch.
// In a guest, the case asks the real driver to.
#include <signal.h>

#include <future>

#include "support/driver_upsets.h"
#include "support/sharing.h"

#define RESET "[coxa][guest][sim --inject reset:700ms]"

namespace {

// Blocks in `call` behind a kernel that never ends, and requires that the reset ends the call.
void require_reset_ends(const std::function<hipError_t()>& call) {
  Captured messages;
  KernelGate gate(nullptr);
  auto reset = std::async(std::launch::async, [] {
    if (!is_in_guest()) return;
    sleep_ms(700);
    upset_driver(Upset::reset);
  });
  Stopwatch watch;
  hipError_t error = call();
  double seconds = watch.seconds();
  reset.get();
  REQUIRE(error != hipSuccess);
  REQUIRE(error != hipErrorNotReady);
  REQUIRE(seconds < kPromptSeconds);
  REQUIRE_THAT(messages.text(), Mentions("reset") && Mentions("restart"));

  void* block;
  REQUIRE(hipMalloc(&block, 16) == error);
  REQUIRE(hipDeviceSynchronize() == error);
  REQUIRE(launch(nothing, one_thread()) == error);
}

hipError_t until_failure(const std::function<hipError_t()>& call) {
  hipError_t status;
  do status = call();
  while (status == hipSuccess || status == hipErrorNotReady);
  return status;
}

}  // namespace

TEST_CASE("a reset ends hipDeviceSynchronize", RESET) { require_reset_ends(hipDeviceSynchronize); }

TEST_CASE("a reset ends a spinning wait", RESET) {
  HIP_OK(hipSetDeviceFlags(hipDeviceScheduleSpin));
  require_reset_ends([] { return hipStreamSynchronize(nullptr); });
}

TEST_CASE("a reset ends hipEventSynchronize", RESET) {
  Event event(hipEventBlockingSync);
  require_reset_ends([&] {
    HIP_OK(hipEventRecord(event, nullptr));
    return hipEventSynchronize(event);
  });
}

TEST_CASE("a reset ends a loop of queries", RESET) {
  require_reset_ends([] { return until_failure([] { return sleep_ms(1), hipStreamQuery(nullptr); }); });
}

TEST_CASE("a reset ends a copy", RESET) {
  DeviceArray<char> block(32 * MiB);
  std::vector<char> host(32 * MiB);
  require_reset_ends([&] { return hipMemcpy(host.data(), block.get(), host.size(), hipMemcpyDeviceToHost); });
}

TEST_CASE("a reset ends hipFree", RESET) {
  void* block;
  HIP_OK(hipMalloc(&block, 4 * MiB));
  require_reset_ends([&] { return hipFree(block); });
}

TEST_CASE("a reset ends hipDeviceReset", RESET) { require_reset_ends(hipDeviceReset); }

TEST_CASE("a reset ends a wait for a stream that the host holds", RESET) {
  Stream stream;
  HostGate gate(stream);
  require_reset_ends([&] { return hipStreamSynchronize(stream); });
}

TEST_CASE("a reset ends a wait for another process", RESET) {
  Exporter recorder(export_pending_event);
  hipEvent_t event = mailbox.open_event(0);
  // Stopped, so that only the waiter itself can notice the reset.
  kill(recorder.process().pid(), SIGSTOP);
  require_reset_ends([&] { return hipEventSynchronize(event); });
}

TEST_CASE("a reset ends the wait for ring space", RESET) {
  require_reset_ends([] { return until_failure([] { return launch(nothing, one_thread()); }); });
}

TEST_CASE("a reset ends the loading and unloading of code", RESET) {
  std::string path = fixture_path("module-v5.co");
  require_reset_ends([&] {
    return until_failure([&] {
      hipModule_t module;
      hipError_t status = hipModuleLoad(&module, path.c_str());
      return status == hipSuccess ? hipModuleUnload(module) : status;
    });
  });
}

TEST_CASE("a reset reaches every process, and a new one can use the GPU", RESET) {
  auto& ready = new_shared<std::atomic<int>>();
  auto victim = [&] {
    // Opens the GPU without a dispatch, which would start the simulator's countdown.
    DeviceArray<int> block(1);
    ready++;
    wait_until([&] { return ready == 2; });
    require_reset_ends(hipDeviceSynchronize);
  };
  in_two_children(victim, victim);
  in_child(require_gpu_works);
}
