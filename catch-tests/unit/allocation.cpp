// Device, pinned and registered memory, and what the runtime says about pointers.
#include <map>
#include <random>

#include "support/gpu.h"
#include "support/process.h"

namespace {

hipPointerAttribute_t attributes_of(const void* address) {
  hipPointerAttribute_t attributes;
  HIP_OK(hipPointerGetAttributes(&attributes, address));
  return attributes;
}

hipMemoryType type_of(const void* address) {
#if HIP_VERSION_MAJOR >= 6
  return attributes_of(address).type;
#else
  return attributes_of(address).memoryType;
#endif
}

}  // namespace

TEST_CASE("allocations of any size are aligned, apart, and usable to their last byte", "[not-amd-5]") {
  std::map<unsigned char*, size_t> blocks;
  for (size_t bytes : {size_t(1), size_t(255), size_t(257), 4 * KiB, 4 * KiB + 1, 100 * KiB, 2 * MiB - 1,
                       2 * MiB, 33 * MiB}) {
    unsigned char* block;
    HIP_OK(hipMalloc(&block, bytes));
    REQUIRE(uintptr_t(block) % 256 == 0);
    HIP_OK(hipMemset(block + bytes - 1, bytes % 251, 1));
    blocks[block] = bytes;
  }
  unsigned char* previous_end = nullptr;
  for (auto [block, bytes] : blocks) {
    REQUIRE(uintptr_t(block) >= uintptr_t(previous_end));
    previous_end = block + bytes;
    unsigned char last;
    HIP_OK(hipMemcpy(&last, block + bytes - 1, 1, hipMemcpyDeviceToHost));
    REQUIRE(last == bytes % 251);
    HIP_OK(hipFree(block));
  }
}

TEST_CASE("blocks keep their contents while others come and go") {
  std::mt19937 random(1);
  struct Block {
    int* data;
    int count, first;
  };
  std::vector<Block> live;
  for (int round = 0; round < 400; round++) {
    if (live.size() < 40 || random() % 2) {
      int count = 1 + random() % (1 << random() % 17);
      live.push_back({new_counting(count, round), count, round});
    } else {
      std::swap(live[random() % live.size()], live.back());
      REQUIRE_SAME(read_ints(live.back().data, live.back().count),
                   counting(live.back().count, live.back().first));
      HIP_OK(hipFree(live.back().data));
      live.pop_back();
    }
  }
}

TEST_CASE("small blocks share pages") {
  require_gpu_works();
  size_t before = free_memory();
  std::vector<void*> blocks(5000);
  for (void*& block : blocks) HIP_OK(hipMalloc(&block, 256));
  REQUIRE(free_memory() + 64 * MiB > before);
  for (void* block : blocks) HIP_OK(hipFree(block));
}

TEST_CASE("an allocation beyond 4 GiB works at both ends") {
  char* block;
  HIP_OK(hipMalloc(&block, 5 * GiB));
  int *start = reinterpret_cast<int*>(block), *end = reinterpret_cast<int*>(block + 5 * GiB) - 256;
  HIP_OK(launch(fill, threads(256), start, 256, 7));
  HIP_OK(launch(copy, threads(256), end, start, 256));
  REQUIRE_SAME(read_ints(end, 256), counting(256, 7));
  HIP_OK(hipFree(block));
}

TEST_CASE("allocating nothing gives a null pointer, and freeing that succeeds") {
  void *device = &device, *host = &host;
  HIP_OK(hipMalloc(&device, 0));
  HIP_OK(hipHostMalloc(&host, 0, 0));
  REQUIRE(device == nullptr);
  REQUIRE(host == nullptr);
  HIP_OK(hipFree(nullptr));
  HIP_OK(hipHostFree(nullptr));
}

TEST_CASE("hipMemGetInfo follows allocations") {
  require_gpu_works();
  size_t before, total;
  HIP_OK(hipMemGetInfo(&before, &total));
  REQUIRE(total == properties().totalGlobalMem);
  REQUIRE(before <= total);
  void* block;
  HIP_OK(hipMalloc(&block, GiB));
  REQUIRE(before - free_memory() >= GiB);
  REQUIRE(before - free_memory() < GiB + 64 * MiB);
  HIP_OK(hipFree(block));
  REQUIRE(free_memory() + 128 * MiB >= before);
}

