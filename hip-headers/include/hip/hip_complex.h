// Complex numbers as pairs of floats or doubles, for C and C++.
#pragma once

#include <math.h>

#include "hip_vector_types.h"

typedef float2 hipFloatComplex, hipComplex;
typedef double2 hipDoubleComplex;

// `f` ends the names for floats, and is empty for doubles. Dividing scales first, so that no square
// overflows.
#define __COXA_COMPLEX(T, Real, f)                                                                         \
  static __COXA_ANYWHERE T make_##T(Real real, Real imaginary) { return make_##Real##2(real, imaginary); } \
  static __COXA_ANYWHERE Real hipCreal##f(T z) { return z.x; }                                             \
  static __COXA_ANYWHERE Real hipCimag##f(T z) { return z.y; }                                             \
  static __COXA_ANYWHERE Real hipCsqabs##f(T z) { return z.x * z.x + z.y * z.y; }                          \
  static __COXA_ANYWHERE Real hipCabs##f(T z) { return hypot##f(z.x, z.y); }                               \
  static __COXA_ANYWHERE T hipConj##f(T z) { return make_##T(z.x, -z.y); }                                 \
  static __COXA_ANYWHERE T hipCadd##f(T a, T b) { return make_##T(a.x + b.x, a.y + b.y); }                 \
  static __COXA_ANYWHERE T hipCsub##f(T a, T b) { return make_##T(a.x - b.x, a.y - b.y); }                 \
  static __COXA_ANYWHERE T hipCmul##f(T a, T b) {                                                          \
    return make_##T(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);                                         \
  }                                                                                                        \
  static __COXA_ANYWHERE T hipCfma##f(T a, T b, T c) { return hipCadd##f(hipCmul##f(a, b), c); }           \
  static __COXA_ANYWHERE T hipCdiv##f(T a, T b) {                                                          \
    Real scale = fabs##f(b.x) + fabs##f(b.y);                                                              \
    T inverse = make_##T(b.x / scale, -b.y / scale),                                                       \
      product = hipCmul##f(make_##T(a.x / scale, a.y / scale), inverse);                                   \
    return make_##T(product.x / hipCsqabs##f(inverse), product.y / hipCsqabs##f(inverse));                 \
  }

__COXA_COMPLEX(hipFloatComplex, float, f)
__COXA_COMPLEX(hipDoubleComplex, double, )

static __COXA_ANYWHERE hipComplex make_hipComplex(float real, float imaginary) {
  return make_float2(real, imaginary);
}
static __COXA_ANYWHERE hipFloatComplex hipComplexDoubleToFloat(hipDoubleComplex z) {
  return make_float2(z.x, z.y);
}
static __COXA_ANYWHERE hipDoubleComplex hipComplexFloatToDouble(hipFloatComplex z) {
  return make_double2(z.x, z.y);
}
