// What half and bfloat16 have in common, as macros that hip_fp16.h and hip_bf16.h expand for their own type.
//
// Arithmetic goes through float. float has more than twice their precision, so the sum, difference, product,
// quotient and square root round to the same result as if they were computed directly.
#pragma once

#include <type_traits>

#include "../hip_runtime.h"

// A double that rounds to a narrow type as `x` itself does. Of an integer too long for a double, it keeps a
// mark of the low bits, so that no second rounding sees a false tie.
template <typename Number>
__COXA_ANYWHERE double __coxa_before_rounding(Number x) {
  bool is_exact = __builtin_fabs((double)x) < (double)(1ull << 53) || !(x & 0xfff);
  return is_exact ? (double)x : (double)((x & ~0xfff) | 0x800);
}
__COXA_ANYWHERE double __coxa_before_rounding(float x) { return x; }

// What both structs have. `field` holds their bits. The members for volatile objects are templates, which
// keeps the type trivially copyable.
#define __COXA_NARROW_MEMBERS(T, field)                                                                 \
  T() = default;                                                                                        \
  template <typename Number, typename = typename std::enable_if<std::is_integral<Number>::value>::type> \
  __host__ __device__ T(Number number) : T(__coxa_before_rounding(number)) {}                           \
  template <typename = void>                                                                            \
  __host__ __device__ T(const volatile T& other) : field(other.field) {}                                \
  template <typename = void>                                                                            \
  __host__ __device__ void operator=(const T& other) volatile {                                         \
    field = other.field;                                                                                \
  }

// What the _sat forms do to their result. A NaN gives 0.
__COXA_ANYWHERE float __coxa_to_unit_range(float x) { return x > 1 ? 1 : x > 0 ? x : 0; }

#define __COXA_NARROW_OPERATOR(T, T2, op, name)                                                       \
  __COXA_ANYWHERE T operator op(T a, T b) { return (float)a op(float) b; }                            \
  __COXA_ANYWHERE T2 operator op(T2 a, T2 b) { return {a.x op b.x, a.y op b.y}; }                     \
  __COXA_ANYWHERE T& operator op##=(T & a, T b) { return a = a op b; }                                \
  __COXA_ANYWHERE T2& operator op##=(T2 & a, T2 b) { return a = a op b; }                             \
  __COXA_ANYWHERE T2& operator op##=(T2 & a, T b) { return a = a op T2(b, b); }                       \
  __COXA_ANYWHERE T name(T a, T b) { return a op b; }                                                 \
  __COXA_ANYWHERE T name##_sat(T a, T b) { return __coxa_to_unit_range(a op b); }                     \
  __COXA_ANYWHERE T2 name##2_sat(T2 a, T2 b) { return {name##_sat(a.x, b.x), name##_sat(a.y, b.y)}; } \
  __COXA_ANYWHERE T2 name##2(T2 a, T2 b) { return a op b; }

#define __COXA_NARROW_STEPS(T, one)                        \
  __COXA_ANYWHERE T operator+(T x) { return x; }           \
  __COXA_ANYWHERE T& operator++(T& x) { return x += one; } \
  __COXA_ANYWHERE T& operator--(T& x) { return x -= one; } \
  __COXA_ANYWHERE T operator++(T& x, int) {                \
    T old = x;                                             \
    return ++x, old;                                       \
  }                                                        \
  __COXA_ANYWHERE T operator--(T& x, int) {                \
    T old = x;                                             \
    return --x, old;                                       \
  }

// __heq gives a bool, __heq2 a pair of 1.0 and 0.0, and __hbeq2 whether both halves compare so.
// Those are false for a NaN, and __hequ and its like true.
#define __COXA_NARROW_COMPARISON(T, T2, op, name)                                                          \
  __COXA_ANYWHERE bool operator op(T a, T b) { return (float)a op(float) b; }                              \
  __COXA_ANYWHERE bool __h##name(T a, T b) { return a op b && a.is_number() && b.is_number(); }            \
  __COXA_ANYWHERE T2 __h##name##2(T2 a, T2 b) { return {T(__h##name(a.x, b.x)), T(__h##name(a.y, b.y))}; } \
  __COXA_ANYWHERE bool __h##name##u(T a, T b) { return a op b || !a.is_number() || !b.is_number(); }       \
  __COXA_ANYWHERE T2 __h##name##u2(T2 a, T2 b) {                                                           \
    return {T(__h##name##u(a.x, b.x)), T(__h##name##u(a.y, b.y))};                                         \
  }                                                                                                        \
  __COXA_ANYWHERE bool __hb##name##u2(T2 a, T2 b) {                                                        \
    return __h##name##u(a.x, b.x) && __h##name##u(a.y, b.y);                                               \
  }                                                                                                        \
  __COXA_ANYWHERE bool __hb##name##2(T2 a, T2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }

