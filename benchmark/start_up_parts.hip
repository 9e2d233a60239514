// The start of a HIP program, up to each of the steps that come before its first kernel.
#include "measure_hip.h"
#include "start_up.h"

// It is never launched, and makes the program register its code as any other does.
__global__ void nothing() {}

constexpr const char* kSteps[] = {"loaded", "devices counted", "GPUs opened"};

void run_steps() {
  int last = std::atoi(std::getenv("LAST_STEP")), count;
  if (last >= 1) CHECK(hipGetDeviceCount(&count));
  if (last >= 2) drain();
}

int main(int, char** argv) {
  if (argv[1]) return measure_start_up("", argv, run_steps);
  for (size_t step = 0; step < std::size(kSteps); step++) {
    setenv("LAST_STEP", std::to_string(step).c_str(), true);
    if (measure_start_up(std::string("start-up until ") + kSteps[step], argv, run_steps)) return 1;
  }
}
