// Pinned, registered and managed memory.
#include <sys/mman.h>

#include "support/gpu.h"

TEST_CASE("kernels read and write pinned memory in place", "[not-amd-5]") {
  for (unsigned flags :
       {0u, unsigned(hipHostMallocMapped | hipHostMallocPortable), unsigned(hipHostMallocWriteCombined),
        unsigned(hipHostMallocCoherent), unsigned(hipHostMallocNonCoherent)}) {
    CAPTURE(flags);
    Pinned values(1000, flags);
    unsigned kept;
    void* on_device;
    HIP_OK(hipHostGetFlags(&kept, values.get()));
    REQUIRE(kept == flags);
    HIP_OK(hipHostGetDevicePointer(&on_device, values.get() + 10, 0));
    REQUIRE(on_device == values.get() + 10);

    for (int i = 0; i < 1000; i++) values[i] = i;
    HIP_OK(launch(add, threads(1000), values.get(), 1000, 4));
    HIP_OK(hipDeviceSynchronize());
    REQUIRE_SAME(values.read(), counting(1000, 4));
  }
}

TEST_CASE("kernels read and write registered memory, aligned or not") {
  for (int skipped : {0, 3}) {
    std::vector<int> values = counting(5000);
    int *start = values.data() + skipped, count = 5000 - skipped;
    void* on_device;
    HIP_OK(hipHostRegister(start, count * sizeof(int), hipHostRegisterMapped));
    HIP_OK(hipHostGetDevicePointer(&on_device, start, 0));
    REQUIRE(memory_type_of(start + 100) == hipMemoryTypeHost);
    HIP_OK(launch(add, threads(count), static_cast<int*>(on_device), count, 1));
    HIP_OK(hipDeviceSynchronize());
    HIP_OK(hipHostUnregister(start));
    for (int i = 0; i < skipped; i++) values[i]++;
    REQUIRE_SAME(values, counting(5000, 1));
    HIP_FAILS(hipHostGetDevicePointer(&on_device, start, 0), hipErrorInvalidValue);
  }
}

TEST_CASE("two ranges in one page can be registered and unregistered apart") {
  alignas(4096) static int page[1024];
  void* second;
  HIP_OK(hipHostRegister(page, 400, 0));
  HIP_OK(hipHostRegister(page + 512, 400, 0));
  HIP_OK(hipHostGetDevicePointer(&second, page + 512, 0));
  HIP_OK(hipHostUnregister(page));
  HIP_OK(launch(fill, threads(100), static_cast<int*>(second), 100, 1));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(page[611] == 100);
  HIP_OK(hipHostUnregister(page + 512));
}

TEST_CASE("registering refuses bad arguments", "[not-amd-5]") {
  std::vector<char> buffer(8 * KiB);
  HIP_FAILS(hipHostRegister(nullptr, 16, 0), hipErrorInvalidValue);
  HIP_FAILS(hipHostRegister(buffer.data(), 0, 0), hipErrorInvalidValue);
  HIP_FAILS(hipHostUnregister(nullptr), hipErrorInvalidValue);
  HIP_FAILS(hipHostUnregister(buffer.data()), hipErrorHostMemoryNotRegistered);
  HIP_OK(hipHostRegister(buffer.data(), buffer.size(), 0));
  HIP_FAILS(hipHostFree(buffer.data()), hipErrorInvalidValue);
  HIP_OK(hipHostUnregister(buffer.data()));
}

TEST_CASE("registering a range twice, or one that is not mapped, is refused", "[coxa]") {
  void* pages = mmap(nullptr, 8 * KiB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  HIP_OK(hipHostRegister(pages, 8 * KiB, 0));
  HIP_FAILS(hipHostRegister(pages, 8 * KiB, 0), hipErrorHostMemoryAlreadyRegistered);
  HIP_OK(hipHostUnregister(pages));
  HIP_FAILS(hipHostRegister(reinterpret_cast<void*>(0x10000), 8 * KiB, 0), hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("host and kernels share managed memory") {
  int* values;
  HIP_OK(hipMallocManaged(&values, 1000 * sizeof(int)));
  REQUIRE(attributes_of(values).isManaged == 1);
  for (int i = 0; i < 1000; i++) values[i] = i;
  HIP_OK(launch(add, threads(1000), values, 1000, 2));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(std::vector<int>(values, values + 1000), counting(1000, 2));
  HIP_OK(hipFree(values));
}

TEST_CASE("advice and prefetches of managed memory are remembered, and keep its contents", "[coxa]") {
  constexpr int kCount = 5000;
  constexpr size_t kBytes = kCount * sizeof(int);
  int *values, answer;
  Stream stream;
  HIP_OK(hipMallocManaged(&values, kBytes));
  for (int i = 0; i < kCount; i++) values[i] = i;
  for (auto advice : {hipMemAdviseSetReadMostly, hipMemAdviseSetPreferredLocation, hipMemAdviseSetAccessedBy,
                      hipMemAdviseUnsetAccessedBy}) {
    HIP_OK(hipMemAdvise(values, kBytes, advice, 0));
  }
  HIP_OK(hipMemPrefetchAsync(values, kBytes, 0, stream));
  HIP_OK(launch(add, threads(kCount, stream), values, kCount, 3));
  HIP_OK(hipMemPrefetchAsync(values, kBytes, hipCpuDeviceId, stream));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(std::vector(values, values + kCount), counting(kCount, 3));
  HIP_OK(hipMemRangeGetAttribute(&answer, sizeof answer, hipMemRangeAttributeReadMostly, values, kBytes));
  REQUIRE(answer == 1);
  HIP_OK(hipFree(values));
}
