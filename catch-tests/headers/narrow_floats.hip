// half and bfloat16.
#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

#include "device_api.h"

// The host runs this too: the types work on both sides.
static __host__ __device__ int first_wrong_narrow_float(int one) {
  half a = 1.5f * one, b = 2 * one;
  HOLDS(__half_as_ushort(a) == 0x3e00 && __half2float(a * b + a) == 4.5f && __hfma(a, b, a) == half(4.5));
  HOLDS(__half_as_ushort(__float2half(2049.0f * one)) == 0x6800 && __hisinf(half(1e5f * one)) == 1);
  HOLDS(__hlt(a, b) && __hmax(a, b) == b && __habs(-a) == a && hrcp(b) == half(0.5));
  half nan = __ushort_as_half(0x7e00 * one);
  HOLDS(__hisnan(nan) && !__hne(nan, a) && nan != a && __hmin(nan, a) == a);
  HOLDS(__hequ(nan, a) && !__hltu(b, a) && __hadd_sat(a, b) == half(1) && __hmul_sat(nan, b) == half(0));
  HOLDS(__int2half_ru(2049 * one) == half(2050) && __int2half_rz(-2051 * one) == half(-2050));
  HOLDS(__half_as_ushort(__float2half_rz(1e9f * one)) == 0x7bff &&
        __half_as_ushort(__float2half_rd(-1e-20f * one)) == 0x8001);
  HOLDS(__hisnan(__hmax_nan(a, nan)) && __hfma_relu(-a, b, a) == half(0));
  half2 pair = __hfma2(__floats2half2_rn(one, 2), __half2half2(b), half2(a, b));
  HOLDS(__low2float(pair) == 3.5f && __half22float2(pair).y == 6 &&
        __hgt2(pair, __float2half2_rn(4)) == half2(0, 1));
  half2 same = pair;
  HOLDS(same++ == pair && pair < same && !(half2(a, b) < half2(b, b)) && half2(a, b) <= half2(b, b));
  HOLDS(__hisinf2(half2(-HIPRT_INF_FP16, HIPRT_MAX_NORMAL_FP16)) == half2(HIPRT_ONE_FP16, 0));
  half zero = one - 1;
  for (half low : {__hmin(zero, -zero), __hmin(-zero, zero), __hmin_nan(-zero, zero)})
    HOLDS(__half_as_ushort(low) == 0x8000);
  for (half high : {__hmax(zero, -zero), __hmax(-zero, zero), __hfma_relu(-zero, a, -zero)})
    HOLDS(__half_as_ushort(high) == 0);
  static_assert(std::is_trivial<half>::value && std::is_trivial<__hip_bfloat162>::value);
  volatile half cell;
  cell = a;
  HOLDS(__half2float(cell) == 1.5f);

  __hip_bfloat16 c = 257.0f * one, d = 259.0f * one;
  HOLDS(__bfloat162float(c) == 256 && float(d) == 260 && __hadd(c, d) == __hip_bfloat16(516));
  HOLDS(float(__double2bfloat16(257.0000000001 * one)) == 258 &&
        float(hip_bfloat16(-258.9999999999 * one)) == -258);
  HOLDS(__hisnan(__float2bfloat16(__builtin_bit_cast(float, 0x7f800001 * one))));
  HOLDS(__high2float(__hmul2(__halves2bfloat162(c, d), __float2bfloat162_rn(0.5))) == 130);
  __hip_bfloat16 root = 17 * one, tiny = 0x1p-60f * one, infinity = HIPRT_INF_BF16;
  HOLDS(__hfma(root, root, tiny) == 290 && __hfma(root, root, -tiny) == 288 &&
        __hfma(-root, root, -tiny) == -290);
  HOLDS(__hfma(7, 37 * one, -tiny) == 258 && __hfma(7, 37 * one, tiny) == 260 &&
        __hfma(tiny, tiny, root) == root);
  HOLDS(__hfma(root, root, infinity) == infinity && __hisnan(__hfma(infinity, root, -infinity)));
  long long past_a_tie = (1ll << 60) + (1ll << 52) + one, past_a_power = (1ll << 60) + one;
  HOLDS(__bfloat16_as_ushort(__ll2bfloat16_rn(past_a_tie)) == 0x5d81 &&
        __ll2bfloat16_rn(-past_a_tie) == -__ushort_as_bfloat16(0x5d81));
  HOLDS(__bfloat16_as_ushort(__ull2bfloat16_ru(past_a_power)) == 0x5d81 &&
        float(__ll2bfloat16_rz(-past_a_power)) == -0x1p60f);
  HOLDS(c * 0.5f + 1 == 129 && 256.5 > c &&
        hip_bfloat16::round_to_bfloat16(259.0f * one, hip_bfloat16::truncate) == 258);
  HOLDS(__hip_bfloat162(__hip_bfloat162_raw{0, 0x3f80}).y == HIPRT_ONE_BF16);
  return 0;
}

int first_wrong_narrow_float_on_host() { return first_wrong_narrow_float(1); }

__global__ void check_narrow_floats(Report* report, int one) {
  report->wrong_line = first_wrong_narrow_float(one);
  EXPECT(hsqrt(half(9 * one)) == half(3) && __half2int_rn(half(2.5f * one)) == 2 &&
         hfloor(hip_bfloat16(-0.5f * one)) == hip_bfloat16(-1));
  report->threads_done = 1;
}
