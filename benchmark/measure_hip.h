// What the benchmark programs that use HIP share.
#pragma once

#include "../samples/check.h"
#include "measure.h"

void drain() {
  CHECK(hipGetLastError());
  CHECK(hipDeviceSynchronize());
}
