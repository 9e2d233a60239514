// Sharing events.
#include <deque>
#include <optional>

#include "support/sharing.h"

namespace {

// What happens to an event before and after another process makes a stream wait for it. Each part gets its
// own process's event and stream.
struct AroundAWait {
  using Part = std::function<void(hipEvent_t, hipStream_t)>;
  Part record, waiter_goes_on = [](hipEvent_t, hipStream_t) {}, recorder_goes_on, check;

  void run() const {
    in_two_children(
        [&] {
          Stream stream;
          hipEvent_t event = mailbox.export_event(0);
          record(event, stream);
          mailbox.reach(1);
          mailbox.await(2);
          recorder_goes_on(event, stream);
          mailbox.reach(3);
          mailbox.await(4);
        },
        [&] {
          Stream stream;
          mailbox.await(1);
          hipEvent_t event = mailbox.open_event(0);
          HIP_OK(hipStreamWaitEvent(stream, event, 0));
          waiter_goes_on(event, stream);
          mailbox.reach(2);
          mailbox.await(3);
          check(event, stream);
          mailbox.reach(4);
        });
  }
};

void record_behind_gate(hipEvent_t event, hipStream_t stream) {
  mailbox.hold(stream);
  HIP_OK(hipEventRecord(event, stream));
}

void record_and_complete(hipEvent_t event) {
  Stream idle;
  HIP_OK(hipEventRecord(event, idle));
  HIP_OK(hipStreamSynchronize(idle));
}

void require_held_by_gate(hipStream_t stream) {
  sleep_ms(50);
  HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
  mailbox.is_gate_open = true;
  HIP_OK(hipStreamSynchronize(stream));
}

}  // namespace

