// A signal interrupts only on request, so each way of sleeping must make its request.
#include <thread>

#include "support/gpu.h"
#include "support/process.h"

TEST_CASE("a thread that sleeps is woken, though more work is queued behind what it waits for", "[coxa]") {
  constexpr int kCount = 64 * KiB, kRounds = 5;
  const bool ends_with_copy = GENERATE(false, true), is_host_function = GENERATE(false, true);
  CAPTURE(ends_with_copy, is_host_function);
  Stream stream, follower;
  Event event(hipEventDisableTiming);
  Pinned host(kCount);
  DeviceArray<int> device(kCount);
  auto download = [&] {
    HIP_OK(hipMemcpyAsync(host.get(), device.get(), device.bytes(), hipMemcpyDeviceToHost, stream));
  };
  double quickest = 1e9;
  for (int round = 1; round <= kRounds && quickest > 0.05; round++) {
    KernelGate before(stream);
    HIP_OK(launch(fill, one_thread(stream), device.get(), 1, round));
    if (ends_with_copy) download();
    HIP_OK(hipEventRecord(event, stream));
    KernelGate behind(stream);
    download();
    std::atomic<bool> has_run = false;
    auto note = [](hipStream_t, hipError_t, void* flag) { *static_cast<std::atomic<bool>*>(flag) = true; };
    if (is_host_function) {
      HIP_OK(hipStreamWaitEvent(follower, event, 0));
      HIP_OK(hipStreamAddCallback(follower, note, &has_run, 0));
    }
    // By then a sleep that no interrupt ends has about 200 ms left.
    Stopwatch since_opening;
    std::thread opener([&] { sleep_ms(120), since_opening = Stopwatch(), before.open(); });
    if (is_host_function) wait_until([&] { return has_run.load(); });
    HIP_OK(hipEventSynchronize(event));
    opener.join();
    quickest = std::min(quickest, since_opening.seconds());
    behind.open();
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(host[0] == round);
  }
  REQUIRE(quickest < 0.15);
}
