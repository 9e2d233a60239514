// Pinned, registered and managed memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/gpu.h"
#include "support/process.h"

namespace {

// hipHostRegisterReadOnly, which HIP 5.2's headers lack.
constexpr unsigned kRegisterReadOnly = 8;
constexpr int kFileInts = 5000;
constexpr size_t kFileBytes = kFileInts * sizeof(int);

// Opens a new file that counts up from 0.
int open_counting_file(int open_flags) {
  int file = creat("counting", 0600);
  REQUIRE(write(file, counting(kFileInts).data(), kFileBytes) == ssize_t(kFileBytes));
  close(file);
  return open("counting", open_flags);
}

int* map_read_only(int file, int sharing) {
  void* pages = mmap(nullptr, kFileBytes, PROT_READ, sharing, file, 0);
  REQUIRE(pages != MAP_FAILED);
  return static_cast<int*>(pages);
}

std::vector<int> read_by_kernel(const int* values, int count) {
  DeviceArray<int> copied(count);
  HIP_OK(launch(copy, threads(count), copied.get(), values, count));
  return copied.read();
}

}  // namespace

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

TEST_CASE("a read-only file mapping can be registered for reading, and only so", "[coxa]") {
  for (int open_flags : {O_RDONLY, O_RDWR}) {
    for (int sharing : {MAP_PRIVATE, MAP_SHARED}) {
      CAPTURE(open_flags, sharing);
      int* values = map_read_only(open_counting_file(open_flags), sharing) + 3;
      const int count = kFileInts - 3;
      HIP_FAILS(hipHostRegister(values, count * sizeof(int), 0), hipErrorInvalidValue);
      HIP_OK(hipHostRegister(values, count * sizeof(int), kRegisterReadOnly));
      REQUIRE(memory_type_of(values) == hipMemoryTypeHost);
      REQUIRE_SAME(read_by_kernel(values, count), counting(count, 3));
      DeviceArray<int> copied(count);
      HIP_OK(hipMemcpy(copied.get(), values, copied.bytes(), hipMemcpyHostToDevice));
      REQUIRE_SAME(copied.read(), counting(count, 3));
      HIP_OK(hipHostUnregister(values));
    }
  }
}

TEST_CASE("a copy or a fill into read-only registered memory is refused", "[coxa]") {
  int* values = map_read_only(open_counting_file(O_RDONLY), MAP_PRIVATE);
  HIP_OK(hipHostRegister(values, kFileBytes, kRegisterReadOnly));
  DeviceArray<int> on_device(counting(10));
  const int on_host = 1;
  HIP_FAILS(hipMemcpy(values, on_device.get(), on_device.bytes(), hipMemcpyDefault), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(values + 2000, &on_host, sizeof on_host, hipMemcpyDefault), hipErrorInvalidValue);
  HIP_FAILS(hipMemsetAsync(values + kFileInts - 1, 0, sizeof(int), nullptr), hipErrorInvalidValue);
  REQUIRE_SAME(read_by_kernel(values, kFileInts), counting(kFileInts));
}

TEST_CASE("GPUs see later writes to a read-only registration, where the process could make them", "[coxa]") {
  int file = open_counting_file(O_RDWR);
  int* values = map_read_only(file, MAP_SHARED);
  constexpr int kPageInts = 1024;
  int* writable_page = values + 2 * kPageInts;
  REQUIRE(mmap(writable_page, kPageInts * sizeof(int), PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == writable_page);
  HIP_OK(hipHostRegister(values, kFileBytes, kRegisterReadOnly));

  const std::vector<int> later = counting(kFileInts, 50);
  REQUIRE(pwrite(file, later.data(), kFileBytes, 0) == ssize_t(kFileBytes));
  std::copy_n(&later[2 * kPageInts], kPageInts, writable_page);
  REQUIRE_SAME(read_by_kernel(values, kFileInts), later);
  HIP_OK(hipHostUnregister(values));
}

TEST_CASE("registering succeeds though the kernel says to try again",
          "[coxa][gfx908][linux 6.12][sim --stress 1]") {
  std::vector<int> values = counting(1000);
  for (int round = 0; round < 4; round++) {
    HIP_OK(hipHostRegister(values.data(), values.size() * sizeof(int), 0));
    REQUIRE_SAME(read_by_kernel(values.data(), values.size()), values);
    HIP_OK(hipHostUnregister(values.data()));
  }
}

TEST_CASE("a forked child reads pinned memory, and the parent's GPU goes on sharing it", "[coxa]") {
  for (size_t count : {size_t(100), MiB}) {
    Pinned values(count);
    int* last = values.get() + count - 1;
    *last = 42;
    Steps& steps = new_shared<Steps>();
    Child child([&] {
      REQUIRE(*last == 42);
      steps.reach(1);
      steps.await(2);
    });
    steps.await(1);
    *last = 50;
    HIP_OK(launch(add, threads(1), last, 1, 1));
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(*last == 51);
    steps.reach(2);
    child.finish();
  }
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
