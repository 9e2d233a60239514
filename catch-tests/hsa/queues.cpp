// Queues that the program fills itself.
#include <thread>

#include "hsa_test.h"

TEST_CASE_METHOD(HsaWithKernels, "many threads fill one small queue") {
  constexpr int kThreads = 4, kEach = 100;
  hsa_queue_t* queue = new_queue();
  int* counter = host_ints(1);
  Signal done(kThreads * kEach);
  const auto packet = dispatch("count_once", counter, 1, done);
  std::vector<std::thread> threads;
  for (int thread = 0; thread < kThreads; thread++) {
    threads.emplace_back([&] {
      for (int count = 0; count < kEach; count++) submit(queue, &packet);
    });
  }
  for (std::thread& thread : threads) thread.join();
  await_zero(done);
  REQUIRE(*counter == kThreads * kEach);
  REQUIRE(hsa_queue_load_write_index_relaxed(queue) == kThreads * kEach);
  HSA_OK(hsa_queue_destroy(queue));
}

TEST_CASE_METHOD(HsaWithKernels, "a queue's scratch grows as its kernels need more") {
  constexpr int kCount = 4 * kGroupSize;
  hsa_queue_t* queue = new_queue();
  int* values = device_counting(kCount);
  for (const char* kernel : {"small_scratch", "large_scratch", "small_scratch"}) {
    REQUIRE(dispatch(kernel, values, kCount, {}).private_segment_size >= 256);
    run(queue, kernel, values, kCount);
  }
  std::vector<int> expected = counting(kCount);
  for (int& value : expected) value *= 8;
  REQUIRE_SAME(read(values, kCount), expected);
}

TEST_CASE_METHOD(HsaWithKernels,
                 "a barrier packet holds its queue until the host and another queue are done") {
  hsa_queue_t *held = new_queue(), *other = new_queue();
  int* counter = host_ints(1);
  Signal from_host, from_queue, done;
  hsa_barrier_and_packet_t barrier{};
  barrier.header = header_of(HSA_PACKET_TYPE_BARRIER_AND);
  barrier.dep_signal[0] = from_host;
  barrier.dep_signal[3] = from_queue;
  const auto count = dispatch("count_once", counter, 1, done),
             first = dispatch("nothing", nullptr, 1, from_queue);
  submit(held, &barrier);
  submit(held, &count);
  submit(other, &first);
  await_zero(from_queue);
  sleep_ms(50);
  REQUIRE(*counter == 0);
  hsa_signal_store_screlease(from_host, 0);
  await_zero(done);
  REQUIRE(*counter == 1);
}

TEST_CASE_METHOD(HsaWithKernels, "a queue runs on with a CU mask and with each priority") {
  hsa_queue_t* queue = new_queue();
  int* counter = host_ints(1);
  uint32_t mask = 0x33, read_back[8] = {};
  HSA_OK(hsa_amd_queue_cu_set_mask(queue, 32, &mask));
  HSA_OK(hsa_amd_queue_cu_get_mask(queue, 256, read_back));
  REQUIRE((read_back[0] == mask && read_back[1] == 0));
  for (auto priority :
       {HSA_AMD_QUEUE_PRIORITY_HIGH, HSA_AMD_QUEUE_PRIORITY_LOW, HSA_AMD_QUEUE_PRIORITY_NORMAL}) {
    HSA_OK(hsa_amd_queue_set_priority(queue, priority));
    run(queue, "count_once", counter, 1);
  }
  REQUIRE(*counter == 3);
}

TEST_CASE_METHOD(HsaWithKernels, "a profiled dispatch has its times, on the system's clock") {
  hsa_queue_t* queue = new_queue();
  HSA_OK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  uint64_t hertz, before, after;
  int* word = host_ints(1);
  Signal done;
  const auto packet = dispatch("spin_until_set", word, 1, done);
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &hertz));
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &before));
  sleep_ms(20);
  submit(queue, &packet);
  sleep_ms(100);
  __atomic_store_n(word, 1, __ATOMIC_RELEASE);
  await_zero(done);
  sleep_ms(20);
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, &after));
  hsa_amd_profiling_dispatch_time_t time;
  HSA_OK(hsa_amd_profiling_get_dispatch_time(gpu, done, &time));
  REQUIRE((before < time.start && time.start < time.end && time.end < after));
  REQUIRE(time.end - before > hertz / 10);
}

TEST_CASE_METHOD(Hsa, "a queue's size must be a power of two that the agent allows") {
  hsa_queue_t* queue;
  for (uint32_t size : {0u, 100u}) {
    HSA_FAILS(hsa_queue_create(gpu, size, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, 0, 0, &queue),
              INVALID_ARGUMENT);
  }
  const uint32_t most = info<uint32_t>(gpu, HSA_AGENT_INFO_QUEUE_MAX_SIZE);
  HSA_OK(hsa_queue_create(gpu, most, HSA_QUEUE_TYPE_SINGLE, nullptr, nullptr, 0, 0, &queue));
  REQUIRE(queue->size == most);
  HSA_OK(hsa_queue_destroy(queue));
}

TEST_CASE_METHOD(HsaWithKernels, "destroyed queues give back what they took", "[gfx908]") {
  int* values = device_counting(kGroupSize);
  for (int round = 0; round < 150; round++) {
    hsa_queue_t* queue = new_queue();
    run(queue, "add_addend", values, kGroupSize);
    HSA_OK(hsa_queue_destroy(queue));
  }
  REQUIRE(read(values, 1)[0] == 150 * 40);
}
