// The simulator's own counts. A case that reads them needs the tag [simulated].
#pragma once

#include <dlfcn.h>

#include "support/hip_test.h"

inline int64_t simulator_count(const char* name) {
  auto count = reinterpret_cast<int64_t (*)(const char*)>(dlsym(RTLD_DEFAULT, "coxa_sim_counter"));
  REQUIRE(count != nullptr);
  return count(name);
}
