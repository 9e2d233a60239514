// 8-bit floats, alone and in twos and fours, for C++. They are converted in software, so every GPU has all
// four formats: the two of the Open Compute Project, and the FNUZ ones, with no infinity and no negative
// zero.
#pragma once

#include <limits>

#include "hip_bf16.h"
#include "hip_fp16.h"

#define HIP_FP8_TYPE_OCP 1
#define HIP_FP8_TYPE_FNUZ 1

enum __hip_fp8_interpretation_t { __HIP_E4M3 = 0, __HIP_E5M2 = 1, __HIP_E4M3_FNUZ = 2, __HIP_E5M2_FNUZ = 3 };
enum __hip_saturation_t { __HIP_NOSAT = 0, __HIP_SATFINITE = 1 };

typedef unsigned char __hip_fp8_storage_t;
typedef unsigned short __hip_fp8x2_storage_t;
typedef unsigned __hip_fp8x4_storage_t;

struct __coxa_fp8_format {
  int fraction_bits, bias;
  // The magnitude's bits of the largest finite number.
  unsigned largest;
  bool is_fnuz;

  __host__ __device__ constexpr __coxa_fp8_format(__hip_fp8_interpretation_t name)
      : fraction_bits(name == __HIP_E4M3 || name == __HIP_E4M3_FNUZ ? 3 : 2),
        bias((fraction_bits == 3 ? 7 : 15) + (name >= __HIP_E4M3_FNUZ)),
        largest(name == __HIP_E4M3   ? 0x7e
                : name == __HIP_E5M2 ? 0x7b
                                     : 0x7f),
        is_fnuz(name >= __HIP_E4M3_FNUZ) {}
};

// Rounds to the nearest, and a tie to the even neighbour. Every narrower source is exact as a double.
__COXA_ANYWHERE __hip_fp8_storage_t __hip_cvt_double_to_fp8(double x, __hip_saturation_t saturation,
                                                            __hip_fp8_interpretation_t name) {
  __coxa_fp8_format format(name);
  uint64_t bits = __builtin_bit_cast(uint64_t, x);
  unsigned sign = bits >> 63 << 7;
  if (x != x) return format.is_fnuz ? 0x80 : sign | 0x7f;

  // Denormals are spaced as the numbers of the lowest normal exponent.
  int exponent = int(bits >> 52 & 0x7ff) - 1023;
  if (exponent < 1 - format.bias) exponent = 1 - format.bias;
  unsigned magnitude = format.largest + 1;
  if (exponent <= 16) {
    // The leading 1 of `steps` carries into the exponent's field.
    double steps = __builtin_rint(__builtin_ldexp(__builtin_fabs(x), format.fraction_bits - exponent));
    magnitude = ((exponent + format.bias - 1) << format.fraction_bits) + (unsigned)steps;
  }
  // The code after the largest number is infinity in E5M2, and a NaN in the other formats.
  if (magnitude > format.largest) magnitude = format.largest + (saturation == __HIP_NOSAT);
  return magnitude == 0 && format.is_fnuz ? 0 : sign | magnitude;
}

__COXA_ANYWHERE float __coxa_fp8_to_float(__hip_fp8_storage_t bits, __hip_fp8_interpretation_t name) {
  __coxa_fp8_format format(name);
  unsigned magnitude = bits & 0x7f;
  int exponent = magnitude >> format.fraction_bits, leading_one = 1 << format.fraction_bits;
  float value;
  if (name == __HIP_E5M2 && magnitude == format.largest + 1) {
    value = __builtin_inff();
  } else if (format.is_fnuz ? bits == 0x80 : magnitude > format.largest) {
    return __builtin_nanf("");
  } else if (exponent == 0) {
    value = __builtin_ldexpf(magnitude, 1 - format.bias - format.fraction_bits);
  } else {
    value = __builtin_ldexpf(leading_one + magnitude % leading_one,
                             exponent - format.bias - format.fraction_bits);
  }
  return bits & 0x80 ? -value : value;
}

// `Wide` gives the value of one `One`, and `Wide2` the two of a `Two`.
#define __COXA_TO_FP8(one, two, One, Two, Wide, Wide2)                                                   \
  __COXA_ANYWHERE __hip_fp8_storage_t __hip_cvt_##one##_to_fp8(One x, __hip_saturation_t saturation,     \
                                                               __hip_fp8_interpretation_t name) {        \
    return __hip_cvt_double_to_fp8((float)Wide(x), saturation, name);                                    \
  }                                                                                                      \
  __COXA_ANYWHERE __hip_fp8x2_storage_t __hip_cvt_##two##_to_fp8x2(Two x, __hip_saturation_t saturation, \
                                                                   __hip_fp8_interpretation_t name) {    \
    return __hip_cvt_double2_to_fp8x2({(float)Wide2(x).x, (float)Wide2(x).y}, saturation, name);         \
  }

__COXA_ANYWHERE __hip_fp8x2_storage_t __hip_cvt_double2_to_fp8x2(double2 x, __hip_saturation_t saturation,
                                                                 __hip_fp8_interpretation_t name) {
  return __hip_cvt_double_to_fp8(x.y, saturation, name) << 8 | __hip_cvt_double_to_fp8(x.x, saturation, name);
}

