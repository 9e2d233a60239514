// Smooths a grid that is split into bands of rows, one for each MPI rank. Every step needs the neighbours'
// edge rows: within a node a rank reads them from its neighbour's GPU memory by IPC, and between nodes, or
// GPUs that are not peers, MPI carries them.
//
// samples/cuda/mpi_halo.cu is the original, and hipify-perl makes samples/mpi_halo.hip from it.
#include <hip/hip_runtime.h>
#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <cstdio>
#include <vector>

#define CHECK(call)                                                             \
  do {                                                                          \
    hipError_t status = (call);                                                 \
    if (status != hipSuccess) {                                                 \
      std::fprintf(stderr, "line %d: %s\n", __LINE__, hipGetErrorName(status)); \
      MPI_Abort(MPI_COMM_WORLD, 1);                                             \
    }                                                                           \
  } while (0)

constexpr int kWidth = 64, kRows = 6, kSteps = 20;
constexpr size_t kRowBytes = kWidth * sizeof(int);
// A band has a halo row above and below its own. Each rank has two bands, which the steps write in turn.
constexpr int kBand = (kRows + 2) * kWidth;

__host__ __device__ int smoothed(const int* cell, int x) {
  return (cell[-kWidth] + cell[kWidth] + (x > 0 ? cell[-1] : 0) + (x < kWidth - 1 ? cell[1] : 0) + *cell) / 5;
}

__global__ void smooth(const int* before, int* after) {
  int at = (blockIdx.x + 1) * kWidth + threadIdx.x;
  after[at] = smoothed(before + at, threadIdx.x);
}

// What neighbours tell each other, once.
struct Handles {
  int node;
  hipIpcMemHandle_t bands;
  hipIpcEventHandle_t step_done;
};

struct Neighbour {
  int rank;
  int my_edge, my_halo, its_edge;  // offsets of rows within a band
  int* bands = nullptr;            // null if IPC cannot reach it
  hipEvent_t step_done = nullptr;
};