TEST_CASE("an IPC event needs both its flags", "[coxa]") {
  hipEvent_t event;
  HIP_FAILS(hipEventCreateWithFlags(&event, hipEventInterprocess), hipErrorInvalidValue);
  HIP_FAILS(hipIpcGetEventHandle(&mailbox.events[0], nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipIpcGetEventHandle(nullptr, mailbox.export_event(0)), hipErrorInvalidValue);
  HIP_FAILS(hipIpcOpenEventHandle(nullptr, mailbox.events[0]), hipErrorInvalidValue);
  hipError_t status = hipIpcGetEventHandle(&mailbox.events[0], Event(hipEventDisableTiming));
  REQUIRE((status == hipErrorInvalidHandle || status == hipErrorInvalidConfiguration));
}

TEST_CASE("an opened event that was never recorded is complete", "[coxa]") {
  export_then_import([] { mailbox.export_event(0); },
                     [] {
                       hipEvent_t event = mailbox.open_event(0);
                       HIP_OK(hipEventQuery(event));
                       HIP_OK(hipEventSynchronize(event));
                       HIP_OK(hipStreamWaitEvent(nullptr, event, 0));
                       HIP_OK(hipDeviceSynchronize());
                       HIP_OK(hipEventDestroy(event));
                     });
}

TEST_CASE("a wait for another process blocks neither the host nor any other stream", "[coxa]") {
  export_then_import(
      [] {
        int* values = mailbox.export_counting(0, 1000);
        hipEvent_t event = mailbox.export_event(0);
        mailbox.hold(nullptr);
        HIP_OK(launch(fill, threads(1000), values, 1000, 100));
        HIP_OK(hipEventRecord(event, nullptr));
        HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
      },
      [] {
        int* values = mailbox.open(0);
        hipEvent_t event = mailbox.open_event(0);
        Pinned seen(40), number(1);
        std::deque<Stream> waiters(40), others(20);
        HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
        for (int i = 0; i < 40; i++) {
          HIP_OK(hipStreamWaitEvent(waiters[i], event, 0));
          HIP_OK(launch(copy, one_thread(waiters[i]), seen.get() + i, values + i, 1));
        }
        for (Stream& other : others) {
          HIP_OK(launch(add, one_thread(other), number.get(), 1, 1));
          HIP_OK(hipStreamSynchronize(other));
        }
        REQUIRE(number[0] == 20);
        HIP_FAILS(hipStreamQuery(waiters[0]), hipErrorNotReady);
        HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
        mailbox.is_gate_open = true;
        HIP_OK(hipDeviceSynchronize());
        HIP_OK(hipEventQuery(event));
        REQUIRE_SAME(seen.read(), counting(40, 100));
      });
}

TEST_CASE("a wait for another process binds to the record at the time of the call", "[coxa]") {
  std::optional<KernelGate> first;
  AroundAWait parts;
  parts.record = [&](hipEvent_t event, hipStream_t stream) {
    first.emplace(stream);
    HIP_OK(hipEventRecord(event, stream));
  };
  parts.recorder_goes_on = [&](hipEvent_t event, hipStream_t stream) {
    record_behind_gate(event, stream);
    first->open();
  };
  parts.check = [](hipEvent_t event, hipStream_t stream) {
    HIP_OK(hipStreamSynchronize(stream));
    HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
    mailbox.is_gate_open = true;
    HIP_OK(hipEventSynchronize(event));
  };
  parts.run();
}

TEST_CASE("a later record that completes first does not release a wait for an earlier one", "[coxa]") {
  AroundAWait parts = {record_behind_gate};
  parts.recorder_goes_on = [](hipEvent_t event, hipStream_t) { record_and_complete(event); };
  parts.check = [](hipEvent_t event, hipStream_t stream) {
    HIP_OK(hipEventSynchronize(event));
    require_held_by_gate(stream);
  };
  parts.run();
}

TEST_CASE("destroying an IPC event waits for nothing, and spoils no wait", "[coxa]") {
  AroundAWait parts = {record_behind_gate};
  parts.waiter_goes_on = [](hipEvent_t event, hipStream_t) { HIP_OK(hipEventDestroy(event)); };
  parts.recorder_goes_on = [](hipEvent_t event, hipStream_t) {
    HIP_OK(hipEventDestroy(event));
    // Whatever the old event used may now serve a new one.
    record_and_complete(mailbox.export_event(1));
  };
  parts.check = [](hipEvent_t, hipStream_t stream) { require_held_by_gate(stream); };
  parts.run();
}

TEST_CASE("two processes take hundreds of turns on one event, without waiting for the GPU", "[coxa]") {
  const int turns = 400;
  auto take_turns = [&](int first, unsigned* hash, hipEvent_t event) {
    Stream stream;
    for (int turn = first; turn < turns; turn += 2) {
      mailbox.await(turn + 1);
      HIP_OK(hipStreamWaitEvent(stream, event, 0));
      HIP_OK(launch(mix_in, one_thread(stream), hash, turn));
      HIP_OK(hipEventRecord(event, stream));
      mailbox.reach(turn + 2);
    }
    mailbox.await(turns + 1);
    HIP_OK(hipEventSynchronize(event));
    unsigned expected = 0;
    for (int turn = 0; turn < turns; turn++) expected = mixed(expected, turn);
    REQUIRE(unsigned(read_int(hash)) == expected);
  };
  in_two_children(
      [&] {
        auto* hash = reinterpret_cast<unsigned*>(mailbox.export_counting(0, 1));
        hipEvent_t event = mailbox.export_event(0);
        mailbox.reach(1);
        take_turns(0, hash, event);
      },
      [&] {
        mailbox.await(1);
        take_turns(1, reinterpret_cast<unsigned*>(mailbox.open(0)), mailbox.open_event(0));
      });
}

TEST_CASE("any number of records can be pending", "[coxa]") {
  export_then_import(
      [] {
        hipEvent_t event = mailbox.export_event(0);
        mailbox.hold(nullptr);
        for (int i = 0; i < 3000; i++) HIP_OK(hipEventRecord(event, nullptr));
      },
      [] {
        hipEvent_t event = mailbox.open_event(0);
        HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
        mailbox.is_gate_open = true;
        HIP_OK(hipEventSynchronize(event));
      });
}

TEST_CASE("waiting for another process sleeps, and does not poll", "[coxa]") {
  Exporter exporter(export_pending_event);
  Child importer([] {
    hipEvent_t event = mailbox.open_event(0);
    long sleeps = thread_sleeps();
    double used = thread_cpu_seconds();
    mailbox.reach(1);
    HIP_OK(hipEventSynchronize(event));
    // It may wake a few times a second, to see that its peer lives.
    REQUIRE(thread_sleeps() - sleeps < 40);
    REQUIRE(thread_cpu_seconds() - used < 0.05);
  });
  mailbox.await(1);
  sleep_ms(500);
  mailbox.is_gate_open = true;
  importer.finish();
  exporter.finish();
}
