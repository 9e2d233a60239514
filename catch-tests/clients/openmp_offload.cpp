// OpenMP's target regions, which reach the GPU through HSA, beside HIP's kernels in one program.
#include <hip/hip_runtime_api.h>
#include <omp.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "openmp_printf.h"

#define CHECK(condition)                                            \
  do {                                                              \
    if (!(condition)) {                                             \
      std::printf("FAILED on line %d: %s\n", __LINE__, #condition); \
      std::exit(1);                                                 \
    }                                                               \
  } while (0)

// It is in openmp_partner.hip.
void triple_with_hip(int* device, int count);

constexpr int kCount = 2048;
constexpr long kTotal = long(kCount) * (kCount - 1) / 2;

static long sum_of(const int* device) {
  long sum = 0;
#pragma omp target teams distribute parallel for num_teams(4) reduction(+ : sum) is_device_ptr(device)
  for (int at = 0; at < kCount; at++) sum += device[at];
  return sum;
}

static void count_up(int* device) {
#pragma omp target teams distribute parallel for num_teams(4) is_device_ptr(device)
  for (int at = 0; at < kCount; at++) device[at] = at;
}

static void share_memory_with_hip() {
  int* from_hip;
  CHECK(hipMalloc((void**)&from_hip, kCount * sizeof(int)) == hipSuccess);
  int* from_openmp = static_cast<int*>(omp_target_alloc(kCount * sizeof(int), 0));
  for (int* device : {from_hip, from_openmp}) {
    count_up(device);
    triple_with_hip(device, kCount);
    CHECK(hipDeviceSynchronize() == hipSuccess);
    CHECK(sum_of(device) == 3 * kTotal);
    int last;
    CHECK(hipMemcpy(&last, device + kCount - 1, sizeof last, hipMemcpyDefault) == hipSuccess);
    CHECK(last == 3 * (kCount - 1));
  }
  CHECK(hipFree(from_hip) == hipSuccess);
  omp_target_free(from_openmp, 0);
}

static void reduce_mapped_memory(int gpu) {
  std::vector<double> values(kCount);
  for (int at = 0; at < kCount; at++) values[at] = at;
  double *mapped = values.data(), sum = 0, largest = 0;
#pragma omp target teams distribute parallel for device(gpu) num_teams(3) reduction(+ : sum) \
    reduction(max : largest) map(to : mapped[ : kCount])
  for (int at = 0; at < kCount; at++) {
    sum += mapped[at];
    if (mapped[at] > largest) largest = mapped[at];
  }
  CHECK(sum == kTotal && largest == kCount - 1);
}

static void chain_regions_without_waiting() {
  constexpr int kChains = 4;
  static int rows[kChains][kCount];
  for (int chain = 0; chain < kChains; chain++) {
    int* row = rows[chain];
#pragma omp target teams distribute parallel for nowait num_teams(2) depend(out : row[0]) \
    map(from : row[ : kCount])
    for (int at = 0; at < kCount; at++) row[at] = at + chain;
#pragma omp target teams distribute parallel for nowait num_teams(2) depend(inout : row[0]) \
    map(row[ : kCount])
    for (int at = 0; at < kCount; at++) row[at] *= 2;
  }
#pragma omp taskwait
  for (int chain = 0; chain < kChains; chain++) {
    for (int at = 0; at < kCount; at++) CHECK(rows[chain][at] == 2 * (at + chain));
  }
}

int main() {
  int gpus, is_on_host = 1;
  CHECK(hipGetDeviceCount(&gpus) == hipSuccess && omp_get_num_devices() == gpus);
#pragma omp target map(from : is_on_host)
  is_on_host = omp_is_initial_device();
  CHECK(!is_on_host);

  share_memory_with_hip();
  for (int gpu = 0; gpu < gpus; gpu++) reduce_mapped_memory(gpu);
  chain_regions_without_waiting();
#pragma omp target
  printf("a target region prints %d\n", 6 * 7);
  std::printf("OpenMP and HIP agree\n");
}
