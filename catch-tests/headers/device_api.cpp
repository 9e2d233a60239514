#include "device_api.h"
#include "support/gpu.h"

static void require_all_hold(void (*kernel)(Report*, int), dim3 grid = 1, dim3 block = 1) {
  DeviceArray<Report> report(std::vector<Report>(1));
  HIP_OK(launch(kernel, {grid, block}, report.get(), 1));
  auto [wrong_line_of_kernel, threads_done] = report.read()[0];
  REQUIRE(wrong_line_of_kernel == 0);
  REQUIRE(unsigned(threads_done) == grid.x * block.x * block.y);
}

TEST_CASE("integer intrinsics") { require_all_hold(check_integers); }

TEST_CASE("conversions and math functions") { require_all_hold(check_conversions_and_math); }

TEST_CASE("min and max on the host keep fractions") { REQUIRE(first_wrong_min_or_max_on_host() == 0); }

TEST_CASE("vector types, built-in variables and clocks") { require_all_hold(check_vectors); }

TEST_CASE("atomics and barriers") { require_all_hold(check_atomics_and_barriers, 1, 128); }

TEST_CASE("warp votes and shuffles") { require_all_hold(check_warps, 1, 128); }

TEST_CASE("cooperative groups") { require_all_hold(check_groups, 2, {16, 4}); }

TEST_CASE("half and bfloat16") {
  REQUIRE(first_wrong_narrow_float_on_host() == 0);
  require_all_hold(check_narrow_floats);
}

TEST_CASE("8-bit floats") {
  REQUIRE(first_wrong_fp8_on_host() == 0);
  require_all_hold(check_fp8);
}

TEST_CASE("AMD's own intrinsics") { require_all_hold(check_amd_intrinsics, 1, 32); }

TEST_CASE("the grids of two GPUs are one group, even if their sizes differ") {
  skip_unless_peers();
  Pinned arrived(64 + 128), reports(4);
  int *shared = arrived.get(), ranks[] = {0, 1};
  Report* own[] = {(Report*)reports.get(), (Report*)reports.get() + 1};
  void* arguments[2][3] = {{&own[0], &ranks[0], &shared}, {&own[1], &ranks[1], &shared}};
  Stream first;
  HIP_OK(hipSetDevice(1));
  Stream second;
  hipLaunchParams launches[] = {{(void*)check_grids_of_two_gpus, 1, 64, arguments[0], 0, first},
                                {(void*)check_grids_of_two_gpus, 1, 128, arguments[1], 0, second}};
  HIP_OK(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0));
  HIP_OK(hipStreamSynchronize(first));
  HIP_OK(hipStreamSynchronize(second));
  for (int rank : ranks) {
    REQUIRE(own[rank]->wrong_line == 0);
    REQUIRE(own[rank]->threads_done == 64 << rank);
  }
}

TEST_CASE("CUDA's overloads pass their flags on") {
  hipEvent_t event;
  float milliseconds;
  HIP_OK(hipEventCreate(&event, hipEventDisableTiming));
  HIP_OK(hipEventRecord(event));
  HIP_OK(hipEventSynchronize(event));
  REQUIRE(hipEventElapsedTime(&milliseconds, event, event) == hipErrorInvalidHandle);
  HIP_OK(hipEventDestroy(event));

  int* pinned;
  unsigned flags;
  HIP_OK(hipMallocHost(&pinned, 4, hipHostMallocPortable));
  HIP_OK(hipHostGetFlags(&flags, pinned));
  REQUIRE(flags == hipHostMallocPortable);
  HIP_OK(hipHostFree(pinned));
}

TEST_CASE("the best block size allows for shared memory that grows with it") {
  int grid, block, plain_grid, plain_block;
  HIP_OK(hipOccupancyMaxPotentialBlockSize(&plain_grid, &plain_block, nothing));
  HIP_OK(hipOccupancyMaxPotentialBlockSizeVariableSMem(&grid, &block, nothing, [](int) { return 0; }));
  REQUIRE(grid * block == plain_grid * plain_block);
  HIP_OK(hipOccupancyMaxPotentialBlockSizeVariableSMem(&grid, &block, nothing,
                                                       [](int size) { return 256 * size; }));
  REQUIRE(block == 256);
}

TEST_CASE("each launch syntax converts its arguments") {
  DeviceArray<long> value(std::vector{10l});
  Event stop;
  launch_in_each_syntax(value.get(), stop);
  HIP_OK(hipGetLastError());
  HIP_OK(hipEventSynchronize(stop));
  REQUIRE(value.read()[0] == 328);
}
