// Reserving addresses and backing them as separate steps.
#include <hip/hip_version.h>

#if HIP_VERSION_MAJOR >= 6
#include <unistd.h>

#include "support/virtual_memory.h"

constexpr size_t kChunkInts = kChunk / sizeof(int);

static void allow(int* range, size_t bytes, int device, hipMemAccessFlags rights) {
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, device}, rights};
  HIP_OK(hipMemSetAccess(range, bytes, &access, 1));
}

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
  size_t before = free_memory_baseline();
  HIP_OK(hipMemUnmap(second, kChunk));
  require_free_memory_reaches(before + kChunk);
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

// Freeing an import takes the eviction fence off the buffer, which the simulator reports at the last unmap.
TEST_CASE("a chunk stays safe from eviction while a second mapping comes and goes", "[coxa]") {
  int* range = reserve_chunks(2);
  hipMemGenericAllocationHandle_t chunk = new_chunk();
  map_chunk(range, chunk);
  HIP_OK(launch(fill, threads(100), range, 100, 3));
  // Enough for the runtime to free the imports that it has kept, and a few more.
  for (int round = 0; round < 70; round++) {
    map_chunk(range + kChunkInts, chunk);
    HIP_OK(hipMemUnmap(range + kChunkInts, kChunk));
  }
  REQUIRE_SAME(read_ints(range, 100), counting(100, 3));
  HIP_OK(hipMemRelease(chunk));
  size_t before = free_memory_baseline();
  HIP_OK(hipMemUnmap(range, kChunk));
  require_free_memory_reaches(before + kChunk);
}

