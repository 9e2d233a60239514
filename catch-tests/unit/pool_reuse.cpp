// How much memory a pool takes, and what it does when there is no more.
#include <hip/hip_version.h>

#include <deque>
#include <fstream>
#include <iterator>
#include <random>
#include <thread>

#include "support/pools.h"
#include "support/simulator.h"

#define ONCE "[coxa][gfx908][linux 6.12]"

namespace {

void require_within_a_quarter(hipMemPool_t pool) {
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemHigh) <=
          attribute(pool, hipMemPoolAttrUsedMemHigh) / 4 * 5);
}

// Each size is allocated while the `overlap` before it are still in use.
void run_sizes(const std::vector<size_t>& sizes, size_t overlap) {
  Stream stream;
  hipMemPool_t pool = new_pool(0);
  Temporaries temporaries(sizes.size(), pool);
  std::deque<Temporaries::Block> live;
  KernelGate gate(stream);
  for (size_t size : sizes) {
    live.push_back(temporaries.make(size, stream));
    if (live.size() <= overlap) continue;
    temporaries.free(live.front(), stream);
    live.pop_front();
  }
  for (auto block : live) temporaries.free(block, stream);
  require_within_a_quarter(pool);
  gate.open();
  temporaries.require_intact();
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
}

size_t mapping_count() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

}  // namespace

TEST_CASE("temporaries that grow or shrink in a busy stream take little more than their peak",
          "[coxa][gfx908]") {
  std::vector<size_t> sizes;
  for (size_t step = 1; step <= 60; step++) sizes.push_back(step * (5 * MiB + 4));
  for (size_t overlap : {0, 1, 7}) {
    run_sizes(sizes, overlap);
    run_sizes({sizes.rbegin(), sizes.rend()}, overlap);
  }
}

TEST_CASE("random sizes in a busy stream take little more than their peak", "[coxa][gfx908]") {
  std::mt19937 random(1);
  Stream stream;
  hipMemPool_t pool = new_pool(UINT64_MAX);
  Temporaries temporaries(300, pool);
  std::vector<Temporaries::Block> live;
  KernelGate gate(stream);
  for (int made = 0; made < 300; made++) {
    size_t bytes = 8 + random() % (made % 3 ? 16 * MiB : 256) * sizeof(int);
    live.push_back(temporaries.make(bytes, stream));
    if (live.size() < 6) continue;
    std::swap(live[random() % live.size()], live.back());
    temporaries.free(live.back(), stream);
    live.pop_back();
  }
  for (auto block : live) temporaries.free(block, stream);
  require_within_a_quarter(pool);
  gate.open();
  temporaries.require_intact();
}

TEST_CASE("busy streams that wait for each other share a pool's memory", ONCE) {
  std::mt19937 random(2);
  Stream streams[3];
  Event handed_over;
  hipMemPool_t pool = new_pool(0);
  Temporaries temporaries(90, pool);
  KernelGate gate(streams[0]);
  for (int round = 0; round < 90; round++) {
    hipStream_t stream = streams[round % 3];
    temporaries.free(temporaries.make((100 + random() % 100) * MiB, stream), stream);
    HIP_OK(hipEventRecord(handed_over, stream));
    for (hipStream_t other : streams) HIP_OK(hipStreamWaitEvent(other, handed_over, 0));
  }
  require_within_a_quarter(pool);
  gate.open();
  temporaries.require_intact();
}

TEST_CASE("a pool merges freed neighbours and splits them again", "[coxa][no-check]") {
  Stream stream;
  hipMemPool_t pool = new_pool(0);
  KernelGate gate(stream);
  int* parts[8];
  for (int*& part : parts) part = allocate(pool, 3 * MiB, stream);
  for (int part : {1, 3, 5, 7, 0, 2, 4, 6}) HIP_OK(hipFreeAsync(parts[part], stream));
  int* whole = allocate(pool, 24 * MiB, stream);
  HIP_OK(hipFreeAsync(whole, stream));
  for (int part = 0; part < 24; part++) allocate(pool, MiB, stream);
  REQUIRE(whole == parts[0]);
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemHigh) == 24 * MiB);
}

