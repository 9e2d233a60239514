// Every way of waiting must make a kernel's writes visible, and a kernel must see what was written before it.
// These cases use memory that the GPU caches, so each needs a system-scope fence from the runtime.
#include "support/gpu.h"
#include "support/process.h"

TEST_CASE("each way of waiting makes a kernel's writes to cached host memory visible") {
  Stream stream;
  Event event;
  Pinned values(512, hipHostMallocNonCoherent);
  std::function<void()> waits[] = {
      [&] { HIP_OK(hipStreamSynchronize(stream)); },
      [&] { HIP_OK(hipDeviceSynchronize()); },
      [&] { wait_until([&] { return hipStreamQuery(stream) == hipSuccess; }); },
      [&] {
        HIP_OK(hipEventRecord(event, stream));
        HIP_OK(hipEventSynchronize(event));
      },
      [&] {
        HIP_OK(hipEventRecord(event, stream));
        wait_until([&] { return hipEventQuery(event) == hipSuccess; });
      },
  };
  int round = 0;
  for (const auto& wait : waits) {
    CAPTURE(++round);
    for (int i = 0; i < 512; i++) values[i] = i + round;
    HIP_OK(launch(add, threads(512, stream), values.get(), 512, 1000));
    wait();
    REQUIRE_SAME(values.read(), counting(512, 1000 + round));
  }
}

TEST_CASE("a host function and its neighbouring kernels see each other's writes to cached host memory") {
  Stream stream;
  Pinned number(1, hipHostMallocNonCoherent);
  auto append_2 = [](hipStream_t, hipError_t, void* number) {
    *static_cast<int*>(number) = *static_cast<int*>(number) * 10 + 2;
  };
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 1));
  HIP_OK(hipStreamAddCallback(stream, append_2, number.get(), 0));
  HIP_OK(launch(append_digit, one_thread(stream), number.get(), 3));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(number[0] == 123);
}

TEST_CASE(
    "a kernel sees a large copy over memory that an earlier kernel read, and the copy back sees its writes") {
  const int count = MiB;
  Stream stream;
  Pinned host(count);
  DeviceArray<int> values(count);
  for (int round = 1; round <= 3; round++) {
    host[0] = 100 * round;
    HIP_OK(hipMemcpyAsync(values.get(), host.get(), values.bytes(), hipMemcpyHostToDevice, stream));
    HIP_OK(launch(add, one_thread(stream), values.get(), 1, 1));
    HIP_OK(hipMemcpyAsync(host.get(), values.get(), values.bytes(), hipMemcpyDeviceToHost, stream));
    HIP_OK(hipStreamSynchronize(stream));
    REQUIRE(host[0] == 100 * round + 1);
  }
}

TEST_CASE("data that the host hands from one stream to another is not stale there") {
  const int count = MiB / 4;
  Stream first, second;
  Event event;
  Pinned host(count), cached(1, hipHostMallocNonCoherent), seen(2), unrelated(1);
  DeviceArray<int> values(count);
  HIP_OK(hipMemset(values.get(), 0, values.bytes()));
  std::function<void()> waits[] = {
      [&] { HIP_OK(hipStreamSynchronize(first)); },
      [&] { wait_until([&] { return hipStreamQuery(first) == hipSuccess; }); },
      [&] {
        HIP_OK(hipEventRecord(event, first));
        HIP_OK(hipEventSynchronize(event));
      },
  };
  int round = 0;
  for (const auto& wait : waits) {
    CAPTURE(++round);
    // The second stream has work that nobody waits for, and that has put the old values in the cache.
    unrelated[0] = 0;
    HIP_OK(launch(copy, one_thread(second), seen.get(), values.get(), 1));
    HIP_OK(launch(fill_then_set, one_thread(second), seen.get(), 0, unrelated.get()));
    wait_until([&] { return unrelated[0] == 1; });
    host[0] = round;
    HIP_OK(hipMemcpyAsync(values.get(), host.get(), values.bytes(), hipMemcpyHostToDevice, first));
    wait();
    HIP_OK(launch(copy, one_thread(second), seen.get(), values.get(), 1));

    HIP_OK(launch(copy, one_thread(first), seen.get() + 1, cached.get(), 1));
    wait();
    cached[0] = round;
    HIP_OK(launch(copy, one_thread(second), seen.get() + 1, cached.get(), 1));
    HIP_OK(hipStreamSynchronize(second));
    REQUIRE(seen.read() == std::vector{round, round});
  }
}

TEST_CASE("the host sees a running kernel's writes to coherent memory") {
  Stream stream;
  Pinned values(100), done(1);
  HIP_OK(launch(fill_then_set, one_thread(stream), values.get(), 100, done.get()));
  wait_until([&] { return __atomic_load_n(done.get(), __ATOMIC_ACQUIRE) == 1; });
  REQUIRE_SAME(values.read(), counting(100));
}

TEST_CASE("all GPUs count in one word of coherent memory") {
  Pinned counter(1, hipHostMallocCoherent | hipHostMallocPortable);
  for (int device = 0; device < device_count(); device++) {
    HIP_OK(hipSetDevice(device));
    HIP_OK(launch(count_system_wide, {10, 100}, reinterpret_cast<unsigned*>(counter.get())));
  }
  for (int device = 0; device < device_count(); device++) {
    HIP_OK(hipSetDevice(device));
    HIP_OK(hipDeviceSynchronize());
  }
  REQUIRE(counter[0] == 1000 * device_count());
}
