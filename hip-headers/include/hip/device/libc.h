// The part of the C library that kernels may call. malloc, free, new and delete come with clang's HIP
// wrapper.
#pragma once

#include <cstdio>
#include <cstring>

#include "../hip_common.h"

// clang turns each call into requests that the runtime serves on the host.
extern "C" __device__ int printf(const char* format, ...);

extern "C" __device__ uint64_t __ockl_fprintf_stderr_begin();
extern "C" __device__ uint64_t __ockl_fprintf_append_string_n(uint64_t message, const char* text,
                                                              uint64_t bytes, uint32_t is_last);
extern "C" __device__ uint64_t __ockl_fprintf_append_args(uint64_t message, uint32_t count, uint64_t,
                                                          uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                                                          uint64_t, uint32_t is_last);

__COXA_DEVICE uint64_t __coxa_append_text(uint64_t message, const char* text, bool is_last) {
  uint64_t bytes = 1;
  while (text[bytes - 1]) bytes++;
  return __ockl_fprintf_append_string_n(message, text, bytes, is_last);
}

// What the C library's assert macro calls.
extern "C" __device__ inline __attribute__((noinline, noreturn)) void __assert_fail(const char* condition,
                                                                                    const char* file,
                                                                                    unsigned line,
                                                                                    const char* function) {
  uint64_t message = __ockl_fprintf_stderr_begin();
  message = __coxa_append_text(message, "%s:%u: %s: Device-side assertion `%s' failed.\n", false);
  message = __coxa_append_text(message, file, false);
  message = __ockl_fprintf_append_args(message, 1, line, 0, 0, 0, 0, 0, 0, false);
  message = __coxa_append_text(message, function, false);
  __coxa_append_text(message, condition, true);
  __builtin_trap();
}

__COXA_DEVICE void __trap() { __builtin_trap(); }
static __COXA_DEVICE void abort() { __builtin_trap(); }

static __COXA_DEVICE void* memcpy(void* to, const void* from, size_t bytes) {
  return __builtin_memcpy(to, from, bytes);
}
static __COXA_DEVICE void* memset(void* to, int value, size_t bytes) {
  return __builtin_memset(to, value, bytes);
}

// The C++ library took in the host's overloads before these existed.
namespace std {
using ::abort;
using ::memcpy;
using ::memset;
using ::printf;
}  // namespace std
