// Integer intrinsics and conversions. The math functions themselves come with clang's HIP wrapper.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "../hip_common.h"

__COXA_DEVICE unsigned __popc(unsigned x) { return __builtin_popcount(x); }
__COXA_DEVICE unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
__COXA_DEVICE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
__COXA_DEVICE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
__COXA_DEVICE unsigned __ffs(int x) { return __builtin_ffs(x); }
__COXA_DEVICE unsigned __ffsll(long long x) { return __builtin_ffsll(x); }
__COXA_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
__COXA_DEVICE unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

// The position of the nth set bit, counting from bit `base`: upward if n is positive, and else downward.
// An n of 0 looks at `base` alone. With no such bit, the result is all ones.
__COXA_DEVICE unsigned __fns64(unsigned long long bits, unsigned base, int n) {
  if (n == 0) return bits >> base & 1 ? base : ~0u;
  for (int step = n > 0 ? 1 : -1; base < 64; base += step) {
    if (bits >> base & 1 && (n -= step) == 0) return base;
  }
  return ~0u;
}
__COXA_DEVICE unsigned __fns32(unsigned bits, unsigned base, int n) { return __fns64(bits, base, n); }
__COXA_DEVICE unsigned __fns(unsigned bits, unsigned base, int n) { return __fns64(bits, base, n); }

__COXA_DEVICE int __mulhi(int a, int b) { return (int64_t)a * b >> 32; }
__COXA_DEVICE unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
__COXA_DEVICE long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
__COXA_DEVICE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
__COXA_DEVICE int __mul24(int a, int b) {
  return (int64_t)((int)((unsigned)a << 8) >> 8) * ((int)((unsigned)b << 8) >> 8);
}
__COXA_DEVICE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }

// Averages that cannot overflow, rounded down and up.
__COXA_DEVICE int __hadd(int a, int b) { return ((int64_t)a + b) >> 1; }
__COXA_DEVICE int __rhadd(int a, int b) { return ((int64_t)a + b + 1) >> 1; }
__COXA_DEVICE unsigned __uhadd(unsigned a, unsigned b) { return ((uint64_t)a + b) >> 1; }
__COXA_DEVICE unsigned __urhadd(unsigned a, unsigned b) { return ((uint64_t)a + b + 1) >> 1; }

__COXA_DEVICE unsigned __sad(int a, int b, unsigned sum) {
  return sum + (a > b ? (unsigned)a - b : (unsigned)b - a);
}
__COXA_DEVICE unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a > b ? a - b : b - a); }

// The dot product of two words' four bytes, plus `sum`.
__COXA_DEVICE int __dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (int8_t)(a >> shift) * (int8_t)(b >> shift);
  return sum;
}
__COXA_DEVICE unsigned __dp4a(unsigned a, unsigned b, unsigned sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += (a >> shift & 0xff) * (b >> shift & 0xff);
  return sum;
}

__COXA_DEVICE uint64_t __coxa_join(unsigned low, unsigned high) { return (uint64_t)high << 32 | low; }
__COXA_DEVICE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return __coxa_join(low, high) << (shift & 31) >> 32;
}
__COXA_DEVICE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
  return __coxa_join(low, high) << (shift < 32 ? shift : 32) >> 32;
}
__COXA_DEVICE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return __coxa_join(low, high) >> (shift & 31);
}
__COXA_DEVICE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) {
  return __coxa_join(low, high) >> (shift < 32 ? shift : 32);
}

// Each of the selector's four low nibbles picks one of the eight bytes.
__COXA_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  unsigned picked = 0;
  for (int i = 0; i < 4; i++)
    picked |= (__coxa_join(low, high) >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return picked;
}

// As in C's own conversions, a signed and an unsigned operand compare as unsigned.
#define __COXA_MIN_MAX(Result, A, B)                                                             \
  __COXA_ANYWHERE Result min(A a, B b) { return (Result)a < (Result)b ? (Result)a : (Result)b; } \
  __COXA_ANYWHERE Result max(A a, B b) { return (Result)a > (Result)b ? (Result)a : (Result)b; }
#define __COXA_UNSIGNED_MIN_MAX(T)                   \
  __COXA_MIN_MAX(unsigned T, unsigned T, unsigned T) \
  __COXA_MIN_MAX(unsigned T, unsigned T, T)          \
  __COXA_MIN_MAX(unsigned T, T, unsigned T)

__COXA_UNSIGNED_MIN_MAX(int)
__COXA_UNSIGNED_MIN_MAX(long)
__COXA_UNSIGNED_MIN_MAX(long long)
__COXA_MIN_MAX(long, long, long)
__COXA_MIN_MAX(long long, long long, long long)
__COXA_DEVICE double min(float a, double b) { return __builtin_fmin(a, b); }
__COXA_DEVICE double min(double a, float b) { return __builtin_fmin(a, b); }
__COXA_DEVICE double max(float a, double b) { return __builtin_fmax(a, b); }
__COXA_DEVICE double max(double a, float b) { return __builtin_fmax(a, b); }

