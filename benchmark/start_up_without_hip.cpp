// The start of a C++ program that does nothing. No runtime can start faster, or in less memory.
#include "start_up.h"

int main(int, char** argv) {
  return measure_start_up("start-up without HIP", argv, [] {});
}
