// Many threads in the runtime at once. Catch2's assertions are not thread-safe, so threads count their
// failures.
#include <pthread.h>

#include <thread>

#include "support/gpu.h"

namespace {

int failures_among(int count, const std::function<bool(int)>& body) {
  std::atomic<int> failures = 0, started = 0;
  std::vector<std::thread> running;
  for (int index = 0; index < count; index++) {
    running.emplace_back([&, index] {
      for (started++; started < count;) std::this_thread::yield();
      failures += !body(index);
    });
  }
  for (std::thread& thread : running) thread.join();
  return failures;
}

bool round_trip(int first, hipStream_t stream) {
  int* values;
  std::vector<int> result(300);
  return !hipMalloc(&values, 1200) && !launch(fill, threads(300, stream), values, 300, first) &&
         !hipMemcpyAsync(result.data(), values, 1200, hipMemcpyDeviceToHost, stream) &&
         !hipStreamSynchronize(stream) && !hipFree(values) && result == counting(300, first);
}

}  // namespace

TEST_CASE("threads race to make the first call, and to load the first kernel") {
  REQUIRE(failures_among(12, [](int index) { return round_trip(index, nullptr); }) == 0);
}

TEST_CASE("a thread with a small stack can make its first launch", "[coxa]") {
  require_gpu_works();
  auto body = [](void* is_right) -> void* {
    *static_cast<bool*>(is_right) = round_trip(7, nullptr);
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_t thread;
  bool is_right = false;
  pthread_attr_init(&attributes);
  REQUIRE(pthread_attr_setstacksize(&attributes, 32 * KiB) == 0);
  REQUIRE(pthread_create(&thread, &attributes, body, &is_right) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
  REQUIRE(is_right);
}

TEST_CASE("threads work on their own streams, across all devices") {
  int devices = device_count();
  auto work = [&](int index) {
    bool is_right = !hipSetDevice(index % devices);
    for (int round = 0; round < 15 && is_right; round++) {
      hipStream_t stream;
      is_right = !hipStreamCreate(&stream) && round_trip(index * round, stream) && !hipStreamDestroy(stream);
    }
    return is_right;
  };
  REQUIRE(failures_among(8, work) == 0);
}

TEST_CASE("threads share one stream and one event, and no launch is lost") {
  Stream stream;
  Event event;
  DeviceArray<int> total(std::vector{0});
  auto work = [&](int) {
    bool is_right = true;
    for (int round = 0; round < 200 && is_right; round++) {
      is_right = !launch(add, one_thread(stream), total.get(), 1, 1) && !hipEventRecord(event, stream) &&
                 (round % 20 != 0 || !hipEventSynchronize(event));
    }
    return is_right;
  };
  REQUIRE(failures_among(8, work) == 0);
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(total.read()[0] == 1600);
}

TEST_CASE("a thread that waits does not keep others out of the runtime", "[not-amd-5]") {
  Stream held, free;
  Pinned number(1);
  KernelGate gate(held);
  std::thread waiter([&] { (void)hipStreamSynchronize(held); });
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  void* block;
  hipError_t statuses[] = {hipMalloc(&block, MiB), launch(append_digit, one_thread(free), number.get(), 5),
                           hipStreamSynchronize(free), launch(nothing, one_thread(held))};
  gate.open();
  waiter.join();
  for (hipError_t status : statuses) HIP_OK(status);
  REQUIRE(number[0] == 5);
}