// clang's own host overloads take ints, and would cut off a fraction. The empty pack makes these lose to any
// template of the program's.
#define __COXA_HOST_MIN_MAX(name)                                                          \
  template <typename A, typename B, typename... None, typename Real = decltype(A() + B()), \
            typename = typename std::enable_if<std::is_floating_point<Real>::value>::type> \
  __host__ inline Real name(A a, B b, None...) {                                           \
    return std::f##name(Real(a), Real(b));                                                 \
  }

__COXA_HOST_MIN_MAX(min)
__COXA_HOST_MIN_MAX(max)

__COXA_DEVICE int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
__COXA_DEVICE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
__COXA_DEVICE float __int_as_float(int x) { return __builtin_bit_cast(float, x); }
__COXA_DEVICE float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
__COXA_DEVICE long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
__COXA_DEVICE double __longlong_as_double(long long x) { return __builtin_bit_cast(double, x); }
__COXA_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__COXA_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
__COXA_DEVICE double __hiloint2double(int high, int low) {
  return __longlong_as_double(__coxa_join(low, high));
}

// A whole number as an integer. As in CUDA, it saturates, and a NaN gives 0, or the top bit alone if either
// type has 64 bits.
template <typename Integer, typename Real>
__COXA_DEVICE Integer __coxa_saturate(Real whole) {
  constexpr Integer lowest = std::numeric_limits<Integer>::min(),
                    highest = std::numeric_limits<Integer>::max();
  if (whole != whole)
    return sizeof(Real) == 8 || sizeof(Integer) == 8 ? Integer(1ull << (8 * sizeof(Integer) - 1)) : 0;
  return whole >= (Real)highest ? highest : whole <= (Real)lowest ? lowest : (Integer)whole;
}

// The suffixes round to the nearest even, toward zero, up and down.
#define __COXA_TO_INTEGER(name, Real, Integer)                           \
  __COXA_DEVICE Integer name##_rn(Real x) {                              \
    return __coxa_saturate<Integer>(__builtin_elementwise_roundeven(x)); \
  }                                                                      \
  __COXA_DEVICE Integer name##_rz(Real x) {                              \
    return __coxa_saturate<Integer>(__builtin_elementwise_trunc(x));     \
  }                                                                      \
  __COXA_DEVICE Integer name##_ru(Real x) {                              \
    return __coxa_saturate<Integer>(__builtin_elementwise_ceil(x));      \
  }                                                                      \
  __COXA_DEVICE Integer name##_rd(Real x) { return __coxa_saturate<Integer>(__builtin_elementwise_floor(x)); }

__COXA_TO_INTEGER(__float2int, float, int)
__COXA_TO_INTEGER(__float2uint, float, unsigned)
__COXA_TO_INTEGER(__float2ll, float, long long)
__COXA_TO_INTEGER(__float2ull, float, unsigned long long)
__COXA_TO_INTEGER(__double2int, double, int)
__COXA_TO_INTEGER(__double2uint, double, unsigned)
__COXA_TO_INTEGER(__double2ll, double, long long)
__COXA_TO_INTEGER(__double2ull, double, unsigned long long)

// Whether rounding to the nearest went up (1), down (-1) or nowhere. The largest integers round out of range.
template <typename From, typename Real>
__COXA_DEVICE int __coxa_rounding_error(From exact, Real nearest) {
  if (std::is_integral<From>::value && nearest >= (Real)std::numeric_limits<From>::max()) return 1;
  return ((From)nearest > exact) - ((From)nearest < exact);
}

// Rounds up if `direction` is 1, and down if it is -1.
template <typename Real, typename From>
__COXA_DEVICE Real __coxa_round(From exact, int direction) {
  Real nearest = (Real)exact;
  if (__coxa_rounding_error(exact, nearest) != -direction) return nearest;
  return nextafter(nearest, direction * std::numeric_limits<Real>::infinity());
}

#define __COXA_TO_REAL(name, From, Real)                                                 \
  __COXA_DEVICE Real name##_rn(From x) { return (Real)x; }                               \
  __COXA_DEVICE Real name##_rz(From x) { return __coxa_round<Real>(x, x > 0 ? -1 : 1); } \
  __COXA_DEVICE Real name##_ru(From x) { return __coxa_round<Real>(x, 1); }              \
  __COXA_DEVICE Real name##_rd(From x) { return __coxa_round<Real>(x, -1); }

__COXA_TO_REAL(__int2float, int, float)
__COXA_TO_REAL(__uint2float, unsigned, float)
__COXA_TO_REAL(__ll2float, long long, float)
__COXA_TO_REAL(__ull2float, unsigned long long, float)
__COXA_TO_REAL(__ll2double, long long, double)
__COXA_TO_REAL(__ull2double, unsigned long long, double)
__COXA_TO_REAL(__double2float, double, float)
__COXA_DEVICE double __int2double_rn(int x) { return x; }
__COXA_DEVICE double __uint2double_rn(unsigned x) { return x; }
