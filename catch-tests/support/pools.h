// What the cases for the memory of pools and of graphs share.
#pragma once

#include <hip/hip_version.h>

#include "support/gpu.h"

// AMD's 5.2.3 has no pools.
#define POOLS "[not-amd-5]"

inline hipMemPoolProps pool_properties() {
  hipMemPoolProps properties = {};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  return properties;
}

inline hipMemPool_t new_pool(uint64_t release_threshold, hipMemPoolProps properties = pool_properties()) {
  hipMemPool_t pool;
  HIP_OK(hipMemPoolCreate(&pool, &properties));
  HIP_OK(hipMemPoolSetAttribute(pool, hipMemPoolAttrReleaseThreshold, &release_threshold));
  return pool;
}

#if HIP_VERSION_MAJOR >= 6
inline hipMemPool_t pool_of_at_most(size_t bytes) {
  hipMemPoolProps properties = pool_properties();
  properties.maxSize = bytes;
  return new_pool(0, properties);
}
#endif

inline uint64_t attribute(hipMemPool_t pool, hipMemPoolAttr which) {
  uint64_t value;
  HIP_OK(hipMemPoolGetAttribute(pool, which, &value));
  return value;
}

inline int* allocate(hipMemPool_t pool, size_t bytes, hipStream_t stream) {
  void* block;
  HIP_OK(hipMallocFromPoolAsync(&block, bytes, pool, stream));
  return static_cast<int*>(block);
}

// Allocations that get a number at both ends, which is read back just before each is freed. If two of
// them had the same memory at once, or one lost its memory, the numbers would not come back.
class Temporaries {
 public:
  struct Block {
    int *first, *last;
    int number;
  };

  // With no pool they come from the device's.
  explicit Temporaries(size_t most, hipMemPool_t pool = nullptr) : pool_(pool), seen_(2 * most) {}

  Block make(size_t bytes, hipStream_t stream) {
    int* first;
    if (pool_)
      first = allocate(pool_, bytes, stream);
    else
      HIP_OK(hipMallocAsync(reinterpret_cast<void**>(&first), bytes, stream));
    Block block = {first, first + bytes / sizeof(int) - 1, 2 * count_++};
    HIP_OK(launch(fill, one_thread(stream), block.first, 1, block.number + 1));
    HIP_OK(launch(fill, one_thread(stream), block.last, 1, block.number + 2));
    return block;
  }

  void free(Block block, hipStream_t stream) {
    HIP_OK(launch(copy, one_thread(stream), seen_.get() + block.number, block.first, 1));
    HIP_OK(launch(copy, one_thread(stream), seen_.get() + block.number + 1, block.last, 1));
    HIP_OK(hipFreeAsync(block.first, stream));
  }

  void require_intact() const {
    HIP_OK(hipDeviceSynchronize());
    std::vector<int> seen = seen_.read();
    seen.resize(2 * count_);
    REQUIRE_SAME(seen, counting(2 * count_, 1));
  }

 private:
  hipMemPool_t pool_;
  Pinned seen_;
  int count_ = 0;
};
