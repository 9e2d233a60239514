// float4, int2 and the other short vectors. In C++ they have element-wise operators.
#pragma once

#include "hip_common.h"

// Vectors of two and four are aligned to their size; those of three are packed.
#ifdef __cplusplus
extern "C++" {
#include <type_traits>

template <typename T, unsigned N>
struct HIP_vector_type;

// The default constructor leaves the elements undefined, which __shared__ variables require.
#define __COXA_VECTOR_COMMON                                                      \
  using value_type = T;                                                           \
  HIP_vector_type() = default;                                                    \
  __host__ __device__ T& operator[](unsigned index) { return ((T*)this)[index]; } \
  __host__ __device__ const T& operator[](unsigned index) const { return ((const T*)this)[index]; }

// Numbers of any type make a vector, so that braces around them do not count as narrowing.
#define __COXA_IF_NUMBERS(...) \
  typename =                   \
      typename std::enable_if<std::is_arithmetic<typename std::common_type<__VA_ARGS__>::type>::value>::type

template <typename T>
struct HIP_vector_type<T, 1> {
  T x;
  template <typename A, __COXA_IF_NUMBERS(A)>
  __host__ __device__ constexpr HIP_vector_type(A a) : x(a) {}
  __host__ __device__ constexpr HIP_vector_type(T a) : x(a) {}
  __COXA_VECTOR_COMMON
};

template <typename T>
struct alignas(2 * sizeof(T)) HIP_vector_type<T, 2> {
  T x, y;
  __host__ __device__ constexpr HIP_vector_type(T a, T b) : x(a), y(b) {}
  template <typename A, typename B, __COXA_IF_NUMBERS(A, B)>
  __host__ __device__ constexpr HIP_vector_type(A a, B b) : x(a), y(b) {}
  __host__ __device__ constexpr explicit HIP_vector_type(T all) : x(all), y(all) {}
  template <typename A, __COXA_IF_NUMBERS(A)>
  __host__ __device__ constexpr explicit HIP_vector_type(A all) : HIP_vector_type(T(all)) {}
  __COXA_VECTOR_COMMON
};

template <typename T>
struct HIP_vector_type<T, 3> {
  T x, y, z;
  __host__ __device__ constexpr HIP_vector_type(T a, T b, T c) : x(a), y(b), z(c) {}
  template <typename A, typename B, typename C, __COXA_IF_NUMBERS(A, B, C)>
  __host__ __device__ constexpr HIP_vector_type(A a, B b, C c) : x(a), y(b), z(c) {}
  __host__ __device__ constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all) {}
  template <typename A, __COXA_IF_NUMBERS(A)>
  __host__ __device__ constexpr explicit HIP_vector_type(A all) : HIP_vector_type(T(all)) {}
  __COXA_VECTOR_COMMON
};

template <typename T>
struct alignas(4 * sizeof(T)) HIP_vector_type<T, 4> {
  T x, y, z, w;
  __host__ __device__ constexpr HIP_vector_type(T a, T b, T c, T d) : x(a), y(b), z(c), w(d) {}
  template <typename A, typename B, typename C, typename D, __COXA_IF_NUMBERS(A, B, C, D)>
  __host__ __device__ constexpr HIP_vector_type(A a, B b, C c, D d) : x(a), y(b), z(c), w(d) {}
  __host__ __device__ constexpr explicit HIP_vector_type(T all) : x(all), y(all), z(all), w(all) {}
  template <typename A, __COXA_IF_NUMBERS(A)>
  __host__ __device__ constexpr explicit HIP_vector_type(A all) : HIP_vector_type(T(all)) {}
  __COXA_VECTOR_COMMON
};

// These are templates, so the operators that CUDA programs define for themselves take precedence.
#define __COXA_VECTOR HIP_vector_type<T, N>
#define __COXA_VECTOR_FUNCTION      \
  template <typename T, unsigned N> \
  __COXA_ANYWHERE
