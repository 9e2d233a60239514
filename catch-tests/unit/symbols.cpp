// __device__ and __constant__ variables.
#include "support/gpu.h"

static std::vector<int> read_table(int count) {
  std::vector<int> values(count);
  HIP_OK(hipMemcpyFromSymbol(values.data(), table_symbol(), count * sizeof(int)));
  return values;
}

TEST_CASE("device variables start with their initial values") {
  REQUIRE(read_table(4) == std::vector{1, 2, 3, 0});
  HIP_OK(launch(scale_table, {1, kTableSize}));
  REQUIRE(read_table(4) == std::vector{10, 20, 30, 0});
}

TEST_CASE("each launch sees the latest copy to a variable") {
  Stream stream;
  int fourth = 4, factors[] = {2, 3};
  HIP_OK(hipMemcpyToSymbol(table_symbol(), &fourth, sizeof fourth, 3 * sizeof(int)));
  for (int& factor : factors) {
    HIP_OK(hipMemcpyToSymbolAsync(factor_symbol(), &factor, sizeof factor, 0, hipMemcpyHostToDevice, stream));
    HIP_OK(launch(scale_table, {1, kTableSize, stream}));
  }
  HIP_OK(hipMemcpyFromSymbolAsync(&fourth, table_symbol(), sizeof fourth, 3 * sizeof(int),
                                  hipMemcpyDeviceToHost, stream));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(fourth == 24);
}

TEST_CASE("a variable's address is ordinary device memory") {
  void* address;
  size_t bytes;
  HIP_OK(hipGetSymbolAddress(&address, table_symbol()));
  HIP_OK(hipGetSymbolSize(&bytes, table_symbol()));
  REQUIRE(bytes == kTableSize * sizeof(int));
  HIP_OK(launch(fill, threads(kTableSize), static_cast<int*>(address), kTableSize, 50));
  HIP_OK(hipMemset(address, 0, sizeof(int)));
  REQUIRE(read_table(3) == std::vector{0, 51, 52});
  REQUIRE(read_ints(address, 3) == std::vector{0, 51, 52});
}

TEST_CASE("each device has its own copy of a variable") {
  skip_unless_two_gpus();
  HIP_OK(hipSetDevice(1));
  HIP_OK(launch(scale_table, {1, kTableSize}));
  REQUIRE(read_table(2) == std::vector{10, 20});
  HIP_OK(hipSetDevice(0));
  REQUIRE(read_table(2) == std::vector{1, 2});
}

TEST_CASE("symbol calls refuse unknown symbols and ranges past the end") {
  static int not_a_symbol;
  int values[kTableSize + 1] = {};
  void* address;
  HIP_FAILS(hipGetSymbolAddress(&address, static_cast<const void*>(&not_a_symbol)), hipErrorInvalidSymbol);
  HIP_FAILS(hipMemcpyToSymbol(static_cast<const void*>(&not_a_symbol), values, 4), hipErrorInvalidSymbol);
  HIP_FAILS(hipMemcpyToSymbol(table_symbol(), values, sizeof values), hipErrorInvalidValue);
  HIP_FAILS(hipMemcpyFromSymbol(values, table_symbol(), 8, (kTableSize - 1) * sizeof(int)),
            hipErrorInvalidValue);
  REQUIRE(read_table(3) == std::vector{1, 2, 3});
}
