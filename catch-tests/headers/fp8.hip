// 8-bit floats.
#include <hip/hip_fp8.h>

#include "device_api.h"

// Each finite number converts to itself, and the numbers between two neighbours to the nearer or the even
// one.
template <typename Fp8>
static __host__ __device__ bool rounds_to_nearest_even(unsigned largest) {
  for (unsigned bits = 0; bits < largest; bits++) {
    Fp8 low, high;
    low.__x = bits, high.__x = bits + 1;
    double tie = (double((float)low) + (float)high) / 2;
    if (Fp8((float)low).__x != bits || Fp8(tie).__x != bits + bits % 2) return false;
    if (Fp8(tie * (1 - 0x1p-40)).__x != bits || Fp8(-tie * (1 + 0x1p-40)).__x != (0x80 | (bits + 1)))
      return false;
  }
  return true;
}

// The limits are those of the OCP 8-bit floating point specification, and of the MI300's manual for FNUZ.
static __host__ __device__ int first_wrong_fp8(int one) {
  float huge = 1e9f * one, nan = __builtin_nanf(""), infinity = __builtin_inff() * one;
  HOLDS((float)__hip_fp8_e4m3(huge) == 448 && (float)__hip_fp8_e5m2(-infinity) == -57344);
  HOLDS((float)__hip_fp8_e4m3_fnuz(huge) == 240 && (float)__hip_fp8_e5m2_fnuz(huge) == 57344);
  HOLDS(__hip_fp8_e4m3(0x1p-9f * one).__x == 1 && __hip_fp8_e5m2(0x1p-16f * one).__x == 1);
  HOLDS(__hip_fp8_e4m3_fnuz(0x1p-10f * one).__x == 1 && __hip_fp8_e5m2_fnuz(0x1p-17f * one).__x == 1);
  HOLDS(rounds_to_nearest_even<__hip_fp8_e4m3>(0x7e * one) &&
        rounds_to_nearest_even<__hip_fp8_e5m2>(0x7b * one));
  HOLDS(rounds_to_nearest_even<__hip_fp8_e4m3_fnuz>(0x7f * one));
  HOLDS(rounds_to_nearest_even<__hip_fp8_e5m2_fnuz>(0x7f * one));
  HOLDS(__hip_cvt_float_to_fp8(-huge, __HIP_NOSAT, __HIP_E5M2) == 0xfc);
  HOLDS(__hip_cvt_float_to_fp8(465 * one, __HIP_NOSAT, __HIP_E4M3) == 0x7f);
  HOLDS(__hip_cvt_float_to_fp8(464 * one, __HIP_NOSAT, __HIP_E4M3) == 0x7e);
  HOLDS(__hip_cvt_float_to_fp8(-huge, __HIP_NOSAT, __HIP_E4M3_FNUZ) == 0x80);
  HOLDS(__hip_fp8_e4m3(-1e-9f * one).__x == 0x80 && __hip_fp8_e4m3_fnuz(-1e-9f * one).__x == 0);
  HOLDS(__hip_fp8_e5m2_fnuz(nan).__x == 0x80 && __builtin_isnan((float)__hip_fp8_e4m3(nan)));
  HOLDS(__hisinf(__half(__hip_cvt_fp8_to_halfraw(0xfc * one, __HIP_E5M2))) == -1);
  HOLDS((int)__hip_fp8_e4m3(nan) == 0 && (unsigned char)__hip_fp8_e4m3(huge) == 255);
  __hip_fp8x4_e4m3 four(__floats2half2_rn(one, 2), __floats2half2_rn(-1, 0.5));
  HOLDS(four.__x == 0x30b84038 && float4(four) == make_float4(1, 2, -1, 0.5));
  HOLDS(__hip_fp8x2_e5m2(make_float2(one, -2)).__x == 0xc03c);
  return 0;
}

int first_wrong_fp8_on_host() { return first_wrong_fp8(1); }

__global__ void check_fp8(Report* report, int one) { *report = {first_wrong_fp8(one), 1}; }
