// What a kernel is told: its place in the grid, and its arguments.
#include "same_as_host.h"

BOTH uint64_t hash_of(uint64_t hash, unsigned x, unsigned y, unsigned z) {
  return mix(mix(mix(hash, x), y), z);
}

__global__ void report_place(uint64_t* results) {
  const unsigned group = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned item = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  results[group * blockDim.x * blockDim.y * blockDim.z + item] +=
      hash_of(hash_of(gridDim.z, blockIdx.x, blockIdx.y, blockIdx.z), threadIdx.x, threadIdx.y, threadIdx.z);
}

KERNEL_CASE(grids_with_partial_waves, "") {
  const dim3 shapes[][2] = {{{1, 1, 1}, {1, 1, 1}},    {{3, 1, 1}, {33, 1, 1}},   {{2, 3, 4}, {5, 3, 7}},
                            {{1, 2, 1}, {1024, 1, 1}}, {{1, 1, 3}, {1, 1023, 1}}, {{70, 5, 2}, {2, 1, 3}}};
  for (const auto& shape : shapes) {
    const dim3 grid = shape[0], block = shape[1];
    const unsigned items = block.x * block.y * block.z, count = grid.x * grid.y * grid.z * items;
    // A lane that should not exist would write past the end, or twice.
    Buffer<uint64_t> results(count + 64);
    report_place<<<grid, block>>>(results.get());
    auto place = [](uint64_t hash, unsigned index, dim3 size) {
      return hash_of(hash, index % size.x, index / size.x % size.y, index / size.x / size.y);
    };
    require_each(results, HERE, [&](unsigned i) {
      return i < count ? place(place(grid.z, i / items, grid), i % items, block) : 0;
    });
  }
}

struct Empty {};
struct Three {
  char bytes[3];
};
struct alignas(32) Aligned {
  short first;
  double second;
};

__global__ void odd_arguments(char a, double b, Three c, short d, Empty, bool e, Aligned f, char g, float3 h,
                              double* results, unsigned char i) {
  const double values[] = {double(a),
                           b,
                           double(c.bytes[0]),
                           double(c.bytes[2]),
                           double(d),
                           double(e),
                           double(f.first),
                           f.second,
                           double(g),
                           h.x,
                           h.z,
                           double(i)};
  results[threadIdx.x] = values[threadIdx.x];
}

KERNEL_CASE(arguments_of_odd_sizes_and_alignments, "") {
  const double expected[] = {-1, 2.5, 3, 5, -6, 1, 7, 8.25, 9, 10, 12, 213};
  Buffer<double> results(std::size(expected));
  odd_arguments<<<1, std::size(expected)>>>(-1, 2.5, {{3, 4, 5}}, -6, {}, true, {7, 8.25}, 9,
                                            make_float3(10, 11, 12), results.get(), 213);
  require_each(results, HERE, [&](size_t i) { return expected[i]; });
}

struct Large {
  uint16_t values[1900];
};

__global__ void large_argument(Large large, int* results) {
  results[threadIdx.x] = large.values[1899 - 19 * threadIdx.x];
}

KERNEL_CASE(an_argument_of_almost_4_kib, "") {
  Large large;
  for (int i = 0; i < 1900; i++) large.values[i] = 3 * i;
  Buffer<int> results(100);
  large_argument<<<1, 100>>>(large, results.get());
  require_each(results, HERE, [](int i) { return 3 * (1899 - 19 * i); });
}

__constant__ int primes[] = {2, 3, 5, 7, 11};
__device__ int offset = 40;
__device__ int* pointer_to_offset = &offset;
__device__ int zeroed[5];

__global__ void no_arguments() { zeroed[threadIdx.x] += *pointer_to_offset + primes[threadIdx.x]; }
__global__ void read_zeroed(int* results) { results[threadIdx.x] = zeroed[threadIdx.x]; }

KERNEL_CASE(global_variables_and_no_arguments, "") {
  Buffer<int> results(5);
  no_arguments<<<1, 5>>>();
  read_zeroed<<<1, 5>>>(results.get());
  require_each(results, HERE, [](int i) { return std::vector{42, 43, 45, 47, 51}[i]; });
}
