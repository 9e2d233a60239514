// Smooths a grid that is split into bands of rows, one for each MPI rank. The edge rows go straight from one
// GPU's memory to another's: MPI is given device pointers. That takes an Open MPI whose UCX has ROCm's
// transports, as docs/mpi.md describes. With any other MPI, see mpi_halo.hip.
#include <hip/hip_runtime.h>
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <vector>

#include "check.h"

// A row of 256 KiB is large enough for UCX to copy it from GPU to GPU.
constexpr int kWidth = 65536, kRows = 2, kSteps = 3, kBlock = 256;
// A band has a halo row above and below its own.
constexpr int kBand = (kRows + 2) * kWidth;

__host__ __device__ int smoothed(const int* cell) { return (cell[-kWidth] + 2 * *cell + cell[kWidth]) / 4; }

__global__ void smooth(const int* before, int* after) {
  int at = kWidth + blockIdx.x * kBlock + threadIdx.x;
  after[at] = smoothed(before + at);
}

// The whole grid after some steps, computed on the CPU, with a row of zeroes above and below.
std::vector<int> whole_grid(int ranks, int steps) {
  std::vector<int> grid((ranks * kRows + 2) * kWidth), next = grid;
  int end = grid.size() - kWidth;
  for (int at = kWidth; at < end; at++) grid[at] = at % 1009 * 997;
  for (int step = 0; step < steps; step++, grid.swap(next)) {
    for (int at = kWidth; at < end; at++) next[at] = smoothed(&grid[at]);
  }
  return grid;
}

int main(int argc, char** argv) {
  int rank, ranks, gpus;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  CHECK(hipGetDeviceCount(&gpus));
  CHECK(hipSetDevice(rank % gpus));
  int above = rank > 0 ? rank - 1 : MPI_PROC_NULL;
  int below = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

  int *band, *next;
  const int first = rank * kRows * kWidth;
  CHECK(hipMalloc(&band, kBand * sizeof(int)));
  CHECK(hipMalloc(&next, kBand * sizeof(int)));
  CHECK(hipMemset(next, 0, kBand * sizeof(int)));
  CHECK(hipMemcpy(band, &whole_grid(ranks, 0)[first], kBand * sizeof(int), hipMemcpyHostToDevice));

  for (int step = 0; step < kSteps; step++, std::swap(band, next)) {
    // MPI knows nothing of streams, so the rows must be ready before it is called.
    CHECK(hipDeviceSynchronize());
    MPI_Sendrecv(band + kWidth, kWidth, MPI_INT, above, 0, band + (kRows + 1) * kWidth, kWidth, MPI_INT,
                 below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(band + kRows * kWidth, kWidth, MPI_INT, below, 0, band, kWidth, MPI_INT, above, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    smooth<<<kRows * kWidth / kBlock, kBlock>>>(band, next);
    CHECK(hipGetLastError());
  }

  std::vector<int> result(kBand), expected = whole_grid(ranks, kSteps);
  CHECK(hipMemcpy(result.data(), band, kBand * sizeof(int), hipMemcpyDeviceToHost));
  int wrong = 0;
  for (int at = kWidth; at < kBand - kWidth; at++) wrong += result[at] != expected[first + at];
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(hipFree(band));
  CHECK(hipFree(next));
  int cells = ranks * kRows * kWidth;
  if (rank == 0)
    std::printf("halo exchange with device pointers: %d of %d cells are right\n", cells - wrong, cells);
  MPI_Finalize();
  return wrong != 0;
}
