// Kernels that check what the device side of Coxa's headers computes, and report the first line that is
// wrong. They are given 1 at run time, so that the compiler cannot work out their results.
#pragma once

#include <hip/hip_runtime_api.h>

struct Report {
  int wrong_line, threads_done;
};

#define EXPECT(...) \
  if (!(__VA_ARGS__)) atomicCAS(&report->wrong_line, 0, __LINE__)
// For functions that return the line.
#define HOLDS(...) \
  if (!(__VA_ARGS__)) return __LINE__

__global__ void check_integers(Report* report, int one);
__global__ void check_conversions_and_math(Report* report, int one);
__global__ void check_vectors(Report* report, int one);
__global__ void check_atomics_and_barriers(Report* report, int one);
__global__ void check_warps(Report* report, int one);
__global__ void check_groups(Report* report, int one);
__global__ void check_grids_of_two_gpus(Report* report, int rank, int* arrived);
__global__ void check_narrow_floats(Report* report, int one);
__global__ void check_fp8(Report* report, int one);
__global__ void check_amd_intrinsics(Report* report, int one);

int first_wrong_min_or_max_on_host();
int first_wrong_narrow_float_on_host();
int first_wrong_fp8_on_host();
// Turns the value v into ((2v + 1) * 3 + 2) * 5 + 3.
void launch_in_each_syntax(long* value, hipEvent_t stop);

__global__ void check_gathers_and_cubes(Report* report, hipTextureObject_t plane, hipTextureObject_t cube);
__global__ void check_layered_surfaces(Report* report, hipSurfaceObject_t lines, hipSurfaceObject_t planes);
hipError_t bind_as_floats(hipArray_t array);
__global__ void check_reference(Report* report);
