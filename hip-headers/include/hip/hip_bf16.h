// bfloat16, the upper half of a float, alone and in pairs, for C++.
#pragma once

#include "device/narrow_floats.h"

struct __hip_bfloat16_raw {
  unsigned short x;
};

struct alignas(4) __hip_bfloat162_raw {
  unsigned short x, y;
};

struct __hip_bfloat16 {
  unsigned short data;
  enum truncate_t { truncate };

  __COXA_NARROW_MEMBERS(__hip_bfloat16, data)
  __host__ __device__ __hip_bfloat16(float wide) : data(nearest(wide)) {}
  __host__ __device__ __hip_bfloat16(double wide) : data(nearest(to_odd(wide))) {}
  __host__ __device__ __hip_bfloat16(float wide, truncate_t)
      : data(wide != wide ? nearest(wide) : __builtin_bit_cast(uint32_t, wide) >> 16) {}
  __host__ __device__ __hip_bfloat16(__hip_bfloat16_raw raw) : data(raw.x) {}
  __host__ __device__ operator float() const { return __builtin_bit_cast(float, (uint32_t)data << 16); }
  __host__ __device__ operator __hip_bfloat16_raw() const { return {data}; }
  __host__ __device__ bool is_number() const { return (data & 0x7fff) <= 0x7f80; }
  static __COXA_ANYWHERE __hip_bfloat16 round_to_bfloat16(float wide) { return wide; }
  static __COXA_ANYWHERE __hip_bfloat16 round_to_bfloat16(float wide, truncate_t) { return {wide, truncate}; }

 private:
  // Ties go to the even neighbour. A NaN is made quiet, so that it stays one without its low bits.
  static __COXA_ANYWHERE unsigned short nearest(float wide) {
    uint32_t bits = __builtin_bit_cast(uint32_t, wide);
    return wide != wide ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }

  // Rounding an inexact value to the odd neighbour keeps the second rounding from seeing a false tie.
  static __COXA_ANYWHERE float to_odd(double wide) {
    float narrow = (float)wide;
    uint32_t bits = __builtin_bit_cast(uint32_t, narrow);
    if (wide != wide || narrow == wide) return narrow;
    bool was_rounded_away = __builtin_fabs(narrow) > __builtin_fabs(wide);
    return __builtin_bit_cast(float, (bits - was_rounded_away) | 1);
  }
};

struct alignas(4) __hip_bfloat162 {
  __hip_bfloat16 x, y;

  __hip_bfloat162() = default;
  __host__ __device__ __hip_bfloat162(__hip_bfloat16 low, __hip_bfloat16 high) : x(low), y(high) {}
  __host__ __device__ __hip_bfloat162(__hip_bfloat162_raw raw)
      : x(__hip_bfloat16_raw{raw.x}), y(__hip_bfloat16_raw{raw.y}) {}
  __host__ __device__ __hip_bfloat162(float2 wide) : x(wide.x), y(wide.y) {}
  __host__ __device__ operator __hip_bfloat162_raw() const { return {x.data, y.data}; }
  __host__ __device__ operator float2() const { return {x, y}; }
};

__COXA_ANYWHERE __hip_bfloat16 __hfma(__hip_bfloat16 a, __hip_bfloat16 b, __hip_bfloat16 c) {
  // The product is exact, but the sum may lose the small term that breaks a tie. It then moves to the odd
  // neighbour on that term's side.
  double product = double(float(a)) * float(b), addend = float(c), sum = product + addend;
  bool is_product_larger = __builtin_fabs(product) > __builtin_fabs(addend);
  double lost = is_product_larger ? addend - (sum - product) : product - (sum - addend);
  if (lost == 0 || lost != lost) return sum;
  bool was_rounded_away = (lost < 0) != (sum < 0);
  return __builtin_bit_cast(double, (__builtin_bit_cast(uint64_t, sum) - was_rounded_away) | 1);
}

__COXA_NARROW_FLOAT(__hip_bfloat16, __hip_bfloat162, bfloat16)

#define HIPRT_ZERO_BF16 __ushort_as_bfloat16(0x0000)
#define HIPRT_NEG_ZERO_BF16 __ushort_as_bfloat16(0x8000)
#define HIPRT_MIN_DENORM_BF16 __ushort_as_bfloat16(0x0001)
#define HIPRT_ONE_BF16 __ushort_as_bfloat16(0x3f80)
#define HIPRT_MAX_NORMAL_BF16 __ushort_as_bfloat16(0x7f7f)
#define HIPRT_INF_BF16 __ushort_as_bfloat16(0x7f80)
#define HIPRT_NAN_BF16 __ushort_as_bfloat16(0x7fff)
