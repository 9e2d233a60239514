// Faults, resets and stalls. HSA's waits cannot return an error, so they end, with a message and a callback.
#include <thread>

#include "hsa_test.h"

static void note_status(hsa_status_t status, hsa_queue_t*, void* noted) {
  *static_cast<std::atomic<int>*>(noted) = status;
}

static hsa_signal_value_t wait_once(hsa_signal_t signal) {
  return hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
}

TEST_CASE_METHOD(HsaWithKernels, "a malformed packet stops its own queue only, and the callback hears why",
                 "[coxa][linux 6.12][sim --no-checks]") {
  std::atomic<int> noted{0};
  hsa_queue_t *queue = new_queue(note_status, &noted), *other = new_queue();
  Signal done;
  auto packet = dispatch("nothing", nullptr, 1, done);
  packet.group_segment_size = 1 << 20;
  submit(queue, &packet);
  REQUIRE(wait_once(done) == 1);
  REQUIRE(noted == HSA_STATUS_ERROR_INVALID_ALLOCATION);
  HSA_OK(hsa_queue_destroy(queue));
  int* counter = host_ints(1);
  run(other, "count_once", counter, 1);
  REQUIRE(*counter == 1);
}

TEST_CASE_METHOD(HsaWithKernels, "a malformed packet that the kernel reports as a reset is still named",
                 "[coxa][linux 6.1][sim --no-checks]") {
  Captured messages;
  std::atomic<int> noted{0};
  auto packet = dispatch("nothing", nullptr, 1, {});
  packet.group_segment_size = 1 << 20;
  submit(new_queue(note_status, &noted), &packet);
  wait_until([&] { return Mentions("may have been no reset").match(messages.text()); });
  sleep_ms(50);
  REQUIRE(noted == HSA_STATUS_ERROR_INVALID_ALLOCATION);
  REQUIRE_THAT(messages.text(), Mentions("group memory"));
}

TEST_CASE_METHOD(HsaWithKernels, "a page fault ends the wait, and is told to the handlers and to HIP",
                 "[coxa][bug]") {
  static std::atomic<uint64_t> faulted_at{0};
  auto on_event = [](const hsa_amd_event_t* event, void*) {
    if (event->event_type == HSA_AMD_GPU_MEMORY_FAULT_EVENT) faulted_at = event->memory_fault.virtual_address;
    return HSA_STATUS_SUCCESS;
  };
  HSA_OK(hsa_amd_register_system_event_handler(on_event, nullptr));
  Captured messages;
  std::atomic<int> noted{0};
  Signal done;
  const auto packet = dispatch("add_addend", reinterpret_cast<void*>(0x7000), 1, done);
  submit(new_queue(note_status, &noted), &packet);
  wait_once(done);
  wait_until([&] { return noted != 0; });
  REQUIRE((noted == int(HSA_STATUS_ERROR_MEMORY_FAULT) && faulted_at == 0x7000));
  REQUIRE_THAT(messages.text(), Catch::Contains("0x7000") && Catch::Contains("add_addend"));
  HIP_FAILS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

TEST_CASE_METHOD(HsaWithKernels, "a trap ends the wait, and names the kernel", "[coxa][bug]") {
  Captured messages;
  std::atomic<int> noted{0};
  Signal done;
  const auto packet = dispatch("trap", nullptr, 1, done);
  submit(new_queue(note_status, &noted), &packet);
  REQUIRE(wait_once(done) == 1);
  REQUIRE(noted == HSA_STATUS_ERROR_EXCEPTION);
  REQUIRE_THAT(messages.text(), Catch::Contains("trap"));
}

TEST_CASE_METHOD(HsaWithKernels, "a reset ends the wait", "[coxa][sim --inject reset-at-packet:20]") {
  Captured messages;
  std::atomic<int> noted{0};
  Signal done(50);
  const auto packet = dispatch("nothing", nullptr, 1, done);
  hsa_queue_t* queue = new_queue(note_status, &noted);
  for (int count = 0; count < 50; count++) submit(queue, &packet);
  REQUIRE(wait_once(done) > 0);
  REQUIRE(noted == HSA_STATUS_ERROR_FATAL);
  REQUIRE_THAT(messages.text(), Mentions("reset"));
}

TEST_CASE("a wait that makes no progress says what it waits for", "[coxa]") {
  setenv("COXA_STALL_NOTICE", "1", 1);
  HsaWithKernels hsa;
  Captured messages;
  int* word = hsa.host_ints(1);
  Signal done;
  const auto packet = hsa.dispatch("spin_until_set", word, 1, done);
  submit(hsa.new_queue(), &packet);
  std::thread waiter(await_zero, hsa_signal_t(done));
  wait_until([&] { return messages.lines() > 0; });
  __atomic_store_n(word, 1, __ATOMIC_RELEASE);
  waiter.join();
  REQUIRE_THAT(messages.text(), Catch::Contains("spin_until_set"));
}

TEST_CASE_METHOD(HsaWithKernels, "destroying a busy queue ends the waits for its packets that have not begun",
                 "[coxa]") {
  hsa_queue_t* queue = new_queue();
  Signal done;
  const auto endless = dispatch("spin_until_set", host_ints(1), 1, {});
  const auto behind = dispatch("nothing", nullptr, 1, done);
  submit(queue, &endless);
  submit(queue, &behind);
  sleep_ms(50);
  HSA_OK(hsa_queue_destroy(queue));
  REQUIRE(wait_once(done) == 1);
  require_gpu_works();
}
