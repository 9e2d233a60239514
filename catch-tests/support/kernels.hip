#include <hip/hip_runtime.h>

// HIP 5.2's header for groups needs the runtime's before it.
#include <hip/hip_cooperative_groups.h>

#include <cassert>

#include "support/kernels.h"

static __device__ int flat_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

__global__ void fill(int* values, int count, int first) {
  if (int i = flat_index(); i < count) values[i] = first + i;
}

__global__ void add(int* values, int count, int amount) {
  if (int i = flat_index(); i < count) values[i] += amount;
}

__global__ void copy(int* to, const int* from, int count) {
  if (int i = flat_index(); i < count) to[i] = from[i];
}

__global__ void append_digit(int* number, int digit) { *number = *number * 10 + digit; }

__global__ void mix_in(unsigned* hash, unsigned value) { *hash = mixed(*hash, value); }

__global__ void nothing() {}

__global__ void spin_until_set(const int* word) {
  while (!__atomic_load_n(word, __ATOMIC_ACQUIRE)) __builtin_amdgcn_s_sleep(100);
}

__global__ void fill_then_set(int* values, int count, int* word) {
  for (int i = 0; i < count; i++) values[i] = i;
  __atomic_store_n(word, 1, __ATOMIC_RELEASE);
}

__global__ void count_system_wide(unsigned* counter) { atomicAdd_system(counter, 1u); }

__global__ void record_places(Place* places) {
  unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  places[block * blockDim.x * blockDim.y * blockDim.z + thread] = {{threadIdx.x, threadIdx.y, threadIdx.z},
                                                                   {blockIdx.x, blockIdx.y, blockIdx.z},
                                                                   {blockDim.x, blockDim.y, blockDim.z},
                                                                   {gridDim.x, gridDim.y, gridDim.z}};
}

__global__ void record_warp_size(int* size) { *size = __popcll(__ballot(1)); }

__global__ void sum_mixed(char a, Mixed b, short c, double* sum, bool d, long long e, float f) {
  *sum = a + b.letter + b.real + b.pair[0] + b.pair[2] + c + d + e + f;
}

__global__ void sum_large(Large large, int* sum) {
  *sum = large.words[0] + large.words[450] + large.words[899];
}

__global__ void __launch_bounds__(64) bounded_to_64(int* ran) { *ran = 1; }

__global__ void reverse_through_lds(int* values, int words) {
  __shared__ int fixed[256];
  extern __shared__ int sized_at_launch[];
  int i = threadIdx.x;
  int* last = sized_at_launch + words - 256;
  fixed[i] = values[i];
  last[i] = 1000 * values[i];
  __syncthreads();
  values[i] = fixed[255 - i] + last[255 - i];
}

__global__ void touch_large_array(unsigned* results, unsigned at) {
  volatile unsigned words[kLargeArray];
  words[at] = flat_index();
  results[flat_index()] = words[at];
}

__global__ void hop_small_array(unsigned* results, unsigned stride) {
  results[flat_index()] = hop<kSmallArray>(flat_index(), stride);
}

__global__ void hop_large_array(unsigned* results, unsigned stride) {
  results[flat_index()] = hop<kLargeArray>(flat_index(), stride);
}

static __device__ __attribute__((noinline)) int fibonacci(int n) {
  return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}
static __device__ __attribute__((noinline)) int negated(int n) { return -n; }
static __device__ __attribute__((noinline)) int doubled(int n) { return 2 * n; }
__device__ int (*functions[2])(int) = {negated, doubled};

__global__ void call_functions(int* results) {
  results[threadIdx.x] = functions[threadIdx.x % 2](fibonacci(threadIdx.x));
}

__device__ int table[kTableSize] = {1, 2, 3};
__constant__ int factor = 10;
const void* table_symbol() { return &table; }
const void* factor_symbol() { return &factor; }

__global__ void scale_table() { table[threadIdx.x] *= factor; }

__global__ void sum_across_grid(int* written, int* sums) {
  if (threadIdx.x == 0) written[blockIdx.x] = blockIdx.x + 1;
  cooperative_groups::this_grid().sync();
  int sum = 0;
  for (unsigned block = 0; block < gridDim.x; block++) sum += written[block];
  sums[blockIdx.x] = sum;
}

__global__ void trap() { __builtin_trap(); }

// A scalar instruction of the s_nop family, with an opcode that no GPU has.
__global__ void illegal_instruction() { asm volatile(".long 0xbfff0000"); }

__global__ void assert_positive(int value) { assert(value > 0); }

__global__ void print_values(int number, double real) {
  printf("thread %u: %d %.2f %s\n", (unsigned)threadIdx.x, number, real, "text");
}

__global__ void sum_on_heap(int* sums, int count) {
  auto* block = static_cast<volatile int*>(malloc(count * sizeof(int)));
  if (!block) return;
  for (int i = 0; i < count; i++) block[i] = i + 1;
  int sum = 0;
  for (int i = 0; i < count; i++) sum += block[i];
  free(const_cast<int*>(block));
  sums[flat_index()] = sum;
}
