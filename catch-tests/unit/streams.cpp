// Streams: their order, the null stream's rules, priorities and host functions.
#include <deque>
#include <thread>

#include "support/gpu.h"
#include "support/process.h"

TEST_CASE("a stream runs its work in order") {
  Stream created;
  for (hipStream_t stream : {hipStream_t(nullptr), hipStreamPerThread, hipStream_t(created)}) {
    Pinned number(1);
    for (int digit = 1; digit <= 9; digit++)
      HIP_OK(launch(append_digit, one_thread(stream), number.get(), digit));
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(number[0] == 123456789);
  }
}

TEST_CASE("a stream takes more launches than any ring holds, each with its own arguments") {
  const int launches = 20000;
  Stream stream;
  DeviceArray<int> values(launches);
  for (int i = 0; i < launches; i++) HIP_OK(launch(fill, one_thread(stream), values.get() + i, 1, i));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(values.read(), counting(launches));
}

TEST_CASE("a query tells a busy stream from an idle one") {
  Stream stream;
  HIP_OK(hipStreamQuery(stream));
  KernelGate gate(stream);
  HIP_FAILS(hipStreamQuery(stream), hipErrorNotReady);
  gate.open();
  wait_until([&] { return hipStreamQuery(stream) == hipSuccess; });
}

TEST_CASE("the null stream and blocking streams wait for each other") {
  Stream blocking(hipStreamDefault);
  for (auto [first, second] : {std::pair<hipStream_t, hipStream_t>{blocking, nullptr}, {nullptr, blocking}}) {
    Pinned number(1);
    KernelGate gate(first);
    HIP_OK(launch(append_digit, one_thread(first), number.get(), 1));
    HIP_OK(launch(append_digit, one_thread(second), number.get(), 2));
    sleep_ms(50);
    REQUIRE(number[0] == 0);
    gate.open();
    HIP_OK(hipStreamSynchronize(second));
    REQUIRE(number[0] == 12);
  }
}

TEST_CASE("the null stream and non-blocking streams do not wait for each other") {
  Stream independent;
  for (auto [held, free] :
       {std::pair<hipStream_t, hipStream_t>{independent, nullptr}, {nullptr, independent}}) {
    Pinned number(1);
    KernelGate gate(held);
    HIP_OK(launch(append_digit, one_thread(free), number.get(), 7));
    HIP_OK(hipStreamSynchronize(free));
    REQUIRE(number[0] == 7);
    HIP_FAILS(hipStreamQuery(held), hipErrorNotReady);
  }
}

TEST_CASE("each thread has its own per-thread stream") {
  Pinned number(1);
  KernelGate gate(hipStreamPerThread);
  std::thread([&] {
    (void)launch(append_digit, one_thread(hipStreamPerThread), number.get(), 4);
    (void)hipStreamSynchronize(hipStreamPerThread);
  }).join();
  REQUIRE(number[0] == 4);
  HIP_FAILS(hipStreamQuery(hipStreamPerThread), hipErrorNotReady);
}

TEST_CASE("hipDeviceSynchronize waits for every stream") {
  Pinned values(40);
  std::deque<Stream> streams(40);
  for (int i = 0; i < 40; i++) {
    HIP_OK(delay(streams[i], 2));
    HIP_OK(launch(fill, one_thread(streams[i]), values.get() + i, 1, i + 1));
  }
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(values.read(), counting(40, 1));
}

TEST_CASE("streams held by host functions hold up no other stream", "[coxa]") {
  Pinned values(65);
  std::deque<Stream> held(64);
  std::deque<HostGate> gates;
  for (int i = 0; i < 64; i++) {
    gates.emplace_back(held[i]);
    HIP_OK(launch(fill, one_thread(held[i]), values.get() + i, 1, i + 1));
  }
  Stream free;
  HIP_OK(launch(fill, one_thread(free), values.get() + 64, 1, 65));
  HIP_OK(hipStreamSynchronize(free));
  REQUIRE(values[64] == 65);
  // Released last first, so no host function may be waiting for a thread that an earlier one holds.
  for (int i = 63; i >= 0; i--) {
    REQUIRE(values[i] == 0);
    gates[i].open();
    HIP_OK(hipStreamSynchronize(held[i]));
    REQUIRE(values[i] == i + 1);
  }
}

TEST_CASE("a stream whose work is long done does not wait for the next user of its queue", "[coxa]") {
  Pinned values(2);
  Stream finished, second, third;
  HIP_OK(launch(fill, one_thread(finished), values.get(), 1, 1));
  wait_until([&] { return values[0] == 1; });
  // The second stream's search for a queue shows the first one to be free, and the third takes that.
  KernelGate second_gate(second);
  sleep_ms(100);
  KernelGate third_gate(third);
  HIP_OK(launch(fill, one_thread(finished), values.get() + 1, 1, 2));
  wait_until([&] { return hipStreamQuery(finished) == hipSuccess; });
  REQUIRE(values[1] == 2);
}

TEST_CASE("a callback runs between its neighbours, and sees the earlier one's writes") {
  struct Seen {
    int* number;
    hipStream_t stream;
    hipError_t status;
  };
  Stream stream;
  Pinned number(1);
  Seen seen = {number.get(), nullptr, hipErrorUnknown};
  auto callback = [](hipStream_t stream, hipError_t status, void* data) {
    auto* seen = static_cast<Seen*>(data);
    sleep_ms(20);
    *seen->number = *seen->number * 10 + 2;
    seen->stream = stream;
    seen->status = status;
  };
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 1));
  HIP_OK(hipStreamAddCallback(stream, callback, &seen, 0));
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 3));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(number[0] == 123);
  REQUIRE(seen.stream == hipStream_t(stream));
  HIP_OK(seen.status);
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("host functions run in order, with no further call to prod them") {
  static std::atomic<long> number = 0;
  Stream stream;
  for (long digit = 1; digit <= 5; digit++) {
    HIP_OK(launch(nothing, one_thread(stream)));
    HIP_OK(hipLaunchHostFunc(
        stream, [](void* digit) { number = number * 10 + long(digit); }, reinterpret_cast<void*>(digit)));
  }
  wait_until([] { return number > 9999; });
  REQUIRE(number == 12345);
}
#endif

