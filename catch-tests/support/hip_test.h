// What every suite includes: Catch2, HIP's host API, assertions on hipError_t, and device arrays.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#include "support/catch_config.h"

namespace Catch {
template <>
struct StringMaker<hipError_t> {
  static std::string convert(hipError_t error) { return hipGetErrorName(error); }
};
}  // namespace Catch

// One function behind both macros: Catch2's own expand to so much code that they dominate compile time.
inline void require_status(hipError_t actual, hipError_t expected, const char* call,
                           Catch::SourceLineInfo line) {
  Catch::AssertionHandler handler("REQUIRE", line, call, Catch::ResultDisposition::Normal);
  handler.handleExpr(Catch::Decomposer() <= actual == expected);
  handler.complete();
}

#define HIP_OK(...) require_status((__VA_ARGS__), hipSuccess, #__VA_ARGS__, CATCH_INTERNAL_LINEINFO)
#define HIP_FAILS(call, error) require_status((call), (error), #call " == " #error, CATCH_INTERNAL_LINEINFO)

constexpr int kSkipStatus = 77;

// Ends a case that this machine cannot run. The harness counts it as skipped, never as passed.
[[noreturn]] inline void skip(const char* need) {
  std::printf("needs %s\n", need);
  std::exit(kSkipStatus);
}

// An array in the current device's memory.
template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t count) : count_(count) {
    HIP_OK(hipMalloc(reinterpret_cast<void**>(&data_), bytes()));
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    HIP_OK(hipMemcpy(data_, values.data(), bytes(), hipMemcpyHostToDevice));
  }
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { (void)hipFree(data_); }

  T* get() const { return data_; }
  size_t size() const { return count_; }
  size_t bytes() const { return count_ * sizeof(T); }
  std::vector<T> read() const {
    std::vector<T> values(count_);
    HIP_OK(hipMemcpy(values.data(), data_, bytes(), hipMemcpyDeviceToHost));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t count_;
};
