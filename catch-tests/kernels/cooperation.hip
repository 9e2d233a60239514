// Work-items that work together: LDS, barriers, shuffles and atomics.
#include <algorithm>
#include <numeric>

#include "same_as_host.h"

template <typename T>
static std::vector<T> samples(size_t count) {
  const std::vector<uint64_t> bits = sample_bits(count, 3);
  return {bits.begin(), bits.end()};
}

template <typename T>
__global__ void bitonic_sort(T* values) {
  __shared__ T tile[256];
  const unsigned item = threadIdx.x;
  tile[item] = values[blockIdx.x * 256 + item];
  for (unsigned run = 2; run <= 256; run *= 2) {
    for (unsigned gap = run / 2; gap > 0; gap /= 2) {
      __syncthreads();
      const T own = tile[item], other = tile[item ^ gap];
      __syncthreads();
      if ((own < other) != (!(item & run) == !(item & gap))) tile[item] = other;
    }
  }
  values[blockIdx.x * 256 + item] = tile[item];
}

template <typename T>
static void require_sorted_tiles(Place place) {
  std::vector<T> values = samples<T>(768);
  Buffer<T> buffer(values);
  bitonic_sort<<<3, 256>>>(buffer.get());
  for (auto tile = values.begin(); tile != values.end(); tile += 256) std::sort(tile, tile + 256);
  require_each(buffer, place, [&](size_t i) { return values[i]; });
}

KERNEL_CASE(sorting_in_lds, "") {
  require_sorted_tiles<int8_t>(HERE);
  require_sorted_tiles<uint16_t>(HERE);
  require_sorted_tiles<float>(HERE);
  require_sorted_tiles<int64_t>(HERE);
}

__global__ void reverse_in_dynamic_lds(uint32_t* values, unsigned count) {
  __shared__ uint32_t fixed[3];
  extern __shared__ uint32_t dynamic[];
  if (threadIdx.x < 3) fixed[threadIdx.x] = threadIdx.x;
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x) dynamic[i] = values[i];
  __syncthreads();
  for (unsigned i = threadIdx.x; i < count; i += blockDim.x)
    values[i] = dynamic[count - 1 - i] + fixed[i % 3];
}

KERNEL_CASE(static_and_dynamic_lds_of_almost_64_kib, "") {
  const std::vector<uint32_t> values = samples<uint32_t>(16000);
  Buffer<uint32_t> buffer(values);
  reverse_in_dynamic_lds<<<1, 1000, 4 * values.size()>>>(buffer.get(), values.size());
  require_each(buffer, HERE, [&](size_t i) { return values[values.size() - 1 - i] + i % 3; });
}

// At -O0, AMD's device library keeps gfx9 instructions in these that gfx1030 cannot assemble.
#ifdef __OPTIMIZE__
__global__ void vote_in_group(int* results) {
  const int multiples = __syncthreads_count(threadIdx.x % 3 == 0);
  const bool all = __syncthreads_and(threadIdx.x < 199 + blockIdx.x);
  const bool any = __syncthreads_or(threadIdx.x == 199 + blockIdx.x);
  results[blockIdx.x * 200 + threadIdx.x] = 100 * multiples + 10 * all + any;
}

KERNEL_CASE(barriers_that_vote, "") {
  Buffer<int> results(400);
  vote_in_group<<<2, 200>>>(results.get());
  require_each(results, HERE, [](size_t i) { return i < 200 ? 6701 : 6710; });
}
#endif

constexpr int kExchanges = 7;

__global__ void exchange(const unsigned long long* values, uint64_t* results) {
  const unsigned long long own = values[threadIdx.x];
  unsigned long long prefix = own;
  for (int gap = 1; gap < warpSize; gap *= 2) {
    const unsigned long long below = __shfl_up(prefix, gap);
    if (int(threadIdx.x) % warpSize >= gap) prefix += below;
  }
  const uint64_t found[kExchanges] = {prefix,
                                      __shfl(own, 5),
                                      __shfl_xor(unsigned(own), 9),
                                      __shfl_down(own, 3, 8),
                                      __ballot(own & 1),
                                      uint64_t(__any(threadIdx.x == 70)),
                                      uint64_t(__all(threadIdx.x != 70))};
  for (int i = 0; i < kExchanges; i++) results[threadIdx.x * kExchanges + i] = found[i];
}

