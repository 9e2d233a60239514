// bfloat16, the upper half of a float, alone and in pairs, for C++.
#pragma once

#include "device/narrow_floats.h"

struct __hip_bfloat16_raw {
  unsigned short x;
};

struct __hip_bfloat16 {
  unsigned short data;

  __COXA_NARROW_MEMBERS(__hip_bfloat16)
  __host__ __device__ __hip_bfloat16(float wide) : data(nearest(wide)) {}
  __host__ __device__ __hip_bfloat16(double wide) : data(nearest(to_odd(wide))) {}
  __host__ __device__ __hip_bfloat16(__hip_bfloat16_raw raw) : data(raw.x) {}
  __host__ __device__ operator float() const { return __builtin_bit_cast(float, (uint32_t)data << 16); }
  __host__ __device__ operator __hip_bfloat16_raw() const { return {data}; }
  __host__ __device__ bool is_number() const { return (data & 0x7fff) <= 0x7f80; }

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
};

__COXA_ANYWHERE __hip_bfloat16 __hfma(__hip_bfloat16 a, __hip_bfloat16 b, __hip_bfloat16 c) {
  return __builtin_fma(a, b, c);
}

__COXA_NARROW_FLOAT(__hip_bfloat16, __hip_bfloat162, bfloat16)
