// The time and the memory from the start of a process until its first kernel is done. The program has
// KERNELS kernels, and launches one.
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <fstream>
#include <utility>

#include "measure.h"

template <int kValue>
__global__ void store(int* value) {
  if (value) *value = kValue;
}

template <int... kValues>
constexpr auto kernels(std::integer_sequence<int, kValues...>) {
  return std::array<void (*)(int*), KERNELS>{store<kValues>...};
}

struct Reached {
  double time, peak_bytes, ioctls, simulator_ns;
};

double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  double kibibytes = 0;
  while (status >> word && word != "VmHWM:") continue;
  status >> kibibytes;
  return kibibytes * 1024;
}

int run_first_kernel() {
  static const auto all = kernels(std::make_integer_sequence<int, KERNELS>());
  all[getpid() % KERNELS]<<<1, 1>>>(nullptr);
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
  Reached reached = {nanoseconds(), peak_resident_bytes(), counter("ioctls"), counter("ioctl_ns")};
  return write(STDOUT_FILENO, &reached, sizeof reached) != sizeof reached;
}

int main(int argc, char** argv) {
  if (argc > 1) return run_first_kernel();
  Figures figures(KERNELS == 1 ? "start-up" : "start-up with " + std::to_string(KERNELS) + " kernels");
  for (int run = 0; run < 5; run++) {
    int ends[2];
    pid_t child;
    Reached reached;
    posix_spawn_file_actions_t redirect;
    char* words[] = {argv[0], argv[0], nullptr};
    if (pipe(ends)) return 1;
    posix_spawn_file_actions_init(&redirect);
    posix_spawn_file_actions_adddup2(&redirect, ends[1], STDOUT_FILENO);
    double ioctls = counter("ioctls"), simulated = counter("ioctl_ns"), start = nanoseconds();
    if (posix_spawn(&child, "/proc/self/exe", &redirect, nullptr, words, environ)) return 1;
    close(ends[1]);
    if (read(ends[0], &reached, sizeof reached) != sizeof reached) return 1;
    waitpid(child, nullptr, 0);
    simulated = reached.simulator_ns - simulated;
    figures.add("ns", reached.time - start - simulated);
    figures.add("simulator_ns", simulated);
    figures.add("ioctls", reached.ioctls - ioctls);
    figures.add("peak_bytes", reached.peak_bytes);
  }
}
