// The limit on a process's mappings, vm.max_map_count.
#include <fstream>

#include "support/gpu.h"
#include "support/process.h"

static long count_mappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST_CASE("a device buffer costs one mapping", "[coxa][gfx908][no-check]") {
  constexpr int kBuffers = 200;
  require_gpu_works();
  const long before = count_mappings();
  for (int i = 0; i < kBuffers; i++) {
    void* block;
    HIP_OK(hipMalloc(&block, 6 * MiB));
  }
  REQUIRE(count_mappings() - before <= kBuffers + kBuffers / 10);
}

TEST_CASE("running out of mappings names the limit, and the runtime recovers", "[coxa][gfx908][linux 6.12]") {
  size_t limit;
  REQUIRE(std::ifstream("/proc/sys/vm/max_map_count") >> limit);
  if (limit > 2 * MiB) skip("a vm.max_map_count that can be reached");
  require_gpu_works();
  Captured messages;

  // Every other page gets another protection, until the kernel refuses to split the range further.
  constexpr size_t kPage = 4 * KiB;
  const size_t bytes = 2 * limit * kPage;
  void* range = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  REQUIRE(range != MAP_FAILED);
  char* page = static_cast<char*>(range);
  while (mprotect(page, kPage, PROT_READ) == 0) page += 2 * kPage;
  void* block;
  hipError_t status = hipSuccess;
  for (int i = 0; i < 4 && status == hipSuccess; i++) status = hipHostMalloc(&block, 64 * MiB);
  REQUIRE(munmap(range, bytes) == 0);

  HIP_FAILS(status, hipErrorOutOfMemory);
  REQUIRE_THAT(messages.text(), Mentions("vm.max_map_count"));
  HIP_OK(hipHostMalloc(&block, 64 * MiB));
}
