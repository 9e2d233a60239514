// Reserving addresses and backing them as separate steps.
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR >= 6
#include "support/virtual_memory.h"

constexpr size_t kChunkInts = kChunk / sizeof(int);

TEST_CASE("a reserved range grows in place, and kernels and copies cross the seam", "[coxa]") {
  int *range = reserve_chunks(4), *across = range + kChunkInts - 100;
  map_chunk(range, new_chunk());
  HIP_OK(launch(fill, threads(100), across, 100, 0));
  map_chunk(range + kChunkInts, new_chunk());
  HIP_OK(launch(fill, threads(100), across + 100, 100, 100));
  HIP_OK(launch(add, threads(200), across, 200, 1));
  REQUIRE_SAME(read_ints(across, 200), counting(200, 1));
}

TEST_CASE("memory keeps its contents when it moves to another address", "[coxa]") {
  int *first = reserve_chunks(1), *second = reserve_chunks(1);
  hipMemGenericAllocationHandle_t chunk = new_chunk();
  map_chunk(first, chunk);
  HIP_OK(launch(fill, threads(100), first, 100, 7));
  HIP_OK(hipDeviceSynchronize());
  HIP_OK(hipMemUnmap(first, kChunk));
  HIP_OK(hipMemAddressFree(first, kChunk));
  map_chunk(second, chunk);
  // The mapping holds the memory from here on.
  HIP_OK(hipMemRelease(chunk));
  REQUIRE_SAME(read_ints(second, 100), counting(100, 7));
  size_t before = free_memory();
  HIP_OK(hipMemUnmap(second, kChunk));
  REQUIRE(free_memory() >= before + kChunk);
}

TEST_CASE("one chunk can appear at two addresses", "[coxa]") {
  int* range = reserve_chunks(2);
  hipMemGenericAllocationHandle_t chunk = new_chunk(), retained;
  map_chunk(range, chunk);
  map_chunk(range + kChunkInts, chunk);
  HIP_OK(launch(fill, threads(100), range, 100, 3));
  REQUIRE_SAME(read_ints(range + kChunkInts, 100), counting(100, 3));
  HIP_OK(hipMemRetainAllocationHandle(&retained, range + 5));
  REQUIRE(retained == chunk);
}

TEST_CASE("a kernel faults on a mapping whose access was taken away", "[coxa]") {
  int* range = reserve_chunks(1);
  map_chunk(range, new_chunk());
  HIP_OK(launch(fill, one_thread(), range, 1, 1));
  hipMemAccessDesc none = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtNone};
  HIP_OK(hipMemSetAccess(range, kChunk, &none, 1));
  HIP_OK(launch(fill, one_thread(), range, 1, 1));
  HIP_FAILS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

TEST_CASE("with a large BAR the host can touch mapped memory", "[coxa]") {
  if (!properties().isLargeBar) skip("a large BAR");
  int* range = reserve_chunks(1);
  map_chunk(range, new_chunk());
  HIP_OK(launch(fill, threads(10), range, 10, 4));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(std::vector(range, range + 10), counting(10, 4));
}

TEST_CASE("mapping refuses ranges that are not reserved, not free or not whole", "[coxa]") {
  int* range = reserve_chunks(2);
  hipMemGenericAllocationHandle_t chunk = new_chunk();
  DeviceArray<char> ordinary(kChunk);
  HIP_FAILS(hipMemMap(ordinary.get(), kChunk, 0, chunk, 0), hipErrorInvalidValue);
  HIP_FAILS(hipMemMap(range + 1, kChunk, 0, chunk, 0), hipErrorInvalidValue);
  HIP_FAILS(hipMemMap(range, 2 * kChunk, 0, chunk, 0), hipErrorInvalidValue);
  HIP_FAILS(hipMemUnmap(range, kChunk), hipErrorInvalidValue);
  map_chunk(range, chunk);
  HIP_FAILS(hipMemMap(range, kChunk, 0, chunk, 0), hipErrorInvalidValue);
  HIP_FAILS(hipMemset(range + kChunkInts, 0, 4), hipErrorInvalidValue);
  HIP_FAILS(hipFree(range), hipErrorInvalidValue);
  require_gpu_works();
}
#endif
