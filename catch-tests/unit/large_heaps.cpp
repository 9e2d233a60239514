// Programs with so many allocations that a buffer for each would use up the process's mappings.
#include <fstream>
#include <map>
#include <random>

#include "support/gpu.h"

namespace {

long mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

std::vector<void*> fill_gpu(size_t bytes) {
  std::vector<void*> blocks;
  void* block;
  hipError_t status;
  while ((status = hipMalloc(&block, bytes)) == hipSuccess) blocks.push_back(block);
  HIP_FAILS(status, hipErrorOutOfMemory);
  return blocks;
}

}  // namespace

TEST_CASE("blocks of any one size fill most of a GPU with few mappings, and give it back", "[coxa][gfx908]") {
  require_gpu_works();
  size_t before = free_memory();
  long mappings = mapping_count();
  for (size_t bytes : {257 * KiB, 600 * KiB, 2 * MiB + 1}) {
    CAPTURE(bytes);
    std::vector<void*> blocks = fill_gpu(bytes);
    REQUIRE(blocks.size() * bytes > before / 100 * 85);
    REQUIRE(free_memory() < before / 100);
    REQUIRE(mapping_count() < mappings + 6000);
    for (void* block : blocks) HIP_OK(hipFree(block));
    require_free_memory_reaches(before - 16 * MiB);
    REQUIRE(mapping_count() < mappings + 300);
  }
}

TEST_CASE("the gaps in a full GPU serve allocations of other sizes", "[coxa][gfx908]") {
  require_gpu_works();
  std::vector<void*> blocks = fill_gpu(600 * KiB);
  size_t before = free_memory();
  // The last half share buffers.
  for (int i = 0; i < 1000; i++) HIP_OK(hipFree(blocks[blocks.size() / 2 + 2 * i]));
  REQUIRE(free_memory() >= before + 1000 * 600 * KiB);
  REQUIRE(fill_gpu(280 * KiB).size() >= 2000);
}

TEST_CASE("many pinned blocks need few mappings", "[coxa][gfx908]") {
  require_gpu_works();
  long mappings = mapping_count();
  std::vector<int*> blocks(1600);
  for (int*& block : blocks) HIP_OK(hipHostMalloc(&block, 516 * KiB, 0));
  REQUIRE(mapping_count() < mappings + 1600);
  HIP_OK(launch(fill, threads(100), blocks.back(), 100, 5));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(blocks.back()[99] == 104);
  for (int* block : blocks) HIP_OK(hipHostFree(block));
}

TEST_CASE("blocks of a large heap stay apart, and are found from any of their bytes", "[coxa][gfx908]") {
  std::mt19937 random(1);
  std::map<char*, size_t> live;
  std::vector<char*> order;
  for (int round = 0; round < 30000; round++) {
    if (order.size() > 5000 && random() % 2) {
      std::swap(order[random() % order.size()], order.back());
      HIP_OK(hipFree(order.back()));
      live.erase(order.back());
      order.pop_back();
      continue;
    }
    char* block;
    size_t bytes = 1 + random() % (32 * KiB << random() % 8);
    HIP_OK(hipMalloc(&block, bytes));
    REQUIRE(uintptr_t(block) % 256 == 0);
    auto next = live.lower_bound(block);
    if (next != live.end()) REQUIRE(uintptr_t(block + bytes) <= uintptr_t(next->first));
    if (next != live.begin())
      REQUIRE(uintptr_t(std::prev(next)->first + std::prev(next)->second) <= uintptr_t(block));
    live[block] = bytes;
    order.push_back(block);
  }
  for (auto [block, bytes] : live) {
    for (size_t offset : {size_t(0), bytes / 2, bytes - 1}) {
      void* start;
      size_t size;
      HIP_OK(hipMemGetAddressRange(&start, &size, block + offset));
      REQUIRE((start == block && size == bytes));
    }
  }
}

TEST_CASE("a peer reaches blocks that share buffers, from before and after it was enabled", "[coxa]") {
  skip_unless_peers();
  constexpr size_t kCount = 600 * KiB / sizeof(int);
  std::vector<int*> blocks(800);
  for (int i = 0; i < 800; i++) {
    if (i == 400) {
      HIP_OK(hipSetDevice(1));
      HIP_OK(hipDeviceEnablePeerAccess(0, 0));
      HIP_OK(hipSetDevice(0));
    }
    HIP_OK(hipMalloc(&blocks[i], kCount * sizeof(int)));
  }
  HIP_OK(hipSetDevice(1));
  for (int i : {399, 799}) {
    HIP_OK(launch(fill, threads(100), blocks[i] + kCount - 100, 100, i));
    REQUIRE_SAME(read_ints(blocks[i] + kCount - 100, 100), counting(100, i));
  }
}