TEST_CASE("a peer reaches all of an allocation that spans buffers or was relocated", "[coxa]") {
  skip_unless_peers();
  Stream stream;
  hipMemPool_t pool = new_pool(0);
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtReadWrite};
  HIP_OK(hipMemPoolSetAccess(pool, &access, 1));
  KernelGate gate(stream);
  allocate(pool, MiB, stream);
  int* hole = allocate(pool, 100 * MiB, stream);
  allocate(pool, 2 * MiB, stream);
  HIP_OK(hipFreeAsync(hole, stream));
  int* last = allocate(pool, 120 * MiB, stream) + 120 * MiB / sizeof(int) - 1;
  require_within_a_quarter(pool);
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  HIP_OK(hipSetDevice(1));
  HIP_OK(launch(fill, one_thread(), last, 1, 7));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(read_int(last) == 7);
}

TEST_CASE("an exportable pool does not keep a buffer for each size of a growing temporary", ONCE) {
  hipMemPoolProps properties = pool_properties();
  properties.handleTypes = hipMemHandleTypePosixFileDescriptor;
  hipMemPool_t pool = new_pool(0, properties);
  Stream stream;
  Temporaries temporaries(100, pool);
  KernelGate gate(stream);
  for (size_t step = 1; step <= 100; step++)
    temporaries.free(temporaries.make(step * 5 * MiB, stream), stream);
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemHigh) <= 4 * 500 * MiB);
  gate.open();
  temporaries.require_intact();
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("a full pool makes a stream wait for another's free, and not the caller", "[coxa]") {
  hipMemPool_t pool = pool_of_at_most(16 * MiB);
  Stream busy, held, other;
  Temporaries temporaries(3, pool);
  KernelGate kernel(busy);
  HostGate host(held);
  for (hipStream_t stream : {hipStream_t(busy), hipStream_t(held), hipStream_t(other)})
    temporaries.free(temporaries.make(12 * MiB, stream), stream);
  kernel.open();
  HIP_OK(hipStreamSynchronize(busy));
  HIP_FAILS(hipStreamQuery(other), hipErrorNotReady);
  host.open();
  temporaries.require_intact();
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemHigh) <= 16 * MiB);
}

TEST_CASE("a full pool that may add no dependency makes the caller wait", "[coxa]") {
  hipMemPool_t pool = pool_of_at_most(16 * MiB);
  int no = 0;
  HIP_OK(hipMemPoolSetAttribute(pool, hipMemPoolReuseAllowInternalDependencies, &no));
  Stream busy, other;
  Pinned ran(1);
  int* first = allocate(pool, 12 * MiB, busy);
  HIP_OK(delay(busy, 100));
  HIP_OK(launch(fill, one_thread(busy), ran.get(), 1, 1));
  HIP_OK(hipFreeAsync(first, busy));
  allocate(pool, 12 * MiB, other);
  REQUIRE(ran[0] == 1);
  void* refused;
  HIP_FAILS(hipMallocFromPoolAsync(&refused, 8 * MiB, pool, other), hipErrorOutOfMemory);
}
#endif

TEST_CASE("a full GPU waits for frees that are still queued", "[coxa][gfx908][simulated]") {
  size_t most = free_memory() / MiB / 3 * 2 * MiB;
  Stream stream, other;
  Temporaries first(2), second(1, new_pool(0));
  HIP_OK(delay(stream, 200));
  first.free(first.make(most, stream), stream);
  first.free(first.make(most + 64 * MiB, other), other);
  second.free(second.make(most, stream), stream);

  void *plain, *pooled;
  HIP_OK(hipMalloc(&plain, most));
  HIP_OK(delay(stream, 100));
  HIP_OK(hipFreeAsync(plain, stream));
  HIP_OK(hipMallocAsync(&pooled, most, other));
  HIP_FAILS(hipMallocAsync(&pooled, most, stream), hipErrorOutOfMemory);
  first.require_intact();
  second.require_intact();
}

TEST_CASE("the holes of a pool go to hipMalloc, whatever its threshold", "[coxa][gfx908][simulated]") {
  size_t third = free_memory() / 3;
  hipMemPool_t pool = new_pool(UINT64_MAX);
  int* hole = allocate(pool, 2 * third, nullptr);
  allocate(pool, KiB, nullptr);
  HIP_OK(hipFreeAsync(hole, nullptr));
  void* plain;
  HIP_OK(hipMalloc(&plain, 2 * third));
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) < third);
}