TEST_CASE("a stream keeps its flags, and its priority within the range") {
  int least, greatest;
  HIP_OK(hipDeviceGetStreamPriorityRange(&least, &greatest));
  REQUIRE(greatest < least);
  for (auto [asked, given] :
       {std::pair{greatest, greatest}, {least, least}, {-100, greatest}, {100, least}}) {
    hipStream_t stream;
    int priority;
    unsigned flags;
    Pinned number(1);
    HIP_OK(hipStreamCreateWithPriority(&stream, hipStreamNonBlocking, asked));
    HIP_OK(hipStreamGetPriority(stream, &priority));
    HIP_OK(hipStreamGetFlags(stream, &flags));
    REQUIRE(priority == given);
    REQUIRE(flags == hipStreamNonBlocking);
    HIP_OK(launch(append_digit, one_thread(stream), number.get(), 6));
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(number[0] == 6);
    HIP_OK(hipStreamDestroy(stream));
  }
}

TEST_CASE("work queued on a stream still runs after the stream is destroyed") {
  Pinned number(1);
  {
    Stream stream;
    HIP_OK(delay(stream, 50));
    HIP_OK(launch(append_digit, one_thread(stream), number.get(), 8));
  }
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(number[0] == 8);
}

TEST_CASE("a stream runs on its own device, whichever is current") {
  skip_unless_two_gpus();
  HIP_OK(hipSetDevice(1));
  Stream stream;
  DeviceArray<int> values(100);
  HIP_OK(hipSetDevice(0));
  HIP_OK(launch(fill, threads(100, stream), values.get(), 100, 1));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(values.read(), counting(100, 1));
}

TEST_CASE("stream calls refuse bad arguments") {
  hipStream_t stream;
  HIP_FAILS(hipStreamCreate(nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipStreamCreateWithFlags(&stream, 0xff), hipErrorInvalidValue);
  HIP_FAILS(hipStreamDestroy(nullptr), hipErrorInvalidHandle);
  HIP_FAILS(hipStreamDestroy(hipStreamPerThread), hipErrorInvalidHandle);
  HIP_FAILS(hipStreamAddCallback(nullptr, nullptr, nullptr, 0), hipErrorInvalidValue);
  HIP_OK(hipStreamCreate(&stream));
  HIP_OK(hipStreamDestroy(stream));
  for (hipStream_t bad : {stream, reinterpret_cast<hipStream_t>(0xdead0)}) {
    HIP_FAILS(hipStreamQuery(bad), hipErrorContextIsDestroyed);
    HIP_FAILS(hipStreamSynchronize(bad), hipErrorContextIsDestroyed);
    HIP_FAILS(hipStreamDestroy(bad), hipErrorContextIsDestroyed);
  }
  require_gpu_works();
}

TEST_CASE("a destroyed stream's handle stays invalid when new streams are made", "[coxa]") {
  hipStream_t stale = Stream();
  std::deque<Stream> later(20);
  DeviceArray<int> values(4);
  HIP_FAILS(hipStreamQuery(stale), hipErrorContextIsDestroyed);
  HIP_FAILS(hipMemsetAsync(values.get(), 0, 4, stale), hipErrorContextIsDestroyed);
  HIP_FAILS(launch(nothing, one_thread(stale)), hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("a stream waits for a value that another stream writes", "[not-amd-5]") {
  Stream waiter, writer;
  Pinned number(1);
  void* word;
  HIP_OK(hipExtMallocWithFlags(&word, 8, hipMallocSignalMemory));
  HIP_OK(hipStreamWriteValue64(writer, word, 0, 0));
  HIP_OK(hipStreamSynchronize(writer));
  HIP_OK(hipStreamWaitValue64(waiter, word, 5, hipStreamWaitValueGte));
  HIP_OK(launch(append_digit, one_thread(waiter), number.get(), 2));
  HIP_OK(hipStreamWriteValue64(writer, word, 4, 0));
  HIP_OK(launch(append_digit, one_thread(writer), number.get(), 1));
  HIP_OK(hipStreamSynchronize(writer));
  HIP_FAILS(hipStreamQuery(waiter), hipErrorNotReady);
  HIP_OK(hipStreamWriteValue64(writer, word, 6, 0));
  HIP_OK(hipStreamSynchronize(waiter));
  REQUIRE(number[0] == 12);
}

TEST_CASE("a stream keeps its mask of compute units, and runs under it") {
  hipStream_t stream;
  uint32_t mask[4] = {0xff}, kept[16] = {};
  DeviceArray<int> values(1000);
  HIP_OK(hipExtStreamCreateWithCUMask(&stream, 4, mask));
  HIP_OK(hipExtStreamGetCUMask(stream, 16, kept));
  REQUIRE(kept[0] == 0xff);
  REQUIRE(kept[1] == 0);
  HIP_OK(launch(fill, threads(1000, stream), values.get(), 1000, 0));
  REQUIRE_SAME(values.read(), counting(1000));
  HIP_OK(hipStreamDestroy(stream));
}
