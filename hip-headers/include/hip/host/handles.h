// The opaque handles and small types that every part of the host API uses.
// Their struct tags are part of the ABI: they appear in the mangled names of C++ functions.
#pragma once

#include "../hip_common.h"
#include "errors.h"

typedef int hipDevice_t;
typedef void* hipDeviceptr_t;
typedef struct ihipCtx_t* hipCtx_t;
typedef struct ihipStream_t* hipStream_t;
typedef struct ihipEvent_t* hipEvent_t;
typedef struct ihipModule_t* hipModule_t;
typedef struct ihipModuleSymbol_t* hipFunction_t;
typedef struct ihipMemPoolHandle_t* hipMemPool_t;
typedef struct ihipGraph* hipGraph_t;
typedef struct hipGraphNode* hipGraphNode_t;
typedef struct hipGraphExec* hipGraphExec_t;
typedef struct hipArray* hipArray_t;
typedef const struct hipArray* hipArray_const_t;

typedef void (*hipHostFn_t)(void* data);

typedef struct dim3 {
  uint32_t x, y, z;
#ifdef __cplusplus
  __host__ __device__ constexpr dim3(uint32_t width = 1, uint32_t height = 1, uint32_t depth = 1)
      : x(width), y(height), z(depth) {}
#endif
} dim3;