TEST_CASE("a destroyed pool serves its allocations, and gives each back as it is freed",
          "[coxa][simulated]") {
  Stream stream;
  hipMemPool_t pool = new_pool(UINT64_MAX);
  Temporaries temporaries(3, pool);
  KernelGate gate(stream);
  auto early = temporaries.make(200 * MiB, stream);
  auto late = temporaries.make(200 * MiB, stream);
  auto last = temporaries.make(KiB, stream);
  size_t while_used = free_memory();
  temporaries.free(early, stream);
  HIP_OK(hipMemPoolDestroy(pool));
  temporaries.free(late, stream);
  gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  require_free_memory_reaches(while_used + 300 * MiB);
  temporaries.free(last, stream);
  temporaries.require_intact();
}

TEST_CASE("a pool of many buffers takes few of the process's mappings", ONCE) {
  hipMemPool_t pool = new_pool(0);
  allocate(pool, 2 * MiB, nullptr);
  size_t before = mapping_count();
  for (int count = 0; count < 1000; count++) allocate(pool, 2 * MiB, nullptr);
  // With a large BAR the CPU maps each buffer, up to a limit. Linux never merges those mappings.
  size_t for_the_cpu = properties().isLargeBar ? 1000 : 0;
  REQUIRE(mapping_count() < before + for_the_cpu + 100);
}

TEST_CASE("a loop that allocates, frees and synchronises makes its buffers once",
          ONCE "[simulated][no-check]") {
  auto round = [] {
    void *small, *large;
    HIP_OK(hipMallocAsync(&small, KiB, nullptr));
    HIP_OK(hipMallocAsync(&large, 20 * MiB, nullptr));
    HIP_OK(hipFreeAsync(small, nullptr));
    HIP_OK(hipFreeAsync(large, nullptr));
    HIP_OK(hipStreamSynchronize(nullptr));
  };
  round();
  int64_t before = simulator_count("ioctls");
  for (int count = 0; count < 20; count++) round();
  REQUIRE(simulator_count("ioctls") == before);
}

TEST_CASE("with COXA_GUARD, a pool's allocations end at a page and are not reused", "[coxa]") {
  setenv("COXA_GUARD", "1", 1);
  Stream stream;
  hipMemPool_t pool = new_pool(UINT64_MAX);
  Temporaries temporaries(2, pool);
  auto first = temporaries.make(1000, stream);
  temporaries.free(first, stream);
  auto second = temporaries.make(1000, stream);
  temporaries.free(second, stream);
  temporaries.require_intact();
  REQUIRE(second.first != first.first);
  REQUIRE(reinterpret_cast<uintptr_t>(second.last + 1) % (4 * KiB) == 0);
}

TEST_CASE("threads that share a pool and its streams keep their data", ONCE) {
  hipMemPool_t pool = new_pool(0);
  std::atomic<int> failures = 0;
  auto work = [&](hipStream_t stream, int* seen, unsigned seed) {
    std::mt19937 random(seed);
    auto check = [&](hipError_t status) { failures += status != hipSuccess; };
    int *blocks[3] = {}, *ends[3];
    for (int round = 0; round < 100 + 3; round++) {
      int slot = round % 3;
      if (blocks[slot]) {
        check(launch(copy, one_thread(stream), seen + round - 3, ends[slot], 1));
        check(hipFreeAsync(blocks[slot], stream));
      }
      if (round >= 100) continue;
      size_t count = 1 + random() % (16 * MiB);
      check(
          hipMallocFromPoolAsync(reinterpret_cast<void**>(&blocks[slot]), count * sizeof(int), pool, stream));
      ends[slot] = blocks[slot] + count - 1;
      check(launch(fill, one_thread(stream), ends[slot], 1, seed * 100 + round));
      if (random() % 16 == 0) check(hipStreamSynchronize(stream));
      if (random() % 16 == 0) check(hipMemPoolTrimTo(pool, 0));
    }
  };
  Stream streams[2];
  Pinned seen(4 * 100);
  std::vector<std::thread> workers;
  for (int index = 0; index < 4; index++)
    workers.emplace_back(work, hipStream_t(streams[index % 2]), seen.get() + index * 100, index);
  for (auto& worker : workers) worker.join();
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(failures == 0);
  REQUIRE_SAME(seen.read(), counting(4 * 100));
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
}
