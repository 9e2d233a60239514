// Checks for a case's other threads, where Catch2's assertions are not safe. They throw.
#pragma once

#include <hip/hip_runtime_api.h>

#include <stdexcept>
#include <string>

inline void expect(bool is_true, const char* what, int line) {
  if (!is_true) throw std::runtime_error("line " + std::to_string(line) + ": " + what);
}

inline void expect_status(hipError_t actual, hipError_t expected, const char* call, int line) {
  if (actual != expected)
    expect(false, (std::string(call) + " gave " + hipGetErrorName(actual)).c_str(), line);
}

#define EXPECT(...) expect((__VA_ARGS__), #__VA_ARGS__, __LINE__)
#define EXPECT_OK(...) expect_status((__VA_ARGS__), hipSuccess, #__VA_ARGS__, __LINE__)
#define EXPECT_FAILS(call, error) expect_status((call), (error), #call, __LINE__)
