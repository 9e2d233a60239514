// Counts the ioctls of start-up and of allocations, on any driver. The runtimes' calls reach the `ioctl`
// here.
#include <sys/syscall.h>

#include <atomic>
#include <cstdarg>

#include "measure_hip.h"

static std::atomic<long> ioctls;

extern "C" int ioctl(int descriptor, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  ioctls++;
  return syscall(SYS_ioctl, descriptor, request, argument);
}

__global__ void nothing() {}

static void report(const char* name) { Figures(name).add("ioctls", ioctls.exchange(0)); }

int main() {
  nothing<<<1, 1>>>();
  drain();
  report("start-up");
  for (auto [name, bytes] : {std::pair{"4 KiB", 4 << 10}, {"64 MiB", 64 << 20}, {"1 GiB", 1 << 30}}) {
    for (std::string which : {"first", "second"}) {
      void* memory;
      CHECK(hipMalloc(&memory, bytes));
      CHECK(hipFree(memory));
      report((which + " malloc and free, " + name).c_str());
    }
  }
}
