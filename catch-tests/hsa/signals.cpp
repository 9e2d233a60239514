// Signals: their values, waits, groups and handlers.
#include <thread>

#include "hsa_test.h"

static hsa_signal_value_t wait_briefly(hsa_signal_t signal, hsa_signal_condition_t condition, int64_t value) {
  uint64_t hertz;
  HSA_OK(hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, &hertz));
  return hsa_signal_wait_scacquire(signal, condition, value, hertz / 50, HSA_WAIT_STATE_BLOCKED);
}

TEST_CASE_METHOD(Hsa, "every atomic works on all 64 bits") {
  constexpr int64_t kHigh = int64_t(1) << 40;
  Signal signal(-kHigh, GENERATE(0, int(HSA_AMD_SIGNAL_AMD_GPU_ONLY)));
  hsa_signal_add_relaxed(signal, 4 * kHigh);
  REQUIRE(signal.value() == 3 * kHigh);
  hsa_signal_subtract_screlease(signal, kHigh - 5);
  REQUIRE(signal.value() == 2 * kHigh + 5);
  hsa_signal_or_scacquire(signal, kHigh + 2);
  REQUIRE(signal.value() == 3 * kHigh + 7);
  hsa_signal_and_scacq_screl(signal, kHigh + 6);
  REQUIRE(signal.value() == kHigh + 6);
  hsa_signal_xor_relaxed(signal, INT64_MIN + 2);
  REQUIRE(hsa_signal_exchange_scacq_screl(signal, kHigh) == INT64_MIN + kHigh + 4);
  REQUIRE(hsa_signal_cas_relaxed(signal, 0, 1) == kHigh);
  REQUIRE(hsa_signal_cas_screlease(signal, kHigh, -1) == kHigh);
  REQUIRE(signal.value() == -1);
  hsa_signal_silent_store_relaxed(signal, 9);
  REQUIRE(hsa_signal_load_relaxed(signal) == 9);
}

TEST_CASE_METHOD(Hsa, "another thread's change ends a wait on each condition") {
  struct Change {
    hsa_signal_condition_t condition;
    int64_t compared, stored;
  };
  constexpr int64_t kStart = int64_t(1) << 33;
  for (Change change :
       {Change{HSA_SIGNAL_CONDITION_EQ, 0, 0}, Change{HSA_SIGNAL_CONDITION_NE, kStart, 0},
        Change{HSA_SIGNAL_CONDITION_LT, 1, -1}, Change{HSA_SIGNAL_CONDITION_GTE, kStart + 1, 2 * kStart}}) {
    for (hsa_wait_state_t state : {HSA_WAIT_STATE_BLOCKED, HSA_WAIT_STATE_ACTIVE}) {
      Signal signal(kStart);
      REQUIRE(wait_briefly(signal, change.condition, change.compared) == kStart);
      std::thread setter([&] {
        sleep_ms(10);
        hsa_signal_store_screlease(signal, change.stored);
      });
      const int64_t seen =
          hsa_signal_wait_scacquire(signal, change.condition, change.compared, UINT64_MAX, state);
      setter.join();
      REQUIRE(seen == change.stored);
    }
  }
}

TEST_CASE_METHOD(Hsa, "a blocked wait sleeps", "[coxa]") {
  Signal signal;
  std::thread setter([&] {
    sleep_ms(500);
    hsa_signal_store_screlease(signal, 0);
  });
  const double before = thread_cpu_seconds();
  await_zero(signal);
  setter.join();
  REQUIRE(thread_cpu_seconds() - before < 0.1);
}

TEST_CASE_METHOD(Hsa, "threads pass a count round through one signal, and no wake-up is lost") {
  constexpr int kThreads = 4, kTurns = 400;
  Signal turn(0);
  std::vector<std::thread> threads;
  for (int first = 0; first < kThreads; first++) {
    threads.emplace_back([&, first] {
      for (int mine = first; mine < kTurns; mine += kThreads) {
        while (hsa_signal_wait_scacquire(turn, HSA_SIGNAL_CONDITION_EQ, mine, UINT64_MAX,
                                         HSA_WAIT_STATE_BLOCKED) != mine)
          continue;
        hsa_signal_add_screlease(turn, 1);
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  REQUIRE(turn.value() == kTurns);
}

TEST_CASE_METHOD(Hsa, "there can be more signals than the kernel has events", "[coxa]") {
  std::vector<Signal> signals(10000);
  std::thread setter([&] {
    sleep_ms(20);
    hsa_signal_store_screlease(signals.back(), 0);
  });
  await_zero(signals.back());
  setter.join();
  REQUIRE(signals.front().value() == 1);
}

TEST_CASE_METHOD(Hsa, "a wait on several signals says which was met") {
  Signal first(5), second(5);
  hsa_signal_t signals[] = {first, second}, met{};
  hsa_signal_condition_t conditions[] = {HSA_SIGNAL_CONDITION_EQ, HSA_SIGNAL_CONDITION_LT};
  hsa_signal_value_t compared[] = {0, 3}, seen = 0;
  REQUIRE(hsa_amd_signal_wait_any(2, signals, conditions, compared, 1000, HSA_WAIT_STATE_BLOCKED, &seen) ==
          UINT32_MAX);

  hsa_signal_group_t group;
  HSA_OK(hsa_signal_group_create(2, signals, 1, &cpu, &group));
  std::thread setter([&] {
    sleep_ms(10);
    hsa_signal_store_screlease(second, 2);
  });
  const hsa_status_t status =
      hsa_signal_group_wait_any_scacquire(group, conditions, compared, HSA_WAIT_STATE_BLOCKED, &met, &seen);
  setter.join();
  HSA_OK(status);
  REQUIRE((met.handle == signals[1].handle && seen == 2));
  REQUIRE(hsa_amd_signal_wait_any(2, signals, conditions, compared, UINT64_MAX, HSA_WAIT_STATE_ACTIVE,
                                  &seen) == 1);
  HSA_OK(hsa_signal_group_destroy(group));
}

TEST_CASE_METHOD(HsaWithKernels, "a handler runs for each completion, until it declines") {
  struct Calls {
    Signal signal;
    std::atomic<int> count{0};
  } calls;
  auto handler = [](hsa_signal_value_t, void* data) {
    auto& calls = *static_cast<Calls*>(data);
    hsa_signal_store_screlease(calls.signal, 1);
    return ++calls.count < 3;
  };
  HSA_OK(hsa_amd_signal_async_handler(calls.signal, HSA_SIGNAL_CONDITION_EQ, 0, handler, &calls));
  hsa_queue_t* queue = new_queue();
  auto packet = dispatch("nothing", nullptr, 1, calls.signal);
  for (int launches = 1; launches <= 3; launches++) {
    submit(queue, &packet);
    wait_until([&] { return calls.count == launches; });
  }
  submit(queue, &packet);
  await_zero(calls.signal);
  sleep_ms(50);
  REQUIRE(calls.count == 3);
}

TEST_CASE_METHOD(Hsa, "destroying a signal ends the wait on it, with a message", "[coxa]") {
  Captured messages;
  hsa_signal_t signal;
  HSA_OK(hsa_signal_create(1, 0, nullptr, &signal));
  std::thread waiter([&] {
    hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_EQ, 0, UINT64_MAX, HSA_WAIT_STATE_BLOCKED);
  });
  sleep_ms(200);
  HSA_OK(hsa_signal_destroy(signal));
  waiter.join();
  REQUIRE_THAT(messages.text(), Mentions("destroyed"));
}
