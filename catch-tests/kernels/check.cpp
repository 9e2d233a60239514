#include "check.h"

#include <random>

#include "support/hip_test.h"

static Catch::SourceLineInfo line_of(Place place) { return {place.file, static_cast<size_t>(place.line)}; }

Case::Case(void (*body)(), const char* name, const char* tags, Place place) {
  Catch::AutoReg(Catch::makeTestInvoker(body), line_of(place), "", {name, tags});
}

void require_success(hipError_t status, Place place) {
  require_status(status, hipSuccess, "a HIP call", line_of(place));
}

void require_equal(const std::vector<uint64_t>& actual, const std::vector<uint64_t>& expected, Place place) {
  INFO("at " << line_of(place));
  REQUIRE(actual.size() == expected.size());
  REQUIRE(!actual.empty());
  size_t index = std::mismatch(actual.begin(), actual.end() - 1, expected.begin()).first - actual.begin();
  CAPTURE(index);
  REQUIRE(actual[index] == expected[index]);
}

void check_at_most(double value, double limit, const std::string& detail, Place place) {
  INFO(detail << " at " << line_of(place));
  CHECK(value <= limit);
}

std::vector<uint64_t> sample_bits(size_t count, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> values(count);
  for (uint64_t& value : values) {
    uint64_t any = random(), sign = uint64_t{1} << ((8 << random() % 4) - 1);
    uint64_t choices[] = {any % 4, ~(any % 4), sign, sign - 1, any >> random() % 64, any, any, any};
    value = choices[random() % std::size(choices)];
  }
  return values;
}

int wave_size() {
  int size = 0;
  HIP_OK(hipDeviceGetAttribute(&size, hipDeviceAttributeWarpSize, 0));
  return size;
}
