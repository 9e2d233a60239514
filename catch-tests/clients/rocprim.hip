// rocPRIM's sort, scan and reduce, against the C++ library's.
#include <hip/hip_runtime.h>

#include <algorithm>
#include <numeric>
#include <random>
#include <rocprim/device/device_radix_sort.hpp>
#include <rocprim/device/device_reduce.hpp>
#include <rocprim/device/device_scan.hpp>
#include <vector>

#include "../../samples/check.h"

using Numbers = std::vector<unsigned>;

// Calls `algorithm` as rocPRIM wants: once to size its storage, and once to run.
template <typename Algorithm>
bool matches(const char* name, const Numbers& input, const Numbers& expected, Algorithm algorithm) {
  size_t bytes = input.size() * sizeof(unsigned), storage_bytes = 0;
  unsigned *from, *to;
  void* storage = nullptr;
  CHECK(hipMalloc(&from, bytes));
  CHECK(hipMalloc(&to, bytes));
  CHECK(hipMemcpy(from, input.data(), bytes, hipMemcpyHostToDevice));
  CHECK(algorithm(storage, storage_bytes, from, to, input.size()));
  CHECK(hipMalloc(&storage, storage_bytes));
  CHECK(algorithm(storage, storage_bytes, from, to, input.size()));
  Numbers actual(expected.size());
  CHECK(hipMemcpy(actual.data(), to, actual.size() * sizeof(unsigned), hipMemcpyDeviceToHost));
  for (void* block : {(void*)from, (void*)to, storage}) CHECK(hipFree(block));
  std::printf("%s of %zu: %s\n", name, input.size(), actual == expected ? "right" : "FAILED");
  return actual == expected;
}

int main() {
  bool is_right = true;
  // rocPRIM sorts these three in three different ways.
  for (size_t count : {1000, 100000, 3000000}) {
    Numbers input(count), sums(count);
    std::generate(input.begin(), input.end(), std::mt19937(count));
    Numbers sorted = input;
    std::sort(sorted.begin(), sorted.end());
    std::partial_sum(input.begin(), input.end(), sums.begin());
    is_right &=
        matches("sort", input, sorted, [](auto&&... all) { return rocprim::radix_sort_keys(all...); });
    is_right &= matches("scan", input, sums, [](auto&&... all) { return rocprim::inclusive_scan(all...); });
    is_right &=
        matches("reduce", input, {sums.back()}, [](auto&&... all) { return rocprim::reduce(all...); });
  }
  return is_right ? 0 : 1;
}
