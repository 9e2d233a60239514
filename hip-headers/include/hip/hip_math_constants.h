// The usual constants, as doubles and, with _F, as floats.
#pragma once

#define HIP_INF __builtin_inf()
#define HIP_NAN __builtin_nan("")
#define HIP_ZERO 0.0
#define HIP_NEG_ZERO (-0.0)
#define HIP_ONE 1.0
#define HIP_THIRD 0.3333333333333333
#define HIP_SQRT_TWO 1.4142135623730951
#define HIP_SQRT_HALF 0.7071067811865476
#define HIP_PI 3.141592653589793
#define HIP_PIO2 1.5707963267948966
#define HIP_PIO4 0.7853981633974483
#define HIP_3PIO4 2.356194490192345
#define HIP_2_OVER_PI 0.6366197723675814
#define HIP_SQRT_2OPI 0.7978845608028654
#define HIP_L2E 1.4426950408889634
#define HIP_L2T 3.321928094887362
#define HIP_LG2 0.3010299956639812
#define HIP_LGE 0.4342944819032518
#define HIP_LN2 0.6931471805599453
#define HIP_LNT 2.302585092994046
#define HIP_LNPI 1.1447298858494002

#define HIP_INF_F ((float)HIP_INF)
#define HIP_NAN_F ((float)HIP_NAN)
#define HIP_ZERO_F ((float)HIP_ZERO)
#define HIP_NEG_ZERO_F ((float)HIP_NEG_ZERO)
#define HIP_ONE_F ((float)HIP_ONE)
#define HIP_THIRD_F ((float)HIP_THIRD)
#define HIP_SQRT_TWO_F ((float)HIP_SQRT_TWO)
#define HIP_SQRT_HALF_F ((float)HIP_SQRT_HALF)
#define HIP_PI_F ((float)HIP_PI)
#define HIP_PIO2_F ((float)HIP_PIO2)
#define HIP_PIO4_F ((float)HIP_PIO4)
#define HIP_3PIO4_F ((float)HIP_3PIO4)
#define HIP_2_OVER_PI_F ((float)HIP_2_OVER_PI)
#define HIP_SQRT_2OPI_F ((float)HIP_SQRT_2OPI)
#define HIP_L2E_F ((float)HIP_L2E)
#define HIP_L2T_F ((float)HIP_L2T)
#define HIP_LG2_F ((float)HIP_LG2)
#define HIP_LGE_F ((float)HIP_LGE)
#define HIP_LN2_F ((float)HIP_LN2)
#define HIP_LNT_F ((float)HIP_LNT)
#define HIP_LNPI_F ((float)HIP_LNPI)
#define HIP_MAX_NORMAL_F __FLT_MAX__
#define HIP_MIN_DENORM_F __FLT_DENORM_MIN__
