// Finding a call by its name, where the headers or some runtime lack it.
#pragma once

#include <dlfcn.h>

#include "support/hip_test.h"

template <typename Function>
Function* find_call(const char* name) {
  void* function = dlsym(RTLD_DEFAULT, name);
  REQUIRE(function != nullptr);
  return reinterpret_cast<Function*>(function);
}
