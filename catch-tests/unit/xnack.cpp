// Plain host memory in kernels, which takes retried page faults.
#include <sys/mman.h>

#include "support/gpu.h"

#define XNACK "[xnack][gfx90a][gfx942]"

static void turn_xnack_on() {
  setenv("HSA_XNACK", "1", 1);
  hipDeviceProp_t gpu;
  HIP_OK(hipGetDeviceProperties(&gpu, 0));
  if (std::string(gpu.gcnArchName).find("xnack+") == std::string::npos) skip("a kernel with SVM");
  REQUIRE(gpu.pageableMemoryAccess == 1);
}

static int* new_pages(size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  void* pages = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(pages != MAP_FAILED);
  return static_cast<int*>(pages);
}

TEST_CASE("with XNACK, kernels use the heap and the stack", XNACK) {
  turn_xnack_on();
  std::vector<int> heap = counting(5000);
  int stack = 40;
  HIP_OK(launch(add, threads(heap.size()), heap.data(), heap.size(), 2));
  HIP_OK(launch(add, one_thread(), &stack, 1, 2));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(heap, counting(5000, 2));
  REQUIRE(stack == 42);
}

TEST_CASE("with XNACK, plain memory takes advice and prefetches", XNACK) {
  turn_xnack_on();
  constexpr size_t kCount = 3000, kBytes = kCount * sizeof(int);
  int* values = new_pages(kBytes);
  Stream stream;
  HIP_OK(hipMemAdvise(values, kBytes, hipMemAdviseSetCoarseGrain, 0));
  HIP_OK(hipMemPrefetchAsync(values, kBytes, 0, stream));
  HIP_OK(launch(add, threads(kCount, stream), values, kCount, 7));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(std::vector<int>(values, values + kCount), std::vector<int>(kCount, 7));
  REQUIRE(munmap(values, kBytes) == 0);
  REQUIRE(hipMemAdvise(values, kBytes, hipMemAdviseSetReadMostly, 0) != hipSuccess);
}

TEST_CASE("with XNACK, registered memory remembers its advice", XNACK "[coxa]") {
  turn_xnack_on();
  int* values = new_pages(8192);
  HIP_OK(hipHostRegister(values, 8192, 0));
  for (int is_set : {1, 0}) {
    int answer = -1;
    HIP_OK(hipMemAdvise(values, 8192, is_set ? hipMemAdviseSetReadMostly : hipMemAdviseUnsetReadMostly, 0));
    HIP_OK(hipMemRangeGetAttribute(&answer, sizeof answer, hipMemRangeAttributeReadMostly, values, 8192));
    REQUIRE(answer == is_set);
  }
  Pinned pinned(1);
  HIP_FAILS(hipMemRangeGetAttribute(values, sizeof(int), hipMemRangeAttributeReadMostly, pinned.get(), 4),
            hipErrorInvalidValue);
}

TEST_CASE("with XNACK, a kernel still faults where the CPU would", XNACK "[coxa][bug]") {
  turn_xnack_on();
  HIP_OK(launch(add, one_thread(), new_pages(4096, PROT_NONE), 1, 1));
  REQUIRE(hipDeviceSynchronize() == hipErrorIllegalAddress);
}