#define __COXA_NARROW_FUNCTION(T, T2, name)                  \
  __COXA_DEVICE T h##name(T x) { return name##f((float)x); } \
  __COXA_DEVICE T2 h2##name(T2 x) { return {h##name(x.x), h##name(x.y)}; }

#define __COXA_NARROW_ATOMIC_ADD(T, Bits)                                                                \
  __COXA_DEVICE T atomicAdd(T* address, T value) {                                                       \
    Bits seen = __hip_atomic_load((Bits*)address, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT), expected; \
    do {                                                                                                 \
      expected = seen;                                                                                   \
      T sum = __builtin_bit_cast(T, expected) + value;                                                   \
      seen = atomicCAS((Bits*)address, expected, __builtin_bit_cast(Bits, sum));                         \
    } while (seen != expected);                                                                          \
    return __builtin_bit_cast(T, seen);                                                                  \
  }

#define __COXA_NARROW_ROUNDING(T, name, mode)                                                   \
  __COXA_DEVICE int __##name##2int_##mode(T x) { return __float2int_##mode(x); }                \
  __COXA_DEVICE unsigned __##name##2uint_##mode(T x) { return __float2uint_##mode(x); }         \
  __COXA_DEVICE long long __##name##2ll_##mode(T x) { return __float2ll_##mode(x); }            \
  __COXA_DEVICE unsigned long long __##name##2ull_##mode(T x) { return __float2ull_##mode(x); } \
  __COXA_DEVICE short __##name##2short_##mode(T x) {                                            \
    return __coxa_saturate<short, float>(__float2int_##mode(x));                                \
  }                                                                                             \
  __COXA_DEVICE unsigned short __##name##2ushort_##mode(T x) {                                  \
    return __coxa_saturate<unsigned short, float>(__float2int_##mode(x));                       \
  }

// The neighbour of `x` that lies above it if `up`, and else below it. Both types keep the sign apart from
// the magnitude, so a step is 1 in the bits.
template <typename T, typename Number>
__COXA_ANYWHERE T __coxa_narrow_toward(Number x, bool up) {
  double exact = __coxa_before_rounding(x);
  T nearest = exact;
  if (!(up ? (float)nearest < exact : (float)nearest > exact)) return nearest;
  uint16_t bits = __builtin_bit_cast(uint16_t, nearest);
  return __builtin_bit_cast(T, (uint16_t)(bits + (up == (bits < 0x8000) ? 1 : -1)));
}

#define __COXA_TO_NARROW(T, name, From)                                                \
  __COXA_ANYWHERE T name##_rn(From x) { return x; }                                    \
  __COXA_ANYWHERE T name##_rz(From x) { return __coxa_narrow_toward<T>(x, !(x > 0)); } \
  __COXA_ANYWHERE T name##_ru(From x) { return __coxa_narrow_toward<T>(x, true); }     \
  __COXA_ANYWHERE T name##_rd(From x) { return __coxa_narrow_toward<T>(x, false); }

#ifdef __HIP__
#define __COXA_NARROW_DEVICE(T, T2, name) \
  __COXA_NARROW_FUNCTION(T, T2, sqrt)     \
  __COXA_NARROW_FUNCTION(T, T2, rsqrt)    \
  __COXA_NARROW_FUNCTION(T, T2, exp)      \
  __COXA_NARROW_FUNCTION(T, T2, exp2)     \
  __COXA_NARROW_FUNCTION(T, T2, exp10)    \
  __COXA_NARROW_FUNCTION(T, T2, log)      \
  __COXA_NARROW_FUNCTION(T, T2, log2)     \
  __COXA_NARROW_FUNCTION(T, T2, log10)    \
  __COXA_NARROW_FUNCTION(T, T2, sin)      \
  __COXA_NARROW_FUNCTION(T, T2, cos)      \
  __COXA_NARROW_FUNCTION(T, T2, floor)    \
  __COXA_NARROW_FUNCTION(T, T2, ceil)     \
  __COXA_NARROW_FUNCTION(T, T2, trunc)    \
  __COXA_NARROW_FUNCTION(T, T2, rint)     \
  __COXA_NARROW_ROUNDING(T, name, rn)     \
  __COXA_NARROW_ROUNDING(T, name, rz)     \
  __COXA_NARROW_ROUNDING(T, name, ru)     \
  __COXA_NARROW_ROUNDING(T, name, rd)     \
  __COXA_NARROW_ATOMIC_ADD(T, uint16_t)   \
  __COXA_NARROW_ATOMIC_ADD(T2, uint32_t)