KERNEL_CASE(shuffles_and_ballots, "") {
  const std::vector<unsigned long long> values = samples<unsigned long long>(192);
  Buffer<unsigned long long> buffer(values);
  Buffer<uint64_t> results(values.size() * kExchanges);
  exchange<<<1, values.size()>>>(buffer.get(), results.get());
  const size_t lanes = wave_size();
  require_each(results, HERE, [&](size_t i) {
    const size_t item = i / kExchanges, first = item / lanes * lanes;
    uint64_t odd = 0;
    for (size_t lane = 0; lane < lanes; lane++) odd |= (values[first + lane] & 1) << lane;
    const uint64_t expected[kExchanges] = {std::accumulate(&values[first], &values[item] + 1, uint64_t{0}),
                                           values[first + 5],
                                           uint32_t(values[item ^ 9]),
                                           values[item % 8 < 5 ? item + 3 : item],
                                           odd,
                                           item / lanes == 70 / lanes,
                                           item / lanes != 70 / lanes};
    return expected[i % kExchanges];
  });
}

constexpr int kCells = 8;

template <typename T>
__device__ void update_cells(T* cells, T value) {
  atomicAdd(&cells[0], value);
  atomicMin(&cells[1], value);
  atomicMax(&cells[2], value);
  atomicXor(&cells[3], value);
  atomicOr(&cells[4], value & 0x1234);
  atomicAnd(&cells[5], value | 0x4321);
  // What is swapped out is added beside it, so the two always sum to all the values.
  atomicAdd(&cells[6], atomicExch(&cells[kCells], value));
  for (T seen = 0, old; (old = atomicCAS(&cells[7], seen, T(uint64_t(seen) * (value | 1)))) != seen;)
    seen = old;
}

template <typename T>
__global__ void update_global(T* cells, const T* values) {
  update_cells(cells, values[blockIdx.x * blockDim.x + threadIdx.x]);
}

template <typename T>
__global__ void update_shared(T* cells, const T* values) {
  __shared__ T shared[kCells + 1];
  if (threadIdx.x <= kCells) shared[threadIdx.x] = cells[threadIdx.x];
  __syncthreads();
  update_cells(shared, values[threadIdx.x]);
  __syncthreads();
  if (threadIdx.x <= kCells) cells[threadIdx.x] = shared[threadIdx.x];
}

template <typename T>
__global__ void collect_last_swap(T* cells) {
  atomicAdd(&cells[6], atomicExch(&cells[kCells], T(0)));
}

template <typename T>
static void require_atomics(bool in_lds, Place place) {
  const std::vector<T> values = samples<T>(300), initial = {0, 1000, 0, 0, 0, T(-1), 0, 1, 0};
  Buffer<T> device_values(values), cells(initial);
  if (in_lds) {
    update_shared<<<1, 300>>>(cells.get(), device_values.get());
  } else {
    update_global<<<6, 50>>>(cells.get(), device_values.get());
  }
  collect_last_swap<<<1, 1>>>(cells.get());
  std::vector<T> expected = initial;
  for (T value : values) {
    expected[0] = expected[6] = uint64_t(expected[0]) + value;
    expected[1] = std::min(expected[1], value);
    expected[2] = std::max(expected[2], value);
    expected[3] ^= value;
    expected[4] |= value & 0x1234;
    expected[5] &= value | 0x4321;
    expected[7] = uint64_t(expected[7]) * (value | 1);
  }
  require_each(cells, place, [&](size_t i) { return expected[i]; });
}

KERNEL_CASE(integer_atomics, "") {
  for (bool in_lds : {false, true}) {
    require_atomics<int>(in_lds, HERE);
    require_atomics<unsigned>(in_lds, HERE);
    require_atomics<unsigned long long>(in_lds, HERE);
  }
}

