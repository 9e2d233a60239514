// Runs one function on the GPU and on the CPU, and requires the same results.
#pragma once

#include <hip/hip_runtime.h>

#include "check.h"

#define BOTH __host__ __device__

template <typename T, int size>
using Vector [[gnu::vector_size(size * sizeof(T))]] = T;

// Folds a value into a hash, so that one result stands for many.
BOTH inline uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ hash >> 29;
}

template <typename To, typename From>
BOTH To bits_as(From from) {
  static_assert(sizeof(To) <= sizeof(From));
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// With `uniform`, each wave takes one pair of operands, which puts the work on the scalar unit.
template <uint64_t (*function)(uint64_t, uint64_t), bool uniform>
__global__ void apply(const uint64_t* __restrict__ a, const uint64_t* __restrict__ b, uint64_t* results) {
  unsigned index = uniform ? blockIdx.x : blockIdx.x * blockDim.x + threadIdx.x;
  results[index] = function(a[index], b[index]);
}

template <uint64_t (*function)(uint64_t, uint64_t), bool uniform = false>
void require_same_as_host(Place place) {
  const unsigned groups = uniform ? 200 : 10, group_size = uniform ? 1 : 100;
  std::vector<uint64_t> a = sample_bits(groups * group_size, 1), b = sample_bits(a.size(), 2);
  Buffer<uint64_t> device_a(a), device_b(b), results(a.size());
  apply<function, uniform><<<groups, group_size>>>(device_a.get(), device_b.get(), results.get());
  require_each(results, place, [&](size_t i) { return function(a[i], b[i]); });
}