#define __COXA_VECTOR_OPERATOR(op)                                                                          \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR& operator op##=(__COXA_VECTOR & a, const __COXA_VECTOR & b) {        \
    for (unsigned i = 0; i < N; i++) a[i] op## = b[i];                                                      \
    return a;                                                                                               \
  }                                                                                                         \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR& operator op##=(__COXA_VECTOR & a,                                   \
                                                       typename __COXA_VECTOR::value_type b) {              \
    return a op## = __COXA_VECTOR(b);                                                                       \
  }                                                                                                         \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR operator op(__COXA_VECTOR a, const __COXA_VECTOR& b) {               \
    return a op## = b;                                                                                      \
  }                                                                                                         \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR operator op(__COXA_VECTOR a, typename __COXA_VECTOR::value_type b) { \
    return a op## = b;                                                                                      \
  }                                                                                                         \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR operator op(typename __COXA_VECTOR::value_type a,                    \
                                                   const __COXA_VECTOR& b) {                                \
    return __COXA_VECTOR(a) op b;                                                                           \
  }

__COXA_VECTOR_OPERATOR(+)
__COXA_VECTOR_OPERATOR(-)
__COXA_VECTOR_OPERATOR(*)
__COXA_VECTOR_OPERATOR(/)
__COXA_VECTOR_OPERATOR(%)
__COXA_VECTOR_OPERATOR(&)
__COXA_VECTOR_OPERATOR(|)
__COXA_VECTOR_OPERATOR(^)
__COXA_VECTOR_OPERATOR(<<)
__COXA_VECTOR_OPERATOR(>>)

#define __COXA_VECTOR_STEP(op)                                                                       \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR& operator op##op(__COXA_VECTOR & a) { return a op## = T(1); } \
  __COXA_VECTOR_FUNCTION __COXA_VECTOR operator op##op(__COXA_VECTOR& a, int) {                      \
    __COXA_VECTOR old = a;                                                                           \
    return op##op a, old;                                                                            \
  }

__COXA_VECTOR_STEP(+)
__COXA_VECTOR_STEP(-)

__COXA_VECTOR_FUNCTION __COXA_VECTOR operator-(__COXA_VECTOR a) {
  for (unsigned i = 0; i < N; i++) a[i] = -a[i];
  return a;
}

__COXA_VECTOR_FUNCTION __COXA_VECTOR operator~(__COXA_VECTOR a) {
  for (unsigned i = 0; i < N; i++) a[i] = ~a[i];
  return a;
}

__COXA_VECTOR_FUNCTION bool operator==(const __COXA_VECTOR& a, const __COXA_VECTOR& b) {
  for (unsigned i = 0; i < N; i++) {
    if (a[i] != b[i]) return false;
  }
  return true;
}

__COXA_VECTOR_FUNCTION bool operator!=(const __COXA_VECTOR& a, const __COXA_VECTOR& b) { return !(a == b); }

}  // extern "C++"

#define __COXA_VECTOR_TYPE(name, T, N, alignment, ...) using name = HIP_vector_type<T, N>;
#else
#define __COXA_VECTOR_TYPE(name, T, N, alignment, ...) \
  typedef struct __align__(alignment * sizeof(T)) {    \
    T __VA_ARGS__;                                     \
  } name;
#endif

#define __COXA_MAKE_VECTOR(name, parameters, ...)      \
  static __COXA_ANYWHERE name make_##name parameters { \
    name made = {__VA_ARGS__};                         \
    return made;                                       \
  }

#define __COXA_VECTORS(name, T)                         \
  __COXA_VECTOR_TYPE(name##1, T, 1, 1, x)               \
  __COXA_VECTOR_TYPE(name##2, T, 2, 2, x, y)            \
  __COXA_VECTOR_TYPE(name##3, T, 3, 1, x, y, z)         \
  __COXA_VECTOR_TYPE(name##4, T, 4, 4, x, y, z, w)      \
  __COXA_MAKE_VECTOR(name##1, (T x), x)                 \
  __COXA_MAKE_VECTOR(name##2, (T x, T y), x, y)         \
  __COXA_MAKE_VECTOR(name##3, (T x, T y, T z), x, y, z) \
  __COXA_MAKE_VECTOR(name##4, (T x, T y, T z, T w), x, y, z, w)

__COXA_VECTORS(char, char)
__COXA_VECTORS(uchar, unsigned char)
__COXA_VECTORS(short, short)
__COXA_VECTORS(ushort, unsigned short)
__COXA_VECTORS(int, int)
__COXA_VECTORS(uint, unsigned)
__COXA_VECTORS(long, long)
__COXA_VECTORS(ulong, unsigned long)
__COXA_VECTORS(longlong, long long)
__COXA_VECTORS(ulonglong, unsigned long long)
__COXA_VECTORS(float, float)
__COXA_VECTORS(double, double)