template <typename T>
__global__ void histogram(T* bins) {
  __shared__ T local[7];
  if (threadIdx.x < 7) local[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local[threadIdx.x % 7], T(0.25) * threadIdx.x);
  __syncthreads();
  if (threadIdx.x < 7) atomicAdd(&bins[threadIdx.x], local[threadIdx.x]);
}

KERNEL_CASE(float_atomics, "") {
  Buffer<float> floats(7);
  Buffer<double> doubles(7);
  histogram<<<20, 70>>>(floats.get());
  histogram<<<20, 70>>>(doubles.get());
  auto expected = [](size_t bin) { return 20 * 0.25 * (10 * bin + 7 * 45); };
  require_each(floats, HERE, expected);
  require_each(doubles, HERE, expected);
}

// The last group to finish adds up what the others wrote.
__global__ void sum_in_last_group(volatile unsigned* partial, unsigned* finished, unsigned* total) {
  partial[blockIdx.x] = blockIdx.x * blockIdx.x;
  __threadfence();
  if (atomicInc(finished, gridDim.x - 1) != gridDim.x - 1) return;
  __threadfence();
  for (unsigned group = 0; group < gridDim.x; group++) *total += partial[group];
}

KERNEL_CASE(fences_between_groups, "") {
  Buffer<unsigned> partial(500), finished(1), total(1);
  sum_in_last_group<<<500, 1>>>(partial.get(), finished.get(), total.get());
  require_each(total, HERE, [](size_t) { return 499 * 500 * 999 / 6; });
  require_each(finished, HERE, [](size_t) { return 0; });
}

__global__ void take_turns(unsigned* turn, unsigned* order) {
  // Each group waits for the one after it, so all must make progress side by side.
  const unsigned mine = gridDim.x - 1 - blockIdx.x;
  while (atomicAdd(turn, 0) != 2 * mine) {
  }
  order[blockIdx.x] = atomicAdd(turn, 2);
}

KERNEL_CASE(groups_that_spin_on_each_other, "") {
  Buffer<unsigned> turn(1), order(8);
  take_turns<<<8, 1>>>(turn.get(), order.get());
  require_each(order, HERE, [](size_t i) { return 2 * (7 - i); });
}

using Quad = Vector<unsigned, 4>;

// rocPRIM's scans rely on this to publish a value and its flag together.
__global__ void race_on_a_quad(volatile Quad* cell, unsigned* torn) {
  for (unsigned round = 0; round < 20000; round++) {
    if (blockIdx.x == 0) {
      *cell = Quad{round, round, round, round};
    } else if (const Quad seen = *cell; seen[0] != seen[3]) {
      ++*torn;
    }
  }
}

KERNEL_CASE(an_aligned_access_of_16_bytes_never_tears, "") {
  Buffer<Quad> cell(1);
  Buffer<unsigned> torn(1);
  race_on_a_quad<<<2, 1>>>(cell.get(), torn.get());
  require_each(torn, HERE, [](size_t) { return 0; });
}

__global__ void add_in_hardware([[maybe_unused]] float* sum) {
#if defined(__gfx908__) || defined(__gfx90a__)
  asm volatile("global_atomic_add_f32 %0, %1, off\n s_waitcnt vmcnt(0)" : : "v"(sum), "v"(1.0f) : "memory");
#endif
}

static uint64_t sum_of_64_in_host_memory(unsigned flags) {
  float* sum;
  require_success(hipHostMalloc(reinterpret_cast<void**>(&sum), sizeof(float), flags), HERE);
  *sum = 0;
  add_in_hardware<<<1, 64>>>(sum);
  require_success(hipDeviceSynchronize(), HERE);
  const uint64_t result = *sum;
  require_success(hipHostFree(sum), HERE);
  return result;
}

KERNEL_CASE(float_atomics_do_not_cross_pcie, "[gfx908][gfx90a]") {
  require_equal({sum_of_64_in_host_memory(hipHostMallocCoherent)}, {0}, HERE);
  require_equal({sum_of_64_in_host_memory(hipHostMallocNonCoherent)}, {64}, HERE);
}