TEST_CASE("a kernel faults on a mapping whose access was taken away", "[coxa][bug]") {
  int* range = reserve_chunks(1);
  map_chunk(range, new_chunk());
  HIP_OK(launch(fill, one_thread(), range, 1, 1));
  allow(range, kChunk, 0, hipMemAccessFlagsProtNone);
  HIP_OK(launch(fill, one_thread(), range, 1, 1));
  HIP_FAILS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

TEST_CASE("copies and fills do not give back access that was taken away", "[coxa]") {
  int* range = reserve_chunks(1);
  DeviceArray<int> other(100);
  std::vector<int> numbers = counting(100);
  map_chunk(range, new_chunk());
  allow(range, kChunk, 0, hipMemAccessFlagsProtNone);
  HIP_FAILS(hipMemset(range, 0, 400), hipErrorInvalidValue);
  for (int* end : {other.get(), numbers.data()}) {
    HIP_FAILS(hipMemcpy(range, end, 400, hipMemcpyDefault), hipErrorInvalidValue);
    HIP_FAILS(hipMemcpy(end, range, 400, hipMemcpyDefault), hipErrorInvalidValue);
  }
  allow(range, kChunk, 0, hipMemAccessFlagsProtReadWrite);
  HIP_OK(hipMemcpy(range, numbers.data(), 400, hipMemcpyDefault));
  REQUIRE_SAME(read_ints(range, 100), numbers);
}

TEST_CASE("a peer does the copies and fills of a device whose access was taken away", "[coxa][bug]") {
  skip_unless_peers();
  int* range = reserve_chunks(1);
  DeviceArray<int> other(counting(100, 100));
  map_chunk(range, new_chunk());
  allow(range, kChunk, 1, hipMemAccessFlagsProtReadWrite);
  allow(range, kChunk, 0, hipMemAccessFlagsProtNone);
  HIP_OK(hipMemcpy(range, counting(100).data(), 400, hipMemcpyDefault));
  HIP_OK(hipMemcpy(range + 100, other.get(), 400, hipMemcpyDefault));
  HIP_OK(hipMemsetD32(range + 200, 200, 1));
  REQUIRE_SAME(read_ints(range, 201), counting(201));
  HIP_OK(launch(fill, one_thread(), range, 1, 1));
  HIP_FAILS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

TEST_CASE("copies and fills cannot write to a read-only mapping until it is writable again", "[coxa]") {
  int* range = reserve_chunks(1);
  DeviceArray<int> other(counting(100, 9));
  map_chunk(range, new_chunk());
  HIP_OK(launch(fill, threads(100), range, 100, 1));
  allow(range, kChunk, 0, hipMemAccessFlagsProtRead);
  HIP_FAILS(hipMemset(range, 0, 400), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(range, other.get(), 400, hipMemcpyDefault), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpy(range, counting(100).data(), 400, hipMemcpyDefault), hipErrorInvalidValue);
  REQUIRE_SAME(read_ints(range, 100), counting(100, 1));
  allow(range, kChunk, 0, hipMemAccessFlagsProtReadWrite);
  HIP_OK(launch(add, threads(100), range, 100, 1));
  REQUIRE_SAME(read_ints(range, 100), counting(100, 2));
}

TEST_CASE("a kernel reads a read-only mapping, and faults if it writes", "[coxa][linux 6.12][bug]") {
  int *writable = reserve_chunks(1), *read_only = reserve_chunks(1);
  hipMemGenericAllocationHandle_t chunk = new_chunk();
  map_chunk(writable, chunk);
  map_chunk(read_only, chunk, hipMemAccessFlagsProtRead);
  HIP_OK(launch(fill, threads(100), writable, 100, 5));
  HIP_OK(launch(copy, threads(100), writable + 100, read_only, 100));
  REQUIRE_SAME(read_ints(read_only + 100, 100), counting(100, 5));
  HIP_OK(launch(fill, one_thread(), read_only, 1, 1));
  HIP_FAILS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

TEST_CASE("the start of a chunk can be mapped without the rest", "[coxa][linux 6.12]") {
  constexpr size_t kHalf = kChunk / 2, kHalfInts = kChunkInts / 2;
  int *first = reserve_chunks(1), *second = first + kHalfInts;
  hipMemGenericAllocationHandle_t chunk = new_chunk();
  for (int* half : {first, second}) {
    HIP_OK(hipMemMap(half, kHalf, 0, chunk, 0));
    allow(half, kHalf, 0, hipMemAccessFlagsProtReadWrite);
  }
  HIP_OK(hipMemRelease(chunk));
  HIP_OK(launch(fill, threads(100), second, 100, 3));
  HIP_OK(hipMemUnmap(second, kHalf));
  REQUIRE_SAME(read_ints(first, 100), counting(100, 3));
  size_t before = free_memory_baseline();
  HIP_OK(hipMemUnmap(first, kHalf));
  require_free_memory_reaches(before + kChunk);
}

TEST_CASE("a kernel faults on the part of a chunk that is not mapped", "[coxa][linux 6.12][bug]") {
  int* range = reserve_chunks(1);
  HIP_OK(hipMemMap(range, kChunk / 2, 0, new_chunk(), 0));
  allow(range, kChunk / 2, 0, hipMemAccessFlagsProtReadWrite);
  HIP_OK(launch(fill, one_thread(), range + kChunkInts / 2, 1, 1));
  HIP_FAILS(hipDeviceSynchronize(), hipErrorIllegalAddress);
}

TEST_CASE("an old kernel cannot map a part of a chunk", "[coxa][linux 6.1]") {
  HIP_FAILS(hipMemMap(reserve_chunks(1), kChunk / 2, 0, new_chunk(), 0), hipErrorNotSupported);
}

TEST_CASE("a peer's large copies need no rights of the owner's", "[coxa]") {
  skip_unless_peers();
  int* range = reserve_chunks(4);
  for (size_t index = 0; index < 4; index++)
    HIP_OK(hipMemMap(range + index * kChunkInts, kChunk, 0, new_chunk(), 0));
  allow(range, 4 * kChunk, 1, hipMemAccessFlagsProtReadWrite);
  HIP_OK(hipSetDevice(1));
  std::vector<int> numbers = counting(4 * kChunkInts);
  HIP_OK(hipMemcpy(range, numbers.data(), 4 * kChunk, hipMemcpyHostToDevice));
  allow(range, 4 * kChunk, 1, hipMemAccessFlagsProtRead);
  REQUIRE_SAME(read_ints(range, numbers.size()), numbers);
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

TEST_CASE("a shareable handle is a descriptor, whatever its upper half holds, or its address", "[coxa]") {
  constexpr auto kByDescriptor = hipMemHandleTypePosixFileDescriptor;
  int descriptor;
  HIP_OK(hipMemExportToShareableHandle(&descriptor, new_chunk(kByDescriptor), kByDescriptor, 0));
  const auto address = reinterpret_cast<uint64_t>(&descriptor);
  const uint64_t number = descriptor;
  const uint64_t junk = 0xdeadbeef'00000000;
  const uint64_t stack_junk = address >> 32 << 32;
  hipMemGenericAllocationHandle_t chunk;
  for (uint64_t handle : {number, junk | number, stack_junk | number, address}) {
    HIP_OK(hipMemImportFromShareableHandle(&chunk, reinterpret_cast<void*>(handle), kByDescriptor));
    HIP_OK(hipMemRelease(chunk));
  }
  REQUIRE(close(descriptor) == 0);
  HIP_FAILS(hipMemImportFromShareableHandle(&chunk, reinterpret_cast<void*>(junk | number), kByDescriptor),
            hipErrorInvalidValue);
}
#endif
