// Events: queries, timing, and waits between streams.
#include <deque>

#include "support/gpu.h"
#include "support/process.h"

TEST_CASE("an event that was never recorded is complete") {
  Event event;
  Stream stream;
  HIP_OK(hipEventQuery(event));
  HIP_OK(hipEventSynchronize(event));
  HIP_OK(hipStreamWaitEvent(stream, event, 0));
  HIP_OK(hipStreamSynchronize(stream));
}

TEST_CASE("an event completes with the work before it, not the work after") {
  Stream stream;
  for (unsigned flags : {hipEventDefault, hipEventDisableTiming, hipEventBlockingSync}) {
    CAPTURE(flags);
    Event event(flags);
    KernelGate before(stream);
    HIP_OK(hipEventRecord(event, stream));
    KernelGate after(stream);
    HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
    before.open();
    HIP_OK(hipEventSynchronize(event));
    HIP_OK(hipEventQuery(event));
    HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
  }
}

TEST_CASE("polling alone sees an event complete") {
  Stream stream;
  Event event(hipEventDisableTiming);
  HIP_OK(launch(nothing, one_thread(stream)));
  HIP_OK(hipEventRecord(event, stream));
  wait_until([&] { return hipEventQuery(event) == hipSuccess; });
}

TEST_CASE("elapsed time covers the work between two records") {
  Stream stream;
  Event start, stop;
  Stopwatch outer;
  HIP_OK(hipEventRecord(start, stream));
  HIP_OK(hipEventSynchronize(start));
  KernelGate gate(stream);
  HIP_OK(hipEventRecord(stop, stream));
  float forward, backward;
  HIP_FAILS(hipEventElapsedTime(&forward, start, stop), hipErrorNotReady);
  sleep_ms(100);
  gate.open();
  HIP_OK(hipEventSynchronize(stop));
  HIP_OK(hipEventElapsedTime(&forward, start, stop));
  HIP_OK(hipEventElapsedTime(&backward, stop, start));
  REQUIRE(forward >= 99);
  REQUIRE(forward <= outer.seconds() * 1000 + 1);
  REQUIRE(backward == Approx(-forward));
}

TEST_CASE("a stream waits for another's event") {
  Stream producer, consumer;
  Event event(hipEventDisableTiming);
  DeviceArray<int> values(500);
  Pinned result(500);
  KernelGate gate(producer);
  HIP_OK(launch(fill, threads(500, producer), values.get(), 500, 1));
  HIP_OK(hipEventRecord(event, producer));
  HIP_OK(hipStreamWaitEvent(consumer, event, 0));
  HIP_OK(launch(copy, threads(500, consumer), result.get(), values.get(), 500));
  sleep_ms(30);
  HIP_FAILS(hipStreamQuery(consumer), hipErrorNotReady);
  gate.open();
  HIP_OK(hipStreamSynchronize(consumer));
  REQUIRE_SAME(result.read(), counting(500, 1));
}

TEST_CASE("a wait binds to the record at the time of the call") {
  Stream first, second, waiter;
  Event event;
  KernelGate first_gate(first), second_gate(second);
  HIP_OK(hipEventRecord(event, first));
  HIP_OK(hipStreamWaitEvent(waiter, event, 0));
  HIP_OK(hipEventRecord(event, second));
  first_gate.open();
  HIP_OK(hipStreamSynchronize(waiter));
  HIP_FAILS(hipEventQuery(event), hipErrorNotReady);
}

TEST_CASE("a wait holds even if its event is destroyed") {
  Stream producer, consumer;
  Pinned number(1);
  HostGate gate(producer);
  HIP_OK(launch(append_digit, one_thread(producer), number.get(), 1));
  {
    Event event(hipEventDisableTiming);
    HIP_OK(hipEventRecord(event, producer));
    HIP_OK(hipStreamWaitEvent(consumer, event, 0));
  }
  HIP_OK(launch(append_digit, one_thread(consumer), number.get(), 2));
  sleep_ms(30);
  gate.open();
  HIP_OK(hipStreamSynchronize(consumer));
  REQUIRE(number[0] == 12);
}

