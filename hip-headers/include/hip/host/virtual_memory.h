// Reserving addresses and backing them with memory, as separate steps.
#pragma once

#include "pools.h"

typedef struct ihipMemGenericAllocationHandle* hipMemGenericAllocationHandle_t;

typedef struct hipMemAllocationProp {
  hipMemAllocationType type;
  hipMemAllocationHandleType requestedHandleType;
  hipMemLocation location;
  void* win32HandleMetaData;
  struct {
    unsigned char compressionType, gpuDirectRDMACapable;
    unsigned short usage;
  } allocFlags;
} hipMemAllocationProp;

typedef enum hipMemAllocationGranularity_flags {
  hipMemAllocationGranularityMinimum = 0x0,
  hipMemAllocationGranularityRecommended = 0x1,
} hipMemAllocationGranularity_flags;

__COXA_BEGIN_C

hipError_t hipMemAddressReserve(void** address, size_t bytes, size_t alignment, void* hint,
                                unsigned long long flags);
hipError_t hipMemAddressFree(void* address, size_t bytes);

hipError_t hipMemGetAllocationGranularity(size_t* bytes, const hipMemAllocationProp* properties,
                                          hipMemAllocationGranularity_flags which);
hipError_t hipMemCreate(hipMemGenericAllocationHandle_t* memory, size_t bytes,
                        const hipMemAllocationProp* properties, unsigned long long flags);
hipError_t hipMemRetainAllocationHandle(hipMemGenericAllocationHandle_t* memory, void* address);
hipError_t hipMemGetAllocationPropertiesFromHandle(hipMemAllocationProp* properties,
                                                   hipMemGenericAllocationHandle_t memory);
hipError_t hipMemRelease(hipMemGenericAllocationHandle_t memory);

// No device can use a mapping until hipMemSetAccess allows it.
hipError_t hipMemMap(void* address, size_t bytes, size_t offset, hipMemGenericAllocationHandle_t memory,
                     unsigned long long flags);
hipError_t hipMemUnmap(void* address, size_t bytes);
hipError_t hipMemSetAccess(void* address, size_t bytes, const hipMemAccessDesc* rights, size_t count);
hipError_t hipMemGetAccess(unsigned long long* flags, const hipMemLocation* location, void* address);

hipError_t hipMemExportToShareableHandle(void* handle, hipMemGenericAllocationHandle_t memory,
                                         hipMemAllocationHandleType type, unsigned long long flags);
hipError_t hipMemImportFromShareableHandle(hipMemGenericAllocationHandle_t* memory, void* handle,
                                           hipMemAllocationHandleType type);

__COXA_END_C