void swap_with(int rank, const void* mine, void* its, int bytes) {
  MPI_Sendrecv(mine, bytes, MPI_BYTE, rank, 0, its, bytes, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
}

// Returns null to both ranks if their GPUs are not peers.
int* open_if_both_can(int rank, hipIpcMemHandle_t handle) {
  int* bands = nullptr;
  hipError_t opened = hipIpcOpenMemHandle((void**)&bands, handle, hipIpcMemLazyEnablePeerAccess), it_opened;
  if (opened != hipErrorPeerAccessUnsupported) CHECK(opened);
  (void)hipGetLastError();
  swap_with(rank, &opened, &it_opened, sizeof opened);
  if (opened != hipSuccess) return nullptr;
  if (it_opened == hipSuccess) return bands;
  CHECK(hipIpcCloseMemHandle(bands));
  return nullptr;
}

void fetch_halo(const Neighbour& neighbour, int* bands, int band, hipStream_t stream) {
  int* halo = bands + band + neighbour.my_halo;
  if (neighbour.bands) {
    // An empty message says that the record is queued. Neither host waits for a GPU.
    swap_with(neighbour.rank, nullptr, nullptr, 0);
    CHECK(hipStreamWaitEvent(stream, neighbour.step_done, 0));
    CHECK(hipMemcpyAsync(halo, neighbour.bands + band + neighbour.its_edge, kRowBytes,
                         hipMemcpyDeviceToDevice, stream));
  } else {
    int mine[kWidth], its[kWidth];
    CHECK(hipMemcpyAsync(mine, bands + band + neighbour.my_edge, kRowBytes, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamSynchronize(stream));
    swap_with(neighbour.rank, mine, its, kRowBytes);
    CHECK(hipMemcpyAsync(halo, its, kRowBytes, hipMemcpyHostToDevice, stream));
  }
}

// The whole grid after some steps, computed on the CPU, with a row of zeroes above and below.
std::vector<int> whole_grid(int ranks, int steps) {
  std::vector<int> grid((ranks * kRows + 2) * kWidth), next = grid;
  int end = grid.size() - kWidth;
  for (int at = kWidth; at < end; at++) grid[at] = at * 7919 % 1000003;
  for (int step = 0; step < steps; step++, grid.swap(next)) {
    for (int at = kWidth; at < end; at++) next[at] = smoothed(&grid[at], at % kWidth);
  }
  return grid;
}

int main(int argc, char** argv) {
  int rank, ranks, rank_in_node, gpus;
  MPI_Comm node;
  Handles mine;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &rank_in_node);
  MPI_Allreduce(&rank, &mine.node, 1, MPI_INT, MPI_MIN, node);
  CHECK(hipGetDeviceCount(&gpus));
  CHECK(hipSetDevice(rank_in_node % gpus));

  int* bands;
  hipStream_t stream;
  hipEvent_t step_done;
  const int my_start = (rank * kRows + 1) * kWidth;
  CHECK(hipMalloc(&bands, 2 * kBand * sizeof(int)));
  CHECK(hipMemset(bands, 0, 2 * kBand * sizeof(int)));
  CHECK(hipMemcpy(bands + kWidth, &whole_grid(ranks, 0)[my_start], kRows * kRowBytes, hipMemcpyHostToDevice));
  CHECK(hipStreamCreate(&stream));
  CHECK(hipEventCreateWithFlags(&step_done, hipEventInterprocess | hipEventDisableTiming));
  CHECK(hipIpcGetMemHandle(&mine.bands, bands));
  CHECK(hipIpcGetEventHandle(&mine.step_done, step_done));

  std::vector<Neighbour> neighbours;
  if (rank > 0) neighbours.push_back({rank - 1, kWidth, 0, kRows * kWidth});
  if (rank < ranks - 1) neighbours.push_back({rank + 1, kRows * kWidth, (kRows + 1) * kWidth, kWidth});
  struct {
    int wrong, by_ipc;
  } counts = {0, 0};
  for (Neighbour& neighbour : neighbours) {
    Handles its;
    swap_with(neighbour.rank, &mine, &its, sizeof its);
    if (its.node != mine.node) continue;
    neighbour.bands = open_if_both_can(neighbour.rank, its.bands);
    if (!neighbour.bands) continue;
    CHECK(hipIpcOpenEventHandle(&neighbour.step_done, its.step_done));
    counts.by_ipc += neighbour.rank > rank;
  }

  for (int step = 0; step < kSteps; step++) {
    int band = step % 2 * kBand;
    CHECK(hipEventRecord(step_done, stream));
    for (const Neighbour& neighbour : neighbours) fetch_halo(neighbour, bands, band, stream);
    smooth<<<kRows, kWidth, 0, stream>>>(bands + band, bands + (kBand - band));
    CHECK(hipGetLastError());
  }

  std::vector<int> result(kRows * kWidth), expected = whole_grid(ranks, kSteps);
  CHECK(hipMemcpy(result.data(), bands + kSteps % 2 * kBand + kWidth, kRows * kRowBytes,
                  hipMemcpyDeviceToHost));
  for (int at = 0; at < kRows * kWidth; at++) counts.wrong += result[at] != expected[my_start + at];

  // Everyone closes before anyone frees: the reduction is also a barrier.
  for (const Neighbour& neighbour : neighbours) {
    if (!neighbour.bands) continue;
    CHECK(hipIpcCloseMemHandle(neighbour.bands));
    CHECK(hipEventDestroy(neighbour.step_done));
  }
  MPI_Allreduce(MPI_IN_PLACE, &counts, 2, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  CHECK(hipEventDestroy(step_done));
  CHECK(hipStreamDestroy(stream));
  CHECK(hipFree(bands));
  if (rank == 0) {
    int cells = ranks * kRows * kWidth;
    std::printf("halo exchange: %d borders by IPC, %d by MPI; %d of %d cells are right\n", counts.by_ipc,
                ranks - 1 - counts.by_ipc, cells - counts.wrong, cells);
  }
  MPI_Finalize();
  return counts.wrong != 0;
}
