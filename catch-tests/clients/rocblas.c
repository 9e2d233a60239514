// rocBLAS's SGEMM against a plain loop. The values are small whole numbers, so the two must agree exactly.
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <stdlib.h>

// rocBLAS's own headers would bring in AMD's HIP headers.
enum { kAsIs = 111, kTransposed = 112 };
int rocblas_create_handle(void** handle);
int rocblas_destroy_handle(void* handle);
int rocblas_sgemm(void* handle, int a_form, int b_form, int m, int n, int k, const float* alpha,
                  const float* a, int a_stride, const float* b, int b_stride, const float* beta, float* c,
                  int c_stride);

enum { kRows = 300, kColumns = 200, kDepth = 150 };
static float a[kDepth][kRows], b[kDepth][kColumns], c[kColumns][kRows], result[kColumns][kRows];

static void require(int status, const char* what) {
  if (status == 0) return;
  printf("FAILED: %s gave %d\n", what, status);
  exit(1);
}

static float* upload_random(float* values, size_t bytes) {
  void* device;
  for (size_t i = 0; i < bytes / sizeof(float); i++) values[i] = rand() % 17 - 8;
  require(hipMalloc(&device, bytes), "hipMalloc");
  require(hipMemcpy(device, values, bytes, hipMemcpyHostToDevice), "hipMemcpy");
  return device;
}

int main(void) {
  float alpha = 2, beta = 3;
  float *device_a = upload_random(*a, sizeof a), *device_b = upload_random(*b, sizeof b),
        *device_c = upload_random(*c, sizeof c);
  void* handle;
  require(rocblas_create_handle(&handle), "rocblas_create_handle");
  require(rocblas_sgemm(handle, kAsIs, kTransposed, kRows, kColumns, kDepth, &alpha, device_a, kRows,
                        device_b, kColumns, &beta, device_c, kRows),
          "rocblas_sgemm");
  require(hipMemcpy(result, device_c, sizeof result, hipMemcpyDeviceToHost), "hipMemcpy");
  require(rocblas_destroy_handle(handle), "rocblas_destroy_handle");

  int wrong = 0;
  for (int column = 0; column < kColumns; column++) {
    for (int row = 0; row < kRows; row++) {
      float sum = 0;
      for (int i = 0; i < kDepth; i++) sum += a[i][row] * b[i][column];
      wrong += result[column][row] != alpha * sum + beta * c[column][row];
    }
  }
  printf("%d of %d elements are wrong\n", wrong, kRows * kColumns);
  return wrong != 0;
}
