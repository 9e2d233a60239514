// The kernels of device_api.hip.
#pragma once

#include <hip/hip_runtime_api.h>

struct Report {
  int wrong_line, threads_done;
};

__global__ void check_integers(Report* report, int one);
__global__ void check_conversions_and_math(Report* report, int one);
__global__ void check_vectors(Report* report, int one);
__global__ void check_atomics_and_barriers(Report* report, int one);
__global__ void check_warps(Report* report, int one);
__global__ void check_groups(Report* report, int one);
__global__ void check_narrow_floats(Report* report, int one);

int first_wrong_narrow_float_on_host();
// Turns the value v into ((2v + 1) * 3 + 2) * 5 + 3.
void launch_in_each_syntax(long* value, hipEvent_t stop);
