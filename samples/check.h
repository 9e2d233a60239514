// The error handling that every sample shares.
#pragma once

#include <hip/hip_runtime.h>

#include <cstdio>
#include <cstdlib>

#define CHECK(call)                                                                                \
  do {                                                                                             \
    hipError_t status = (call);                                                                    \
    if (status != hipSuccess) {                                                                    \
      std::fprintf(stderr, "%s:%d: %s: %s\n", __FILE__, __LINE__, #call, hipGetErrorName(status)); \
      std::exit(1);                                                                                \
    }                                                                                              \
  } while (0)

// Prints a sample's result, and returns its exit status.
inline int report(const char* what, long wrong, long total) {
  std::printf("%s: %ld of %ld results are right\n", what, total - wrong, total);
  return wrong == 0 ? 0 : 1;
}
