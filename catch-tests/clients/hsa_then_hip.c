// Starts HSA and then HIP, as a program does that calls MPI_Init first.
#include <hip/hip_runtime_api.h>
#include <hsa/hsa.h>
#include <stdio.h>

int main(void) {
  void* device;
  if (hsa_init() != HSA_STATUS_SUCCESS) return 2;
  if (hipMalloc(&device, 4) != hipSuccess) return 1;
  puts("both have started");
  return 0;
}
