// Measures the time and the memory from the start of a process until its first kernel is done.
#pragma once

#include <spawn.h>
#include <sys/wait.h>

#include <cstring>
#include <fstream>

#include "measure.h"

struct Reached {
  double time, peak_bytes, ioctls, simulator_ns;
};

inline double peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  double kibibytes = 0;
  while (status >> word && word != "VmHWM:") continue;
  status >> kibibytes;
  return kibibytes * 1024;
}

// The whole of a program's `main`. It starts the program again, and that child calls `run_first_kernel`.
inline int measure_start_up(const std::string& name, char** argv, void (*run_first_kernel)()) {
  char as_child[] = "--child";
  if (argv[1] && !std::strcmp(argv[1], as_child)) {
    run_first_kernel();
    Reached reached = {nanoseconds(), peak_resident_bytes(), counter("ioctls"), counter("ioctl_ns")};
    return write(STDOUT_FILENO, &reached, sizeof reached) != sizeof reached;
  }
  Figures figures(name);
  for (int run = 0; run < 5; run++) {
    int ends[2];
    pid_t child;
    Reached reached;
    posix_spawn_file_actions_t redirect;
    char* words[] = {argv[0], as_child, nullptr};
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
  return 0;
}