TEST_CASE("an impossible allocation is refused") {
  void* block;
  for (size_t bytes : {properties().totalGlobalMem + GiB, size_t(1) << 62, SIZE_MAX}) {
    HIP_FAILS(hipMalloc(&block, bytes), hipErrorOutOfMemory);
  }
  HIP_FAILS(hipHostMalloc(&block, SIZE_MAX, 0), hipErrorOutOfMemory);
  HIP_FAILS(hipMalloc(static_cast<void**>(nullptr), 16), hipErrorInvalidValue);
  HIP_FAILS(hipHostMalloc(static_cast<void**>(nullptr), 16, 0), hipErrorInvalidValue);
  HIP_FAILS(hipHostMalloc(&block, 16, hipHostMallocCoherent | hipHostMallocNonCoherent),
            hipErrorInvalidValue);
  HIP_FAILS(hipExtMallocWithFlags(&block, 16, 0x100), hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("freeing a foreign or freed pointer is refused") {
  int on_stack, *block = new_counting(1000);
  HIP_FAILS(hipFree(&on_stack), hipErrorInvalidValue);
  HIP_FAILS(hipHostFree(&on_stack), hipErrorInvalidValue);
  HIP_OK(hipFree(block));
  HIP_FAILS(hipFree(block), hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("freeing a pointer into the middle of a block is refused", "[coxa]") {
  DeviceArray<int> block(counting(1000));
  HIP_FAILS(hipFree(block.get() + 64), hipErrorInvalidValue);
  REQUIRE_SAME(block.read(), counting(1000));
}

TEST_CASE("hipFree waits for work that may use the block") {
  Stream stream;
  Pinned result(256);
  int* block = new_counting(256, 9);
  auto pause = [](hipStream_t, hipError_t, void*) { sleep_ms(100); };
  HIP_OK(hipStreamAddCallback(stream, pause, nullptr, 0));
  HIP_OK(launch(copy, threads(256, stream), result.get(), block, 256));
  HIP_OK(hipFree(block));
  REQUIRE_SAME(result.read(), counting(256, 9));
}

TEST_CASE("kernels can use fine-grained device memory", "[not-amd-5]") {
  void* block;
  HIP_OK(hipExtMallocWithFlags(&block, 4 * KiB, hipDeviceMallocFinegrained));
  HIP_OK(launch(fill, threads(1024), static_cast<int*>(block), 1024, 3));
  REQUIRE_SAME(read_ints(block, 1024), counting(1024, 3));
  HIP_OK(hipFree(block));
}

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
    REQUIRE(type_of(start + 100) == hipMemoryTypeHost);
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

TEST_CASE("pointer queries describe any address inside an allocation") {
  int device = device_count() - 1;
  HIP_OK(hipSetDevice(device));
  DeviceArray<char> block(1000);
  Pinned pinned(100);
  HIP_OK(hipSetDevice(0));

  char* inside = block.get() + 999;
  REQUIRE(type_of(inside) == hipMemoryTypeDevice);
  REQUIRE(attributes_of(inside).device == device);
  REQUIRE(attributes_of(inside).devicePointer == static_cast<void*>(inside));
  REQUIRE(attributes_of(inside).hostPointer == nullptr);
  REQUIRE(attributes_of(inside).isManaged == 0);
  REQUIRE(type_of(pinned.get() + 50) == hipMemoryTypeHost);
  REQUIRE(attributes_of(pinned.get() + 50).hostPointer == pinned.get() + 50);

  void* start;
  size_t bytes;
  HIP_OK(hipMemGetAddressRange(&start, &bytes, inside));
  REQUIRE(start == static_cast<void*>(block.get()));
  REQUIRE(bytes == 1000);

  unsigned type = 99;
  int ordinal = -1;
  HIP_OK(hipPointerGetAttribute(&type, HIP_POINTER_ATTRIBUTE_MEMORY_TYPE, inside));
  HIP_OK(hipPointerGetAttribute(&ordinal, HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL, inside));
  REQUIRE(type == hipMemoryTypeDevice);
  REQUIRE(ordinal == device);
}

TEST_CASE("pointer queries on memory that the runtime does not know follow the soname's rule") {
  int on_stack;
  hipPointerAttribute_t attributes;
#if HIP_VERSION_MAJOR >= 6
  REQUIRE(type_of(&on_stack) == hipMemoryTypeUnregistered);
#else
  HIP_FAILS(hipPointerGetAttributes(&attributes, &on_stack), hipErrorInvalidValue);
#endif
  HIP_FAILS(hipPointerGetAttributes(nullptr, &on_stack), hipErrorInvalidValue);
  void* start;
  size_t bytes;
  REQUIRE(hipMemGetAddressRange(&start, &bytes, &attributes) != hipSuccess);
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

TEST_CASE("stream-ordered allocations are usable in their stream's order", "[not-amd-5]") {
  Stream stream;
  Pinned results(10 * 256);
  for (int round = 0; round < 10; round++) {
    void* block;
    HIP_OK(hipMallocAsync(&block, 256 * sizeof(int), stream));
    HIP_OK(launch(fill, threads(256, stream), static_cast<int*>(block), 256, round * 256));
    HIP_OK(launch(copy, threads(256, stream), results.get() + round * 256, static_cast<int*>(block), 256));
    HIP_OK(hipFreeAsync(block, stream));
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(results.read(), counting(10 * 256));
}

TEST_CASE("device memory says that it is coarse-grained", "[not-amd-5]") {
  DeviceArray<int> values(1);
  unsigned mode = hipMemRangeCoherencyModeFineGrain;
  HIP_OK(hipMemRangeGetAttribute(&mode, sizeof mode, hipMemRangeAttributeCoherencyMode, values.get(),
                                 values.bytes()));
  REQUIRE(mode == hipMemRangeCoherencyModeCoarseGrain);
}
