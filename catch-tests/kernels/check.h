// Test cases and assertions for files that hold kernels. They stand in for Catch2's own, which would be
// compiled again for each GPU.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

struct Place {
  const char* file;
  int line;
};
#define HERE (Place{__FILE__, __LINE__})

// Makes a function a Catch2 test case.
struct Case {
  Case(void (*body)(), const char* name, const char* tags, Place place);
};
#define KERNEL_CASE(function, tags)                                   \
  static void function();                                             \
  static const Case function##_case(function, #function, tags, HERE); \
  static void function()

void require_success(hipError_t status, Place place);
void require_equal(const std::vector<uint64_t>& actual, const std::vector<uint64_t>& expected, Place place);
// Fails, with `detail`, unless `value` is at most `limit`. A failure does not end the case.
void check_at_most(double value, double limit, const std::string& detail, Place place);

// The same sequence on every run: edge values of each width, and random bits.
std::vector<uint64_t> sample_bits(size_t count, uint64_t seed);
// Lanes per wave on the current device.
int wave_size();

// An array in device memory.
template <typename T>
class Buffer {
 public:
  explicit Buffer(const std::vector<T>& values) : count_(values.size()) {
    require_success(hipMalloc(reinterpret_cast<void**>(&data_), count_ * sizeof(T)), HERE);
    require_success(hipMemcpy(data_, values.data(), count_ * sizeof(T), hipMemcpyHostToDevice), HERE);
  }
  explicit Buffer(size_t count) : Buffer(std::vector<T>(count)) {}
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { (void)hipFree(data_); }

  T* get() const { return data_; }
  // Waits for the kernels launched so far.
  std::vector<T> read() const {
    std::vector<T> values(count_);
    require_success(hipGetLastError(), HERE);
    require_success(hipMemcpy(values.data(), data_, count_ * sizeof(T), hipMemcpyDeviceToHost), HERE);
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t count_;
};

// Requires that element i of `buffer` has the bits of `expected(i)`.
template <typename T, typename Expected>
void require_each(const Buffer<T>& buffer, Place place, Expected expected) {
  static_assert(sizeof(T) <= sizeof(uint64_t));
  std::vector<T> values = buffer.read();
  std::vector<uint64_t> actual(values.size()), wanted(values.size());
  for (size_t i = 0; i < values.size(); i++) {
    T value = expected(i);
    std::memcpy(&actual[i], &values[i], sizeof(T));
    std::memcpy(&wanted[i], &value, sizeof(T));
  }
  require_equal(actual, wanted, place);
}
