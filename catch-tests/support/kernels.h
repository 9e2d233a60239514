// The kernels that the suites launch. They live in one file, kernels.hip, so that the cases compile as plain
// C++.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>

// One thread for each element.
__global__ void fill(int* values, int count, int first);
__global__ void add(int* values, int count, int amount);
__global__ void copy(int* to, const int* from, int count);
// Multiplies before it adds, so the result shows the order in which launches ran.
__global__ void append_digit(int* number, int digit);
// The same for any number of launches: no step's effect ever fades.
__global__ void mix_in(unsigned* hash, unsigned value);
__host__ __device__ inline unsigned mixed(unsigned hash, unsigned value) { return hash * 31 + value; }
__global__ void nothing();

// Runs until the word, in coherent host memory, is not 0.
__global__ void spin_until_set(const int* word);
// Writes `count` values, then sets the word, with the release that tells the host they are there.
__global__ void fill_then_set(int* values, int count, int* word);
__global__ void count_system_wide(unsigned* counter);

struct Place {
  unsigned thread[3], block[3], block_size[3], grid_size[3];
};
// Each thread writes the element at its flat index in the grid.
__global__ void record_places(Place* places);
__global__ void record_warp_size(int* size);

struct Mixed {
  char letter;
  double real;
  short pair[3];
};
struct Large {
  int words[900];
};
__global__ void sum_mixed(char a, Mixed b, short c, double* sum, bool d, long long e, float f);
__global__ void sum_large(Large large, int* sum);
__global__ void bounded_to_64(int* ran);

// For one block of 256 threads. It reverses the values twice over: through static LDS, and through `words`
// ints of dynamic LDS, of which it uses the last.
constexpr int kStaticLdsBytes = 256 * sizeof(int);
__global__ void reverse_through_lds(int* values, int words);

// Each thread passes its index through one word of a private array of kLargeArray.
__global__ void touch_large_array(unsigned* results, unsigned at);
// Each thread fills a private array, and hops through it in an order that the compiler cannot foresee.
__global__ void hop_small_array(unsigned* results, unsigned stride);
__global__ void hop_large_array(unsigned* results, unsigned stride);
template <unsigned kWords>
__host__ __device__ inline unsigned hop(unsigned seed, unsigned stride) {
  volatile unsigned words[kWords];
  for (unsigned i = 0; i < kWords; i++) words[i] = i * stride + seed;
  unsigned at = seed;
  for (int hops = 0; hops < 8; hops++) at = words[at % kWords] + hops;
  return at;
}
constexpr unsigned kSmallArray = 64, kLargeArray = 1024;

// Thread i computes Fibonacci number i by recursion, and passes it through function `i % 2` of a table.
__global__ void call_functions(int* results);

// A __device__ array that starts as 1, 2, 3, 0, ..., and a __constant__ int that starts as 10.
constexpr int kTableSize = 16;
const void* table_symbol();
const void* factor_symbol();
__global__ void scale_table();

// Each block writes its index plus one; after a grid-wide barrier, each adds up what all of them wrote.
__global__ void sum_across_grid(int* written, int* sums);

__global__ void trap();
__global__ void illegal_instruction();
__global__ void assert_positive(int value);
__global__ void print_values(int number, double real);
// Each thread sums 1 to `count` in a block from the device's heap.
__global__ void sum_on_heap(int* sums, int count);
