// Waits for another process's event that the GPU makes, with the stream's later work queued behind them.
#include <sched.h>
#include <signal.h>

#include "support/sharing.h"
#include "support/simulator.h"

// Makes a stream wait for an event of this process's exporter, after which GPUs write that exporter's
// records.
static void wait_once_for(hipEvent_t event) {
  Stream stream;
  HIP_OK(hipStreamWaitEvent(stream, event, 0));
}

TEST_CASE("a chain of 400 hops between two processes needs no thread for a hop", "[gates][coxa][simulated]") {
  constexpr int kTurns = 200;
  const bool is_held_by_host = GENERATE(false, true);
  struct Table : Mailbox {
    Steps sides[2];
    std::atomic<int> turns;
    std::atomic<long> interrupts, sleeps, milliseconds;
  };
  Table& table = new_shared<Table>();
  auto side = [&](int self) {
    auto meet = [&](int step) { table.sides[self].reach(step), table.sides[1 - self].await(step); };
    Stream stream;
    hipEvent_t own = table.export_event(self);
    int* hash = self == 0 ? table.export_counting(0, 1) : nullptr;
    meet(1);
    hipEvent_t others = table.open_event(1 - self);
    if (self == 1) hash = table.open(0);
    std::unique_ptr<HostGate> host_gate;
    std::unique_ptr<KernelGate> kernel_gate;
    if (self == 0 && is_held_by_host) host_gate = std::make_unique<HostGate>(stream);
    if (self == 0 && !is_held_by_host) kernel_gate = std::make_unique<KernelGate>(stream);
    for (int turn = self; turn < 2 * kTurns; turn += 2) {
      while (table.turns != turn) sched_yield();
      HIP_OK(hipStreamWaitEvent(stream, others, 0));
      HIP_OK(launch(mix_in, one_thread(stream), reinterpret_cast<unsigned*>(hash), turn));
      HIP_OK(hipEventRecord(own, stream));
      table.turns++;
    }
    meet(2);
    const long interrupts = simulator_count("interrupts"), sleeps = sleeps_of_threads("");
    Stopwatch stopwatch;
    host_gate.reset(), kernel_gate.reset();
    HIP_OK(hipStreamSynchronize(stream));
    table.sleeps += sleeps_of_threads("") - sleeps;
    table.milliseconds += stopwatch.seconds() * 1000;
    table.interrupts = simulator_count("interrupts") - interrupts;
    meet(3);
    unsigned expected = 0;
    for (int turn = 0; turn < 2 * kTurns; turn++) expected = mixed(expected, turn);
    REQUIRE(unsigned(read_int(hash)) == expected);
    meet(4);
  };
  in_two_children([&] { side(0); }, [&] { side(1); });
  CAPTURE(table.interrupts.load(), table.sleeps.load(), table.milliseconds.load());
  REQUIRE(table.interrupts < 20);
  // A thread in each hop would sleep at least once for it. Some sleeps come with time, or with a busy
  // machine.
  REQUIRE(table.sleeps < kTurns + table.milliseconds / 50);
}

TEST_CASE("threads that sleep on a record which the GPU writes are woken by it", "[gates][coxa][simulated]") {
  constexpr int kRounds = 30;
  in_two_children(
      [] {
        hipEvent_t event = mailbox.export_event(0);
        Stream stream;
        Pinned word(1);
        for (int round = 0; round <= kRounds; round++) {
          word[0] = 0;
          HIP_OK(launch(spin_until_set, one_thread(stream), word.get()));
          HIP_OK(hipEventRecord(event, stream));
          mailbox.reach(3 * round + 1);
          mailbox.await(3 * round + 2);
          sleep_ms(3);
          word[0] = 1;
          mailbox.await(3 * round + 3);
        }
      },
      [] {
        mailbox.await(1);
        hipEvent_t event = mailbox.open_event(0);
        wait_once_for(event);
        int slow_rounds = 0;
        for (int round = 0; round <= kRounds; round++) {
          mailbox.await(3 * round + 1);
          HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
          mailbox.reach(3 * round + 2);
          Stopwatch stopwatch;
          HIP_OK(hipEventSynchronize(event));
          slow_rounds += stopwatch.seconds() > 0.15;
          mailbox.reach(3 * round + 3);
        }
        // With no wake-up, nearly every round would last until a periodic look.
        REQUIRE(slow_rounds < kRounds / 2);
      });
}