TEST_CASE("one event passes a token round more streams than there are queues") {
  std::deque<Stream> streams(37);
  Event event(hipEventDisableTiming);
  DeviceArray<unsigned> number(std::vector{0u});
  unsigned expected = 0;
  for (int turn = 0; turn < 500; turn++) {
    hipStream_t stream = streams[turn * 7 % streams.size()];
    HIP_OK(hipStreamWaitEvent(stream, event, 0));
    HIP_OK(launch(mix_in, one_thread(stream), number.get(), turn));
    HIP_OK(hipEventRecord(event, stream));
    expected = mixed(expected, turn);
  }
  HIP_OK(hipEventSynchronize(event));
  REQUIRE(number.read()[0] == expected);
}

TEST_CASE("thousands of events can be pending at once") {
  Stream stream;
  std::deque<Event> events(5000);
  for (Event& event : events) HIP_OK(hipEventRecord(event, stream));
  HIP_OK(hipEventSynchronize(events.back()));
  float elapsed;
  HIP_OK(hipEventElapsedTime(&elapsed, events.front(), events.back()));
  REQUIRE(elapsed >= 0);
}

TEST_CASE("a stream waits for an event on another device") {
  skip_unless_two_gpus();
  Pinned number(1, hipHostMallocPortable);
  Stream first;
  Event event(hipEventDisableTiming);
  KernelGate gate(first);
  HIP_OK(launch(append_digit, one_thread(first), number.get(), 1));
  HIP_OK(hipEventRecord(event, first));
  HIP_OK(hipSetDevice(1));
  Stream second;
  HIP_FAILS(hipEventRecord(event, second), hipErrorInvalidHandle);
  HIP_OK(hipStreamWaitEvent(second, event, 0));
  HIP_OK(launch(append_digit, one_thread(second), number.get(), 2));
  sleep_ms(30);
  gate.open();
  HIP_OK(hipStreamSynchronize(second));
  REQUIRE(number[0] == 12);
}

TEST_CASE("event calls refuse bad arguments") {
  hipEvent_t event;
  Event timed, unrecorded, untimed(hipEventDisableTiming);
  float elapsed;
  HIP_OK(hipEventRecord(timed, nullptr));
  HIP_OK(hipEventRecord(untimed, nullptr));
  HIP_OK(hipDeviceSynchronize());
  HIP_FAILS(hipEventCreate(nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipEventCreateWithFlags(&event, 0x100), hipErrorInvalidValue);
  HIP_FAILS(hipEventRecord(nullptr, nullptr), hipErrorInvalidHandle);
  HIP_FAILS(hipEventQuery(nullptr), hipErrorInvalidHandle);
  HIP_FAILS(hipEventSynchronize(nullptr), hipErrorInvalidHandle);
  HIP_FAILS(hipEventDestroy(nullptr), hipErrorInvalidHandle);
  HIP_FAILS(hipStreamWaitEvent(nullptr, nullptr, 0), hipErrorInvalidHandle);
  HIP_FAILS(hipEventElapsedTime(nullptr, timed, timed), hipErrorInvalidValue);
  HIP_FAILS(hipEventElapsedTime(&elapsed, timed, untimed), hipErrorInvalidHandle);
  HIP_FAILS(hipEventElapsedTime(&elapsed, timed, unrecorded), hipErrorInvalidHandle);
  require_gpu_works();
}

TEST_CASE("a destroyed or made-up event is refused", "[coxa]") {
  hipEvent_t stale = Event();
  std::deque<Event> later(20);
  auto is_refusal = [](hipError_t error) {
    return error == hipErrorInvalidHandle || error == hipErrorContextIsDestroyed;
  };
  for (hipEvent_t bad :
       {stale, reinterpret_cast<hipEvent_t>(0xdead0), reinterpret_cast<hipEvent_t>(hipStream_t(Stream()))}) {
    REQUIRE(is_refusal(hipEventRecord(bad, nullptr)));
    REQUIRE(is_refusal(hipEventQuery(bad)));
    REQUIRE(is_refusal(hipStreamWaitEvent(nullptr, bad, 0)));
    REQUIRE(is_refusal(hipEventDestroy(bad)));
  }
  require_gpu_works();
}

TEST_CASE("an event cannot be destroyed twice", "[coxa]") {
  hipEvent_t event;
  HIP_OK(hipEventCreate(&event));
  HIP_OK(hipEventDestroy(event));
  HIP_FAILS(hipEventDestroy(event), hipErrorContextIsDestroyed);
}
