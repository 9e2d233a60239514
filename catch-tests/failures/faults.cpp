// Kernels that go wrong. AMD's runtime aborts the process for these.
#include "support/gpu.h"
#include "support/process.h"

namespace {

// Requires that the work queued so far ends in `error`, for good, and returns the runtime's message.
std::string message_of_sticky(hipError_t error, const std::function<void()>& go_wrong) {
  Captured messages;
  Stream stream;
  void* block;
  go_wrong();
  REQUIRE(hipDeviceSynchronize() == error);
  REQUIRE(hipGetLastError() == error);
  REQUIRE(hipMalloc(&block, 16) == error);
  REQUIRE(launch(nothing, one_thread()) == error);
  REQUIRE(hipStreamSynchronize(stream) == error);
  REQUIRE(hipDeviceSynchronize() == error);
  return messages.text();
}

std::string message_of_write_to(int* address) {
  return message_of_sticky(hipErrorIllegalAddress,
                           [&] { HIP_OK(launch(fill, one_thread(), address, 1, 0)); });
}

std::string page_of(const void* address) {
  char text[32];
  std::snprintf(text, sizeof text, "%lx", uintptr_t(address) & ~4095ul);
  return text;
}

int* new_block(size_t bytes) {
  int* block;
  HIP_OK(hipMalloc(&block, bytes));
  return block;
}

}  // namespace

TEST_CASE("a bad address gives a sticky error that names the page and the kernel", "[coxa][bug]") {
  int* address = reinterpret_cast<int*>(0x12345678);
  REQUIRE_THAT(message_of_write_to(address), Mentions(page_of(address)) && Mentions("fill(int*, int, int)"));
}

TEST_CASE("a fault in the runtime's own first dispatch is sticky too", "[coxa][sim --inject fault]") {
  std::string message =
      message_of_sticky(hipErrorIllegalAddress, [] { (void)launch(nothing, one_thread()); });
  REQUIRE_THAT(message, Mentions("faulted"));
}

TEST_CASE("a null pointer in a kernel faults", "[coxa][bug]") {
  DeviceArray<int> values(1);
  auto read_null = [&] { HIP_OK(launch(copy, one_thread(), values.get(), nullptr, 1)); };
  REQUIRE_THAT(message_of_sticky(hipErrorIllegalAddress, read_null), Mentions("copy("));
}

TEST_CASE("an overrun names the allocation that it left", "[coxa][no-check]") {
  int* block = new_block(64 * MiB);
  REQUIRE_THAT(message_of_write_to(block + 16 * MiB),
               Mentions("after") && Mentions("64 MiB") && Mentions("hipMalloc"));
}

TEST_CASE("a use after free is called that", "[coxa][bug]") {
  int* block = new_block(GiB);
  HIP_OK(hipFree(block));
  REQUIRE_THAT(message_of_write_to(block + 5000), Mentions("freed"));
}

TEST_CASE("a kernel faults on a peer's memory without peer access", "[coxa][bug]") {
  skip_unless_two_gpus();
  HIP_OK(hipSetDevice(1));
  int* remote = new_block(4 * MiB);
  HIP_OK(hipSetDevice(0));
  REQUIRE_THAT(message_of_write_to(remote), Mentions(page_of(remote)));
}

TEST_CASE("with COXA_GUARD, a small block works to its end and faults just past it", "[coxa][bug]") {
  setenv("COXA_GUARD", "1", 1);
  int* block = new_block(KiB);
  new_block(KiB);
  HIP_OK(launch(fill, threads(256), block, 256, 0));
  REQUIRE_SAME(read_ints(block, 256), counting(256));
  REQUIRE_THAT(message_of_write_to(block + 256), Mentions("after") && Mentions("1 KiB"));
}

TEST_CASE("with COXA_GUARD, a freed address is not reused, and faults", "[coxa][bug]") {
  setenv("COXA_GUARD", "1", 1);
  int* freed = new_block(KiB);
  HIP_OK(hipFree(freed));
  for (int i = 0; i < 20; i++) REQUIRE(new_block(KiB) != freed);
  REQUIRE_THAT(message_of_write_to(freed), Mentions("freed"));
}

TEST_CASE("a failed device assert gives hipErrorAssert and its text", "[coxa][bug]") {
  HIP_OK(launch(assert_positive, one_thread(), 1));
  HIP_OK(hipDeviceSynchronize());
  std::string message =
      message_of_sticky(hipErrorAssert, [] { HIP_OK(launch(assert_positive, one_thread(), 0)); });
  REQUIRE_THAT(message, Mentions("value > 0") && Mentions("kernels.hip"));
}

TEST_CASE("a trap gives an error that names the kernel", "[coxa][bug]") {
  std::string message = message_of_sticky(hipErrorLaunchFailure, [] { HIP_OK(launch(trap, threads(1000))); });
  REQUIRE_THAT(message, Mentions("trap()"));
}

TEST_CASE("an illegal instruction gives an error that says so", "[coxa][bug]") {
  std::string message =
      message_of_sticky(hipErrorLaunchFailure, [] { HIP_OK(launch(illegal_instruction, one_thread())); });
  REQUIRE_THAT(message, Mentions("illegal instruction") && Mentions("illegal_instruction()"));
}

TEST_CASE("a fault ends a wait on another stream, and reaches callbacks", "[coxa][bug]") {
  static std::atomic<hipError_t> given = hipErrorUnknown;
  Stream spinning, faulting;
  Event event;
  KernelGate gate(spinning);
  HIP_OK(hipEventRecord(event, spinning));
  HIP_OK(hipStreamAddCallback(
      spinning, [](hipStream_t, hipError_t status, void*) { given.store(status); }, nullptr, 0));
  HIP_OK(launch(fill, one_thread(faulting), nullptr, 1, 0));
  HIP_FAILS(hipEventSynchronize(event), hipErrorIllegalAddress);
  wait_until([] { return given != hipErrorUnknown; });
  HIP_FAILS(given, hipErrorIllegalAddress);
}

TEST_CASE("after a fault, pinned results can still be saved, and other processes go on", "[coxa][bug]") {
  Steps& steps = new_shared<Steps>();
  in_two_children(
      [&] {
        Pinned results(100);
        HIP_OK(launch(fill, threads(100), results.get(), 100, 1));
        HIP_OK(hipDeviceSynchronize());
        steps.await(1);
        message_of_write_to(nullptr);
        REQUIRE_SAME(results.read(), counting(100, 1));
        steps.reach(2);
      },
      [&] {
        require_gpu_works();
        steps.reach(1);
        steps.await(2);
        require_gpu_works();
      });
}
