// Stream-ordered allocation.
#include <hip/hip_version.h>

#include "support/pools.h"

TEST_CASE("stream-ordered allocations are usable in their stream's order", POOLS) {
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

TEST_CASE("a stream reuses what a busy stream freed only after waiting for it", "[coxa]") {
  Stream first, second;
  Event freed;
  void *block, *early, *late;
  KernelGate gate(first);
  HIP_OK(hipMallocAsync(&block, 4 * MiB, first));
  HIP_OK(hipFreeAsync(block, first));
  HIP_OK(hipEventRecord(freed, first));
  HIP_OK(hipMallocAsync(&early, 4 * MiB, second));
  HIP_OK(hipStreamWaitEvent(second, freed, 0));
  HIP_OK(hipMallocAsync(&late, 4 * MiB, second));
  REQUIRE(early != block);
  REQUIRE(late == block);
}

TEST_CASE("a pool keeps freed memory up to its threshold, until it is trimmed", POOLS) {
  Stream stream;
  hipMemPool_t pool = new_pool(UINT64_MAX);
  int* block = allocate(pool, 8 * MiB, stream);
  REQUIRE(attribute(pool, hipMemPoolAttrUsedMemCurrent) == 8 * MiB);
  HIP_OK(hipFreeAsync(block, stream));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(attribute(pool, hipMemPoolAttrUsedMemCurrent) == 0);
  REQUIRE(attribute(pool, hipMemPoolAttrUsedMemHigh) == 8 * MiB);
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) >= 8 * MiB);
  HIP_OK(hipMemPoolTrimTo(pool, 0));
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
  HIP_OK(hipMemPoolDestroy(pool));
}

TEST_CASE("a block freed in a busy stream is reused by that stream, and by no other", POOLS) {
  Stream busy, other;
  Pinned result(256);
  hipMemPool_t pool = new_pool(UINT64_MAX);
  int* first = allocate(pool, MiB, busy);
  HIP_OK(launch(fill, threads(256, busy), first, 256, 1));
  KernelGate gate(busy);
  HIP_OK(launch(copy, threads(256, busy), result.get(), first, 256));
  HIP_OK(hipFreeAsync(first, busy));

  int* elsewhere = allocate(pool, MiB, other);
  HIP_OK(launch(fill, threads(256, other), elsewhere, 256, -1000));
  REQUIRE(elsewhere != first);
  REQUIRE(allocate(pool, MiB, busy) == first);
  gate.open();
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(result.read(), counting(256, 1));
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("a full pool serves a smaller request from what a busy stream has freed", "[coxa]") {
  Stream stream;
  hipMemPool_t pool = pool_of_at_most(16 * MiB);
  KernelGate gate(stream);
  int* large = allocate(pool, 12 * MiB, stream);
  HIP_OK(hipFreeAsync(large, stream));
  REQUIRE(allocate(pool, 8 * MiB, stream) == large);
  REQUIRE(attribute(pool, hipMemPoolAttrUsedMemCurrent) == 8 * MiB);
}
#endif

TEST_CASE("hipMallocAsync draws on the device's current pool", POOLS) {
  hipMemPool_t own = new_pool(0), current, standard;
  HIP_OK(hipDeviceGetDefaultMemPool(&standard, 0));
  HIP_OK(hipDeviceGetMemPool(&current, 0));
  REQUIRE(current == standard);
  HIP_FAILS(hipMemPoolDestroy(standard), hipErrorInvalidValue);

  Stream stream;
  void* block;
  HIP_OK(hipDeviceSetMemPool(0, own));
  HIP_OK(hipMallocAsync(&block, MiB, stream));
  REQUIRE(attribute(own, hipMemPoolAttrUsedMemCurrent) == MiB);
  REQUIRE(attribute(standard, hipMemPoolAttrUsedMemCurrent) == 0);
  HIP_OK(hipFree(block));
}

TEST_CASE("a peer can be given access to a pool", POOLS) {
  skip_unless_peers();
  Stream stream;
  hipMemPool_t pool = new_pool(0);
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 1}, hipMemAccessFlagsProtReadWrite};
  HIP_OK(hipMemPoolSetAccess(pool, &access, 1));
  int* block = allocate(pool, KiB, stream);
  HIP_OK(hipStreamSynchronize(stream));
  HIP_OK(hipSetDevice(1));
  HIP_OK(launch(fill, threads(256), block, 256, 4));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(read_ints(block, 256), counting(256, 4));
}

TEST_CASE("with a large BAR the CPU can touch a pool's memory, which never passes for the host's", "[coxa]") {
  if (!properties().isLargeBar) skip("a large BAR");
  hipMemPool_t pool = new_pool(UINT64_MAX);
  HIP_OK(hipFreeAsync(allocate(pool, MiB, nullptr), nullptr));
  // It grows in place, so this block spans two buffers.
  const int count = 5 * MiB / sizeof(int);
  int* block = allocate(pool, count * sizeof(int), nullptr);
  HIP_OK(launch(fill, one_thread(), block, 1, 3));
  HIP_OK(launch(fill, one_thread(), block + count - 1, 1, 4));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(block[0] * 10 + block[count - 1] == 34);
  HIP_OK(hipFreeAsync(block, nullptr));
  HIP_OK(hipDeviceSynchronize());
  int value;
  HIP_FAILS(hipMemcpy(&value, block, sizeof value, hipMemcpyDefault), hipErrorInvalidValue);
}
