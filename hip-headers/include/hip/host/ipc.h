// Sharing device memory and events between processes.
#pragma once

#include "handles.h"

#define HIP_IPC_HANDLE_SIZE 64
#define hipIpcMemLazyEnablePeerAccess 0x1

// Handles are plain bytes, to be sent through any channel. Whoever holds one can open it.
typedef struct hipIpcMemHandle_st {
  char reserved[HIP_IPC_HANDLE_SIZE];
} hipIpcMemHandle_t;

typedef struct hipIpcEventHandle_st {
  char reserved[HIP_IPC_HANDLE_SIZE];
} hipIpcEventHandle_t;

// C has no implicit typedef for a struct's tag.
typedef struct hipIpcMemHandle_st hipIpcMemHandle_st;
typedef struct hipIpcEventHandle_st hipIpcEventHandle_st;

// What old releases of hipify wrote. A macro, so that it also works after `struct`.
#define ihipIpcEventHandle_t hipIpcEventHandle_st

__COXA_BEGIN_C

// The handle names the whole allocation that holds `address`, and opens at that allocation's start.
hipError_t hipIpcGetMemHandle(hipIpcMemHandle_t* handle, void* address);
hipError_t hipIpcOpenMemHandle(void** address, hipIpcMemHandle_t handle, unsigned flags);
hipError_t hipIpcCloseMemHandle(void* address);

// The event needs the flags hipEventInterprocess and hipEventDisableTiming.
hipError_t hipIpcGetEventHandle(hipIpcEventHandle_t* handle, hipEvent_t event);
hipError_t hipIpcOpenEventHandle(hipEvent_t* event, hipIpcEventHandle_t handle);

__COXA_END_C