__COXA_TO_FP8(float, float2, float, float2, float, float2)
__COXA_TO_FP8(halfraw, halfraw2, __half_raw, __half2_raw, __half, __half2)
__COXA_TO_FP8(bfloat16raw, bfloat16raw2, __hip_bfloat16_raw, __hip_bfloat162_raw, __hip_bfloat16,
              __hip_bfloat162)

__COXA_ANYWHERE __half_raw __hip_cvt_fp8_to_halfraw(__hip_fp8_storage_t bits,
                                                    __hip_fp8_interpretation_t name) {
  return __half(__coxa_fp8_to_float(bits, name));
}

__COXA_ANYWHERE __half2_raw __hip_cvt_fp8x2_to_halfraw2(__hip_fp8x2_storage_t bits,
                                                        __hip_fp8_interpretation_t name) {
  return __half2(__coxa_fp8_to_float(bits, name), __coxa_fp8_to_float(bits >> 8, name));
}

// What the types of each length have. Their constructors saturate.
#define __COXA_FP8_MEMBERS(T, Storage, name)                                               \
  Storage __x;                                                                             \
  static constexpr __hip_saturation_t __default_saturation = __HIP_SATFINITE;              \
  static constexpr __hip_fp8_interpretation_t __default_interpret = name;                  \
  static constexpr unsigned __wm = __coxa_fp8_format(name).fraction_bits, __we = 7 - __wm; \
  T() = default;                                                                           \
  __host__ __device__ float __element(int index) const { return __coxa_fp8_to_float(__x >> 8 * index, name); }

// A NaN gives 0, and a value out of range the nearest that there is.
template <typename Integer>
__COXA_ANYWHERE Integer __coxa_fp8_to_integer(float x) {
  constexpr Integer lowest = std::numeric_limits<Integer>::min(),
                    highest = std::numeric_limits<Integer>::max();
  return x != x ? 0 : x >= (float)highest ? highest : x <= (float)lowest ? lowest : (Integer)x;
}

#define __COXA_FP8(T, name)                                                                                 \
  struct T {                                                                                                \
    __COXA_FP8_MEMBERS(T, __hip_fp8_storage_t, name)                                                        \
    template <typename Number, __COXA_IF_NUMBERS(Number)>                                                   \
    __host__ __device__ T(Number x) : __x(__hip_cvt_double_to_fp8(x, __HIP_SATFINITE, name)) {}             \
    __host__ __device__ T(__half x) : T((float)x) {}                                                        \
    __host__ __device__ T(__hip_bfloat16 x) : T((float)x) {}                                                \
    __host__ __device__ operator float() const { return __element(0); }                                     \
    __host__ __device__ operator __half() const { return __element(0); }                                    \
    __host__ __device__ operator __hip_bfloat16() const { return __element(0); }                            \
    __host__ __device__ explicit operator bool() const { return __element(0) != 0; }                        \
    template <typename Integer, typename = typename std::enable_if<std::is_integral<Integer>::value>::type> \
    __host__ __device__ explicit operator Integer() const {                                                 \
      return __coxa_fp8_to_integer<Integer>(__element(0));                                                  \
    }                                                                                                       \
  };

#define __COXA_FP8X2(T, name)                                                                       \
  struct T {                                                                                        \
    __COXA_FP8_MEMBERS(T, __hip_fp8x2_storage_t, name)                                              \
    __host__ __device__ T(double2 x) : __x(__hip_cvt_double2_to_fp8x2(x, __HIP_SATFINITE, name)) {} \
    __host__ __device__ T(float2 x) : T(double2(x.x, x.y)) {}                                       \
    __host__ __device__ T(__half2 x) : T(__half22float2(x)) {}                                      \
    __host__ __device__ T(__hip_bfloat162 x) : T(__bfloat1622float2(x)) {}                          \
    __host__ __device__ operator float2() const { return {__element(0), __element(1)}; }            \
    __host__ __device__ operator __half2() const { return {__element(0), __element(1)}; }           \
  };

#define __COXA_FP8X4(T, Pair, name)                                                           \
  struct T {                                                                                  \
    __COXA_FP8_MEMBERS(T, __hip_fp8x4_storage_t, name)                                        \
    __host__ __device__ T(Pair low, Pair high) : __x((unsigned)high.__x << 16 | low.__x) {}   \
    __host__ __device__ T(double4 x) : T(Pair(double2(x.x, x.y)), Pair(double2(x.z, x.w))) {} \
    __host__ __device__ T(float4 x) : T(double4(x.x, x.y, x.z, x.w)) {}                       \
    __host__ __device__ operator float4() const {                                             \
      return {__element(0), __element(1), __element(2), __element(3)};                        \
    }                                                                                         \
  };

#define __COXA_FP8_TYPES(format, name)     \
  __COXA_FP8(__hip_fp8_##format, name)     \
  __COXA_FP8X2(__hip_fp8x2_##format, name) \
  __COXA_FP8X4(__hip_fp8x4_##format, __hip_fp8x2_##format, name)

__COXA_FP8_TYPES(e4m3, __HIP_E4M3)
__COXA_FP8_TYPES(e5m2, __HIP_E5M2)
__COXA_FP8_TYPES(e4m3_fnuz, __HIP_E4M3_FNUZ)
__COXA_FP8_TYPES(e5m2_fnuz, __HIP_E5M2_FNUZ)
