// Allocating and freeing, and what the runtime says about pointers.
#include <map>
#include <random>

#include "support/gpu.h"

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
  size_t free, total;
  HIP_OK(hipMemGetInfo(&free, &total));
  REQUIRE(total == properties().totalGlobalMem);
  REQUIRE(free <= total);
  size_t before = free_memory_baseline();
  void* block;
  HIP_OK(hipMalloc(&block, GiB));
  REQUIRE(before - free_memory() >= GiB);
  REQUIRE(before - free_memory() < GiB + 64 * MiB);
  HIP_OK(hipFree(block));
  require_free_memory_reaches(before - 128 * MiB);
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
  HIP_OK(delay(stream, 100));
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

TEST_CASE("pointer queries describe any address inside an allocation") {
  int device = device_count() - 1;
  HIP_OK(hipSetDevice(device));
  DeviceArray<char> block(1000);
  Pinned pinned(100);
  HIP_OK(hipSetDevice(0));

  char* inside = block.get() + 999;
  REQUIRE(memory_type_of(inside) == hipMemoryTypeDevice);
  REQUIRE(attributes_of(inside).device == device);
  REQUIRE(attributes_of(inside).devicePointer == static_cast<void*>(inside));
  REQUIRE(attributes_of(inside).hostPointer == nullptr);
  REQUIRE(attributes_of(inside).isManaged == 0);
  REQUIRE(memory_type_of(pinned.get() + 50) == hipMemoryTypeHost);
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
  REQUIRE(memory_type_of(&on_stack) == hipMemoryTypeUnregistered);
#else
  HIP_FAILS(hipPointerGetAttributes(&attributes, &on_stack), hipErrorInvalidValue);
#endif
  HIP_FAILS(hipPointerGetAttributes(nullptr, &on_stack), hipErrorInvalidValue);
  void* start;
  size_t bytes;
  REQUIRE(hipMemGetAddressRange(&start, &bytes, &attributes) != hipSuccess);
}

TEST_CASE("device memory says that it is coarse-grained", "[not-amd-5]") {
  DeviceArray<int> values(1);
  unsigned mode = hipMemRangeCoherencyModeFineGrain;
  HIP_OK(hipMemRangeGetAttribute(&mode, sizeof mode, hipMemRangeAttributeCoherencyMode, values.get(),
                                 values.bytes()));
  REQUIRE(mode == hipMemRangeCoherencyModeCoarseGrain);
}
