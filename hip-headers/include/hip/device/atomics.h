// CUDA's atomic functions. All are relaxed, and return the old value.
// The plain names are atomic within the GPU, those with _block within a block, and _system includes the host.
#pragma once

#include "../hip_common.h"

#define __COXA_ATOMIC(name, builtin, T, scope) \
  __COXA_DEVICE T name(T* address, T value) { return builtin(address, value, __ATOMIC_RELAXED, scope); }

// The exchange compares bit patterns, so that a loop over it ends for a NaN too.
#define __COXA_ATOMIC_CAS(name, T, Bits, scope)                                                  \
  __COXA_DEVICE T name(T* address, T expected, T value) {                                        \
    Bits seen = __builtin_bit_cast(Bits, expected);                                              \
    __hip_atomic_compare_exchange_strong((Bits*)address, &seen, __builtin_bit_cast(Bits, value), \
                                         __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope);             \
    return __builtin_bit_cast(T, seen);                                                          \
  }

// Through the word that holds it. clang 19 loses the result of its own 16-bit exchange inside a divergent
// loop.
#define __COXA_SHORT_CAS(name)                                                                    \
  __COXA_DEVICE unsigned short name(unsigned short* address, unsigned short expected,             \
                                    unsigned short value) {                                       \
    unsigned shift = (uintptr_t)address % 4 * 8, others = 0, seen;                                \
    unsigned* word = (unsigned*)((char*)address - shift / 8);                                     \
    for (;; others = seen & ~(0xffffu << shift)) {                                                \
      seen = name(word, others | (unsigned)expected << shift, others | (unsigned)value << shift); \
      if ((seen & ~(0xffffu << shift)) == others) return seen >> shift;                           \
    }                                                                                             \
  }

#define __COXA_NUMBER_ATOMICS(T, Bits, suffix, scope)                \
  __COXA_ATOMIC(atomicAdd##suffix, __hip_atomic_fetch_add, T, scope) \
  __COXA_ATOMIC(atomicMin##suffix, __hip_atomic_fetch_min, T, scope) \
  __COXA_ATOMIC(atomicMax##suffix, __hip_atomic_fetch_max, T, scope) \
  __COXA_ATOMIC(atomicExch##suffix, __hip_atomic_exchange, T, scope) \
  __COXA_ATOMIC_CAS(atomicCAS##suffix, T, Bits, scope)               \
  __COXA_DEVICE T atomicSub##suffix(T* address, T value) { return atomicAdd##suffix(address, (T) - value); }

#define __COXA_INTEGER_ATOMICS(T, suffix, scope)                     \
  __COXA_NUMBER_ATOMICS(T, T, suffix, scope)                         \
  __COXA_ATOMIC(atomicAnd##suffix, __hip_atomic_fetch_and, T, scope) \
  __COXA_ATOMIC(atomicOr##suffix, __hip_atomic_fetch_or, T, scope)   \
  __COXA_ATOMIC(atomicXor##suffix, __hip_atomic_fetch_xor, T, scope)

// atomicInc wraps to 0 past `limit`, and atomicDec wraps to `limit` below 0.
#define __COXA_ATOMICS(suffix, scope, scope_name)                                       \
  __COXA_INTEGER_ATOMICS(int, suffix, scope)                                            \
  __COXA_INTEGER_ATOMICS(unsigned, suffix, scope)                                       \
  __COXA_INTEGER_ATOMICS(long, suffix, scope)                                           \
  __COXA_INTEGER_ATOMICS(unsigned long, suffix, scope)                                  \
  __COXA_INTEGER_ATOMICS(long long, suffix, scope)                                      \
  __COXA_INTEGER_ATOMICS(unsigned long long, suffix, scope)                             \
  __COXA_NUMBER_ATOMICS(float, uint32_t, suffix, scope)                                 \
  __COXA_NUMBER_ATOMICS(double, uint64_t, suffix, scope)                                \
  __COXA_SHORT_CAS(atomicCAS##suffix)                                                   \
  __COXA_DEVICE unsigned atomicInc##suffix(unsigned* address, unsigned limit) {         \
    return __builtin_amdgcn_atomic_inc32(address, limit, __ATOMIC_RELAXED, scope_name); \
  }                                                                                     \
  __COXA_DEVICE unsigned atomicDec##suffix(unsigned* address, unsigned limit) {         \
    return __builtin_amdgcn_atomic_dec32(address, limit, __ATOMIC_RELAXED, scope_name); \
  }

__COXA_ATOMICS(_block, __HIP_MEMORY_SCOPE_WORKGROUP, "workgroup")
__COXA_ATOMICS(, __HIP_MEMORY_SCOPE_AGENT, "agent")
__COXA_ATOMICS(_system, __HIP_MEMORY_SCOPE_SYSTEM, "")

// HIP's explicit names. Here -munsafe-fp-atomics alone decides whether a hardware float add is used.
#define __COXA_EXPLICIT_ATOMIC(name)                                                                         \
  __COXA_DEVICE float safeAtomic##name(float* address, float value) { return atomic##name(address, value); } \
  __COXA_DEVICE double safeAtomic##name(double* address, double value) {                                     \
    return atomic##name(address, value);                                                                     \
  }                                                                                                          \
  __COXA_DEVICE float unsafeAtomic##name(float* address, float value) {                                      \
    return atomic##name(address, value);                                                                     \
  }                                                                                                          \
  __COXA_DEVICE double unsafeAtomic##name(double* address, double value) {                                   \
    return atomic##name(address, value);                                                                     \
  }

__COXA_EXPLICIT_ATOMIC(Add)
__COXA_EXPLICIT_ATOMIC(Min)
__COXA_EXPLICIT_ATOMIC(Max)
__COXA_DEVICE void atomicAddNoRet(float* address, float value) { atomicAdd(address, value); }
