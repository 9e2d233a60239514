// The steps of virtual memory management on device 0. HIP 5.2's structs for it changed within its soname.
#pragma once

#include "support/gpu.h"

constexpr size_t kChunk = 2 * MiB;

inline hipMemGenericAllocationHandle_t new_chunk(hipMemAllocationHandleType sharing = hipMemHandleTypeNone) {
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.requestedHandleType = sharing;
  properties.location = {hipMemLocationTypeDevice, 0};
  size_t granularity;
  HIP_OK(hipMemGetAllocationGranularity(&granularity, &properties, hipMemAllocationGranularityMinimum));
  REQUIRE(kChunk % granularity == 0);
  hipMemGenericAllocationHandle_t chunk;
  HIP_OK(hipMemCreate(&chunk, kChunk, &properties, 0));
  return chunk;
}

inline int* reserve_chunks(size_t count) {
  void* range;
  HIP_OK(hipMemAddressReserve(&range, count * kChunk, 0, nullptr, 0));
  return static_cast<int*>(range);
}

inline void map_chunk(int* address, hipMemGenericAllocationHandle_t chunk,
                      hipMemAccessFlags rights = hipMemAccessFlagsProtReadWrite) {
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, rights};
  HIP_OK(hipMemMap(address, kChunk, 0, chunk, 0));
  HIP_OK(hipMemSetAccess(address, kChunk, &access, 1));
}
