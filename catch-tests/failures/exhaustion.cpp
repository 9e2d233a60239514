// Running out of things gives an error or a slower path, and the runtime recovers.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>
#include <fstream>

#include "support/gpu.h"
#include "support/process.h"

static std::atomic<bool> are_threads_refused = false;

// RLIMIT_NPROC does not bind root, so the program's own pthread_create stands in front of the C library's.
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*start)(void*),
                              void* argument) noexcept {
  static auto real = reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return are_threads_refused ? EAGAIN : real(thread, attributes, start, argument);
}

namespace {

std::vector<void*> take_all_memory() {
  std::vector<void*> blocks;
  for (size_t bytes = 4 * GiB; bytes >= 64 * KiB; bytes /= 4) {
    void* block;
    hipError_t status;
    while ((status = hipMalloc(&block, bytes)) == hipSuccess) blocks.push_back(block);
    HIP_FAILS(status, hipErrorOutOfMemory);
  }
  return blocks;
}

// Tries what may need the missing thing. Each part may fail, but none may hang or go wrong silently.
void try_everything() {
  static std::atomic<int> calls;
  calls = 0;
  int* block;
  hipStream_t stream;
  hipEvent_t event;
  hipIpcMemHandle_t handle;
  hipIpcEventHandle_t event_handle;
  if (hipStreamCreate(&stream) == hipSuccess) {
    bool is_queued = hipStreamAddCallback(
                         stream, [](hipStream_t, hipError_t, void*) { calls++; }, nullptr, 0) == hipSuccess;
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(calls == is_queued);
    HIP_OK(hipStreamDestroy(stream));
  }
  if (hipMalloc(&block, 8 * MiB) == hipSuccess) {
    if (launch(fill, threads(10), block, 10, 1) == hipSuccess) REQUIRE(read_int(block + 9) == 10);
    (void)hipIpcGetMemHandle(&handle, block);
    HIP_OK(hipFree(block));
  }
  if (hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming) == hipSuccess) {
    (void)hipIpcGetEventHandle(&event_handle, event);
    if (hipEventRecord(event, nullptr) == hipSuccess) HIP_OK(hipEventSynchronize(event));
    HIP_OK(hipEventDestroy(event));
  }
}

void require_everything_works() {
  require_gpu_works();
  Stream stream;
  HostGate{stream}.open();
  HIP_OK(hipStreamSynchronize(stream));
  DeviceArray<int> block(100);
  hipIpcMemHandle_t handle;
  hipIpcEventHandle_t event_handle;
  HIP_OK(hipIpcGetMemHandle(&handle, block.get()));
  HIP_OK(hipIpcGetEventHandle(&event_handle, Event(hipEventInterprocess | hipEventDisableTiming)));
}

}  // namespace

TEST_CASE("the runtime recovers from running out of VRAM", "[coxa]") {
  require_gpu_works();
  size_t before = free_memory();
  Pinned results(64);
  std::vector<void*> blocks = take_all_memory();
  REQUIRE(free_memory() < before / 8);
  try_everything();
  hipError_t needs_scratch = launch(hop_large_array, {1, 64}, reinterpret_cast<unsigned*>(results.get()), 3);
  HIP_OK(hipDeviceSynchronize());
  if (needs_scratch == hipSuccess) REQUIRE(unsigned(results[5]) == hop<kLargeArray>(5, 3));

  for (void* block : blocks) HIP_OK(hipFree(block));
  require_free_memory_reaches(before - GiB);
  require_everything_works();
  HIP_OK(launch(hop_large_array, {1, 64}, reinterpret_cast<unsigned*>(results.get()), 5));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(unsigned(results[5]) == hop<kLargeArray>(5, 5));
}

TEST_CASE("memory kept from freed blocks is given up for a large allocation", "[coxa]") {
  std::vector<void*> blocks = take_all_memory(), small(100);
  HIP_OK(hipFree(blocks[0]));
  for (void*& block : small) HIP_OK(hipMalloc(&block, 20 * MiB));
  for (void* block : small) HIP_OK(hipFree(block));
  HIP_OK(hipMalloc(&blocks[0], 4 * GiB));
}

TEST_CASE("far more streams than hardware queues can be busy", "[coxa]") {
  Pinned values(2000);
  std::deque<Stream> streams(2000);
  for (int i = 0; i < 2000; i++) HIP_OK(launch(fill, one_thread(streams[i]), values.get() + i, 1, i));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(values.read(), counting(2000));
}

TEST_CASE("far more events than the driver has can be waited for", "[coxa]") {
  Stream stream;
  std::deque<Event> events;
  for (int i = 0; i < 10000; i++) HIP_OK(hipEventRecord(events.emplace_back(hipEventBlockingSync), stream));
  for (Event& event : events) HIP_OK(hipEventSynchronize(event));
}

TEST_CASE("the runtime recovers from running out of descriptors", "[coxa]") {
  require_gpu_works();
  rlimit limit = {200, 200};
  REQUIRE(setrlimit(RLIMIT_NOFILE, &limit) == 0);
  std::vector<int> taken;
  for (int descriptor; (descriptor = dup(1)) >= 0;) taken.push_back(descriptor);
  for (int spare = 0; spare < 4; spare++) {
    try_everything();
    close(taken.back());
    taken.pop_back();
  }
  for (int descriptor : taken) close(descriptor);
  require_everything_works();
}

TEST_CASE("a copy to a held stream fails if the host has no room to keep its source", "[coxa]") {
  std::vector<char> source(128 * MiB, 7);
  DeviceArray<char> to(source.size());
  Stream stream;
  HostGate gate(stream);
  size_t pages[6];
  std::ifstream sizes("/proc/self/statm");
  for (size_t& count : pages) REQUIRE(sizes >> count);
  rlimit usual;
  REQUIRE(getrlimit(RLIMIT_DATA, &usual) == 0);
  rlimit tight = {pages[5] * getpagesize() + 64 * MiB, usual.rlim_max};
  REQUIRE(setrlimit(RLIMIT_DATA, &tight) == 0);
  hipError_t status = hipMemcpyAsync(to.get(), source.data(), source.size(), hipMemcpyHostToDevice, stream);
  REQUIRE(setrlimit(RLIMIT_DATA, &usual) == 0);
  HIP_FAILS(status, hipErrorOutOfMemory);
  gate.open();
  require_gpu_works();
}

TEST_CASE("the runtime recovers from running out of threads", "[coxa]") {
  require_gpu_works();
  are_threads_refused = true;
  try_everything();
  are_threads_refused = false;
  require_everything_works();
}

TEST_CASE("events recorded behind host functions do not use up the host's memory", "[coxa]") {
  Stream stream;
  Event event;
  auto record_in_rounds = [&](int rounds) {
    while (rounds--) {
      HostGate gate(stream);
      for (int i = 0; i < 1000; i++) HIP_OK(hipEventRecord(event, stream));
      gate.open();
      HIP_OK(hipStreamSynchronize(stream));
    }
  };
  record_in_rounds(20);
  size_t resident = resident_bytes();
  record_in_rounds(100);
  REQUIRE(resident_bytes() < resident + 4 * MiB);
}