TEST_CASE("streams that wait for another process hold up no other stream", "[gates][coxa]") {
  setenv("GPU_MAX_HW_QUEUES", GENERATE("1", "2", "4"), 1);
  Exporter exporter(export_pending_event);
  in_child([] {
    hipEvent_t event = mailbox.open_event(0);
    std::vector<Stream> waiting(12), others(12);
    Pinned ran(24);
    for (int index = 0; index < 12; index++) {
      HIP_OK(hipStreamWaitEvent(waiting[index], event, 0));
      HIP_OK(launch(fill, one_thread(waiting[index]), ran.get() + index, 1, 1));
      HIP_OK(launch(fill, one_thread(others[index]), ran.get() + 12 + index, 1, 1));
    }
    for (Stream& stream : others) HIP_OK(hipStreamSynchronize(stream));
    for (int index = 0; index < 24; index++) REQUIRE(ran[index] == (index >= 12));
    mailbox.is_gate_open = true;
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(ran.read() == std::vector<int>(24, 1));
  });
  exporter.finish();
  mailbox.is_gate_open = false;
}

TEST_CASE("more work than a queue holds goes behind a wait without blocking",
          "[gates][coxa][gfx908][simulated]") {
  export_then_import(export_pending_event, [] {
    constexpr int kLaunches = 6000, kCount = 256 * KiB;
    Stream stream;
    int* values = new_counting(kCount);
    Pinned copied(kCount);
    HIP_OK(hipStreamWaitEvent(stream, mailbox.open_event(0), 0));
    for (int count = 0; count < kLaunches; count++) HIP_OK(launch(add, one_thread(stream), values, 1, 1));
    HIP_OK(hipMemcpyAsync(copied.get(), values, kCount * sizeof(int), hipMemcpyDeviceToHost, stream));
    REQUIRE(read_int(values) == 0);
    mailbox.is_gate_open = true;
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE((copied[0] == kLaunches && copied[kCount - 1] == kCount - 1));
  });
}

TEST_CASE("a death fails the work behind the wait, in this process and the next, and no other",
          "[gates][coxa]") {
  Steps& steps = new_shared<Steps>();
  Exporter mortal(export_pending_event);
  in_two_children(
      [&] {
        hipEvent_t passed_on = mailbox.export_event(1);
        Stream stream, follower;
        Event before, behind;
        Pinned ran(4);
        HIP_OK(delay(stream, 200));
        HIP_OK(hipEventRecord(passed_on, stream));
        steps.reach(1);
        steps.await(2);
        HIP_OK(hipStreamSynchronize(stream));

        HIP_OK(launch(fill, one_thread(stream), ran.get(), 1, 1));
        HIP_OK(hipEventRecord(before, stream));
        HIP_OK(hipStreamWaitEvent(stream, mailbox.open_event(0), 0));
        HIP_OK(launch(fill, one_thread(stream), ran.get() + 1, 1, 1));
        HIP_OK(hipEventRecord(behind, stream));
        HIP_OK(hipEventRecord(passed_on, stream));
        HIP_OK(hipStreamWaitEvent(follower, behind, 0));
        HIP_OK(launch(fill, one_thread(follower), ran.get() + 2, 1, 1));
        steps.reach(3);
        steps.await(4);
        kill(mortal.process().pid(), SIGKILL);
        HIP_FAILS(hipStreamSynchronize(stream), hipErrorLaunchFailure);
        HIP_FAILS(hipStreamSynchronize(follower), hipErrorLaunchFailure);
        HIP_FAILS(hipEventSynchronize(behind), hipErrorLaunchFailure);
        HIP_OK(hipEventSynchronize(before));

        // A record that succeeds must not pass the failed one off as complete.
        HIP_OK(launch(fill, one_thread(stream), ran.get() + 3, 1, 1));
        HIP_OK(hipEventRecord(passed_on, stream));
        HIP_OK(hipStreamSynchronize(stream));
        REQUIRE(ran.read() == std::vector<int>{1, 0, 0, 1});
        steps.reach(5);
        steps.await(6);
      },
      [&] {
        steps.await(1);
        hipEvent_t event = mailbox.open_event(1);
        wait_once_for(event);
        steps.reach(2);
        steps.await(3);
        Stream stream;
        Pinned ran(1);
        HIP_OK(hipStreamWaitEvent(stream, event, 0));
        HIP_OK(launch(fill, one_thread(stream), ran.get(), 1, 1));
        steps.reach(4);
        steps.await(5);
        HIP_FAILS(hipStreamSynchronize(stream), hipErrorLaunchFailure);
        HIP_OK(hipEventSynchronize(event));
        require_gpu_works();
        REQUIRE(ran[0] == 0);
        steps.reach(6);
      });
}
