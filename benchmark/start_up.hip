// The start of a HIP program that has KERNELS kernels, and launches one.
#include "start_up.h"

#include <array>
#include <utility>

#include "measure_hip.h"

template <int kValue>
__global__ void store(int* value) {
  if (value) *value = kValue;
}

template <int... kValues>
constexpr auto kernels(std::integer_sequence<int, kValues...>) {
  return std::array<void (*)(int*), KERNELS>{store<kValues>...};
}

void run_first_kernel() {
  static const auto all = kernels(std::make_integer_sequence<int, KERNELS>());
  all[getpid() % KERNELS]<<<1, 1>>>(nullptr);
  drain();
}

int main(int, char** argv) {
  std::string name = KERNELS == 1 ? "start-up" : "start-up with " + std::to_string(KERNELS) + " kernels";
  return measure_start_up(name, argv, run_first_kernel);
}
