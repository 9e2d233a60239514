// The host API from plain C, or from C++ without a HIP compiler.
#include <assert.h>
#include <hip/hip_runtime_api.h>
#include <stdio.h>

// Every name that ported CUDA code has for the event handle is a complete type.
struct Handles {
  hipIpcEventHandle_t current[2];
  hipIpcEventHandle_st by_tag[2];
  struct hipIpcEventHandle_st by_struct_tag[2];
  ihipIpcEventHandle_t old_hipify[2];
  struct ihipIpcEventHandle_t old_hipify_struct[2];
};
static_assert(sizeof(struct Handles) == 10 * 64, "each handle has 64 bytes");

int main(void) {
  struct Handles handles;
  hipEvent_t event;
  void* block;
  float4 value = make_float4(1, 2, 3, 4), copy = make_float4(0, 0, 0, 0);
  if (hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming) != hipSuccess ||
      hipIpcGetEventHandle(&handles.old_hipify[1], event) != hipSuccess ||
      hipMalloc(&block, sizeof value) != hipSuccess ||
      hipMemcpy(block, &value, sizeof value, hipMemcpyHostToDevice) != hipSuccess ||
      hipMemcpy(&copy, block, sizeof value, hipMemcpyDeviceToHost) != hipSuccess) {
    puts(hipGetErrorName(hipGetLastError()));
    return 1;
  }
  return copy.w == 4 ? 0 : 1;
}
