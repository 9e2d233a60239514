// IEEE half precision, alone and in pairs, for C++.
#pragma once

#include "device/narrow_floats.h"

// `data` is the value that the bits stand for. As a property, it leaves braces to set the bits.
#ifdef __HIP__
#define __COXA_RAW_DATA(Raw, ...)                                                                  \
  __host__ __device__ __VA_ARGS__ __get() const { return __builtin_bit_cast(__VA_ARGS__, *this); } \
  __host__ __device__ void __put(__VA_ARGS__ value) { *this = __builtin_bit_cast(Raw, value); }    \
  __declspec(property(get = __get, put = __put)) __VA_ARGS__ data;
#else
#define __COXA_RAW_DATA(Raw, ...)
#endif

struct __half_raw {
  unsigned short x;
  __COXA_RAW_DATA(__half_raw, _Float16)
};

struct alignas(4) __half2_raw {
  unsigned short x, y;
  __COXA_RAW_DATA(__half2_raw, __coxa_packed<_Float16, 2>)
};

struct __half {
  _Float16 value;

  __COXA_NARROW_MEMBERS(__half, value)
  __host__ __device__ __half(float wide) : value((_Float16)wide) {}
  __host__ __device__ __half(double wide) : value((_Float16)wide) {}
  __host__ __device__ __half(_Float16 same) : value(same) {}
  __host__ __device__ __half(const __half_raw& raw) : value(__builtin_bit_cast(_Float16, raw)) {}
  template <typename Raw,
            typename = typename std::enable_if<std::is_same<const Raw&, const volatile __half_raw&>::value ||
                                               std::is_same<Raw, volatile __half_raw&>::value>::type>
  __host__ __device__ __half(Raw&& raw) : __half(__half_raw{raw.x}) {}
  __host__ __device__ operator float() const { return value; }
  __host__ __device__ operator __half_raw() const { return __builtin_bit_cast(__half_raw, value); }
  __host__ __device__ bool is_number() const { return value == value; }
};

struct alignas(4) __half2 {
  __half x, y;

  __half2() = default;
  __host__ __device__ __half2(__half low, __half high) : x(low), y(high) {}
  __host__ __device__ __half2(__half2_raw raw) : x(__half_raw{raw.x}), y(__half_raw{raw.y}) {}
  __host__ __device__ operator __half2_raw() const { return __builtin_bit_cast(__half2_raw, *this); }
};

using half = __half;
using half2 = __half2;

__COXA_ANYWHERE __half __hfma(__half a, __half b, __half c) {
#ifdef __HIP_DEVICE_COMPILE__
  return __builtin_fmaf16(a.value, b.value, c.value);
#else
  return __builtin_fma(a, b, c);
#endif
}

__COXA_NARROW_FLOAT(__half, __half2, half)

#ifdef __HIP__
__COXA_DOT(__ockl_fdot2, __half2, __COXA_PACKED(_Float16, 2), float)
#endif

#define HIPRT_ZERO_FP16 __ushort_as_half(0x0000)
#define HIPRT_NEG_ZERO_FP16 __ushort_as_half(0x8000)
#define HIPRT_MIN_DENORM_FP16 __ushort_as_half(0x0001)
#define HIPRT_ONE_FP16 __ushort_as_half(0x3c00)
#define HIPRT_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define HIPRT_INF_FP16 __ushort_as_half(0x7c00)
#define HIPRT_NAN_FP16 __ushort_as_half(0x7fff)
