// Counting how often threads wake, while a kernel holds up their stream.
#pragma once

#include <filesystem>
#include <fstream>

#include "measure_hip.h"

__global__ void spin_until(int* word, int least) {
  while (__atomic_load_n(word, __ATOMIC_ACQUIRE) < least) __builtin_amdgcn_s_sleep(64);
}

// The sleeps of the threads whose names start with `prefix`. Each sleep ends in a wake-up. The simulator's
// threads stand for the GPU, and do not count.
inline long sleeps_of(const char* prefix) {
  long total = 0;
  for (const auto& thread : std::filesystem::directory_iterator("/proc/self/task")) {
    std::ifstream status(thread.path() / "status");
    std::string word, name;
    long count = 0;
    status >> word >> name;
    while (status >> word && word != "voluntary_ctxt_switches:") continue;
    if (status >> count && name.rfind(prefix, 0) == 0 && name.rfind("coxa-sim", 0) != 0) total += count;
  }
  return total;
}
