// bfloat16 under the name that ROCm's libraries use.
#pragma once

#include "hip_bf16.h"

using hip_bfloat16 = __hip_bfloat16;

// Beside another number it acts as a float. Without these, either operand could be the one to convert.
#define __COXA_MIXED_OPERATOR(op)                                                   \
  template <typename Number, __COXA_IF_NUMBERS(Number)>                             \
  __COXA_ANYWHERE auto operator op(hip_bfloat16 a, Number b)->decltype(0.0f op b) { \
    return (float)a op b;                                                           \
  }                                                                                 \
  template <typename Number, __COXA_IF_NUMBERS(Number)>                             \
  __COXA_ANYWHERE auto operator op(Number a, hip_bfloat16 b)->decltype(a op 0.0f) { \
    return a op(float) b;                                                           \
  }

__COXA_MIXED_OPERATOR(+)
__COXA_MIXED_OPERATOR(-)
__COXA_MIXED_OPERATOR(*)
__COXA_MIXED_OPERATOR(/)
__COXA_MIXED_OPERATOR(==)
__COXA_MIXED_OPERATOR(!=)
__COXA_MIXED_OPERATOR(<)
__COXA_MIXED_OPERATOR(<=)
__COXA_MIXED_OPERATOR(>)
__COXA_MIXED_OPERATOR(>=)