#else
#define __COXA_NARROW_DEVICE(T, T2, name)
#endif

// `name` is the type's word in the conversions' names, as in __float2half and __float2bfloat16.
// Each header defines __hfma for its own type first.
#define __COXA_NARROW_FLOAT(T, T2, name)                                                                     \
  __COXA_NARROW_OPERATOR(T, T2, +, __hadd)                                                                   \
  __COXA_NARROW_OPERATOR(T, T2, -, __hsub)                                                                   \
  __COXA_NARROW_OPERATOR(T, T2, *, __hmul)                                                                   \
  __COXA_NARROW_OPERATOR(T, T2, /, __hdiv)                                                                   \
  __COXA_NARROW_COMPARISON(T, T2, ==, eq)                                                                    \
  __COXA_NARROW_COMPARISON(T, T2, !=, ne)                                                                    \
  __COXA_NARROW_COMPARISON(T, T2, <, lt)                                                                     \
  __COXA_NARROW_COMPARISON(T, T2, <=, le)                                                                    \
  __COXA_NARROW_COMPARISON(T, T2, >, gt)                                                                     \
  __COXA_NARROW_COMPARISON(T, T2, >=, ge)                                                                    \
  __COXA_ANYWHERE T operator-(T x) { return -(float)x; }                                                     \
  __COXA_ANYWHERE T2 operator-(T2 x) { return {-x.x, -x.y}; }                                                \
  __COXA_ANYWHERE bool operator==(T2 a, T2 b) { return __hbeq2(a, b); }                                      \
  __COXA_ANYWHERE bool operator!=(T2 a, T2 b) { return !__hbeq2(a, b); }                                     \
  __COXA_ANYWHERE bool operator<(T2 a, T2 b) { return __hblt2(a, b); }                                       \
  __COXA_ANYWHERE bool operator<=(T2 a, T2 b) { return __hble2(a, b); }                                      \
  __COXA_ANYWHERE bool operator>(T2 a, T2 b) { return __hbgt2(a, b); }                                       \
  __COXA_ANYWHERE bool operator>=(T2 a, T2 b) { return __hbge2(a, b); }                                      \
  __COXA_NARROW_STEPS(T, T(1))                                                                               \
  __COXA_NARROW_STEPS(T2, T2(1, 1))                                                                          \
  __COXA_ANYWHERE T __hfma_sat(T a, T b, T c) { return __coxa_to_unit_range(__hfma(a, b, c)); }              \
  __COXA_ANYWHERE T2 __hfma2_sat(T2 a, T2 b, T2 c) {                                                         \
    return {__hfma_sat(a.x, b.x, c.x), __hfma_sat(a.y, b.y, c.y)};                                           \
  }                                                                                                          \
  __COXA_ANYWHERE T2 __hisnan2(T2 x) { return {T(!x.x.is_number()), T(!x.y.is_number())}; }                  \
  __COXA_ANYWHERE T2 __h2div(T2 a, T2 b) { return a / b; }                                                   \
  __COXA_ANYWHERE T2 __hfma2(T2 a, T2 b, T2 c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }    \
  __COXA_ANYWHERE T __hneg(T x) { return -x; }                                                               \
  __COXA_ANYWHERE T2 __hneg2(T2 x) { return -x; }                                                            \
  __COXA_ANYWHERE T __habs(T x) { return __builtin_fabsf(x); }                                               \
  __COXA_ANYWHERE T2 __habs2(T2 x) { return {__habs(x.x), __habs(x.y)}; }                                    \
  __COXA_ANYWHERE T __hmin(T a, T b) {                                                                       \
    return a < b || !b.is_number() || (a == b && __builtin_signbit((float)a)) ? a : b;                       \
  }                                                                                                          \
  __COXA_ANYWHERE T __hmax(T a, T b) {                                                                       \
    return a > b || !b.is_number() || (a == b && __builtin_signbit((float)b)) ? a : b;                       \
  }                                                                                                          \
  __COXA_ANYWHERE T __hmin_nan(T a, T b) { return !a.is_number() ? a : !b.is_number() ? b : __hmin(a, b); }  \
  __COXA_ANYWHERE T __hmax_nan(T a, T b) { return !a.is_number() ? a : !b.is_number() ? b : __hmax(a, b); }  \
  __COXA_ANYWHERE T __hfma_relu(T a, T b, T c) { return __hmax_nan(__hfma(a, b, c), T(0)); }                 \
  __COXA_ANYWHERE T2 __hmin2(T2 a, T2 b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                    \
  __COXA_ANYWHERE T2 __hmax2(T2 a, T2 b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                    \
  __COXA_ANYWHERE T hrcp(T x) { return 1 / (float)x; }                                                       \
  __COXA_ANYWHERE T2 h2rcp(T2 x) { return {hrcp(x.x), hrcp(x.y)}; }                                          \
  __COXA_ANYWHERE bool __hisnan(T x) { return !x.is_number(); }                                              \
  __COXA_ANYWHERE int __hisinf(T x) { return __builtin_isinf_sign((float)x); }                               \
  __COXA_ANYWHERE T2 __hisinf2(T2 x) { return {T(__hisinf(x.x) != 0), T(__hisinf(x.y) != 0)}; }              \
  __COXA_ANYWHERE T __float2##name(float x) { return x; }                                                    \
  __COXA_ANYWHERE T __double2##name(double x) { return x; }                                                  \
  __COXA_TO_NARROW(T, __float2##name, float)                                                                 \
  __COXA_TO_NARROW(T, __short2##name, short)                                                                 \
  __COXA_TO_NARROW(T, __ushort2##name, unsigned short)                                                       \
  __COXA_TO_NARROW(T, __int2##name, int)                                                                     \
  __COXA_TO_NARROW(T, __uint2##name, unsigned)                                                               \
  __COXA_TO_NARROW(T, __ll2##name, long long)                                                                \
  __COXA_TO_NARROW(T, __ull2##name, unsigned long long)                                                      \
  __COXA_ANYWHERE float __##name##2float(T x) { return x; }                                                  \
  __COXA_ANYWHERE short __##name##_as_short(T x) { return __builtin_bit_cast(short, x); }                    \
  __COXA_ANYWHERE unsigned short __##name##_as_ushort(T x) { return __builtin_bit_cast(unsigned short, x); } \
  __COXA_ANYWHERE T __short_as_##name(short x) { return __builtin_bit_cast(T, x); }                          \
  __COXA_ANYWHERE T __ushort_as_##name(unsigned short x) { return __builtin_bit_cast(T, x); }                \
  __COXA_ANYWHERE T2 make_##name##2(T low, T high) { return {low, high}; }                                   \
  __COXA_ANYWHERE T2 __halves2##name##2(T low, T high) { return {low, high}; }                               \
  __COXA_ANYWHERE T2 __##name##2##name##2(T x) { return {x, x}; }                                            \
  __COXA_ANYWHERE T2 __float2##name##2_rn(float x) { return {x, x}; }                                        \
  __COXA_ANYWHERE T2 __floats2##name##2_rn(float low, float high) { return {low, high}; }                    \
  __COXA_ANYWHERE T2 __float22##name##2_rn(float2 x) { return {x.x, x.y}; }                                  \
  __COXA_ANYWHERE float2 __##name##22float2(T2 x) { return {x.x, x.y}; }                                     \
  __COXA_ANYWHERE T __low2##name(T2 x) { return x.x; }                                                       \
  __COXA_ANYWHERE T __high2##name(T2 x) { return x.y; }                                                      \
  __COXA_ANYWHERE float __low2float(T2 x) { return x.x; }                                                    \
  __COXA_ANYWHERE float __high2float(T2 x) { return x.y; }                                                   \
  __COXA_ANYWHERE T2 __low2##name##2(T2 x) { return {x.x, x.x}; }                                            \
  __COXA_ANYWHERE T2 __high2##name##2(T2 x) { return {x.y, x.y}; }                                           \
  __COXA_ANYWHERE T2 __lows2##name##2(T2 a, T2 b) { return {a.x, b.x}; }                                     \
  __COXA_ANYWHERE T2 __highs2##name##2(T2 a, T2 b) { return {a.y, b.y}; }                                    \
  __COXA_ANYWHERE T2 __lowhigh2highlow(T2 x) { return {x.y, x.x}; }                                          \
  __COXA_NARROW_DEVICE(T, T2, name)
