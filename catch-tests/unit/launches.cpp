// Launching kernels: shapes, arguments, LDS, scratch, calls, and the services that run on the host.
#include "support/gpu.h"
#include "support/process.h"

namespace {

template <unsigned kWords>
void require_hops(void (*kernel)(unsigned*, unsigned), unsigned count, hipStream_t stream) {
  DeviceArray<unsigned> results(count);
  HIP_OK(launch(kernel, {count / 64, 64, stream}, results.get(), 37));
  HIP_OK(hipStreamSynchronize(stream));
  std::vector<unsigned> expected;
  for (unsigned i = 0; i < count; i++) expected.push_back(hop<kWords>(i, 37));
  REQUIRE_SAME(results.read(), expected);
}

}  // namespace

TEST_CASE("each launch of a kernel has its own sizes, also after one that was refused") {
  Pinned values(512);
  HIP_OK(launch(fill, threads(256), values.get(), 512, 1));
  REQUIRE(launch(fill, {1, 2048}, values.get(), 512, 1) != hipSuccess);
  REQUIRE(launch(fill, {1, 2048}, values.get(), 512, 1) != hipSuccess);
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(values[256] == 0);
  HIP_OK(launch(fill, threads(512), values.get(), 512, 1));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE_SAME(values.read(), counting(512, 1));
}

TEST_CASE("every thread of a 3D grid knows its place") {
  for (Shape shape : {Shape{{3, 2, 4}, {5, 3, 7}}, Shape{1, 1024}, Shape{{1, 300, 1}, {1, 1, 3}}}) {
    dim3 grid = shape.grid, block = shape.block;
    unsigned block_threads = block.x * block.y * block.z;
    DeviceArray<Place> places(grid.x * grid.y * grid.z * block_threads);
    HIP_OK(launch(record_places, shape, places.get()));
    unsigned index = 0, wrong = 0;
    for (const Place& place : places.read()) {
      unsigned t = index % block_threads, b = index / block_threads;
      Place expected = {{t % block.x, t / block.x % block.y, t / block.x / block.y},
                        {b % grid.x, b / grid.x % grid.y, b / grid.x / grid.y},
                        {block.x, block.y, block.z},
                        {grid.x, grid.y, grid.z}};
      wrong += memcmp(&place, &expected, sizeof place) != 0;
      index++;
    }
    REQUIRE(wrong == 0);
  }
}

TEST_CASE("arguments of mixed sizes and alignments arrive") {
  DeviceArray<double> sum(1);
  HIP_OK(launch(sum_mixed, one_thread(), 1, {2, 0.5, {4, 999, 8}}, 16, sum.get(), true, 1 << 20, 0.25));
  REQUIRE(sum.read()[0] == 1 + 2 + 0.5 + 4 + 8 + 16 + 1 + (1 << 20) + 0.25);
}

TEST_CASE("large arguments are copied at the launch, however many are queued") {
  const int launches = 600;
  Stream stream;
  DeviceArray<int> sums(launches);
  Large large = {};
  for (int i = 0; i < launches; i++) {
    large.words[0] = i, large.words[450] = 2 * i, large.words[899] = 5 - 2 * i;
    HIP_OK(launch(sum_large, one_thread(stream), large, sums.get() + i));
  }
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE_SAME(sums.read(), counting(launches, 5));
}

TEST_CASE("static and dynamic LDS lie side by side, up to the limit") {
  std::vector<int> expected;
  for (int i = 255; i >= 0; i--) expected.push_back(1001 * i);
  for (size_t bytes : {KiB, 64 * KiB - kStaticLdsBytes}) {
    DeviceArray<int> values(counting(256));
    HIP_OK(launch(reverse_through_lds, {1, 256, nullptr, bytes}, values.get(), bytes / sizeof(int)));
    REQUIRE_SAME(values.read(), expected);
  }
}

TEST_CASE("scratch is set up for the first kernel that needs it, and grows for a hungrier one") {
  Stream stream;
  HIP_OK(launch(nothing, one_thread(stream)));
  require_hops<kSmallArray>(hop_small_array, 64, stream);
  require_hops<kSmallArray>(hop_small_array, 4096, stream);
  require_hops<kLargeArray>(hop_large_array, 512, stream);
  require_hops<kSmallArray>(hop_small_array, 256, stream);
}

TEST_CASE("kernels in different streams and on different devices have their own scratch") {
  for (int device = 0; device < device_count(); device++) {
    HIP_OK(hipSetDevice(device));
    Stream first, second;
    DeviceArray<unsigned> small(1024), large(128);
    HIP_OK(launch(hop_small_array, {16, 64, first}, small.get(), 3));
    HIP_OK(launch(hop_large_array, {2, 64, second}, large.get(), 5));
    HIP_OK(launch(hop_large_array, {1, 64, first}, small.get(), 7));
    HIP_OK(hipDeviceSynchronize());
    REQUIRE(small.read()[63] == hop<kLargeArray>(63, 7));
    REQUIRE(small.read()[1023] == hop<kSmallArray>(1023, 3));
    REQUIRE(large.read()[127] == hop<kLargeArray>(127, 5));
  }
}

TEST_CASE("kernels recurse, and call through a table of pointers") {
  DeviceArray<int> results(8);
  HIP_OK(launch(call_functions, {1, 8}, results.get()));
  REQUIRE(results.read() == std::vector{0, 2, -1, 4, -3, 10, -8, 26});
}

TEST_CASE("function attributes come from the code object") {
  auto kernel_attributes = [](auto* kernel) {
    hipFuncAttributes attributes;
    HIP_OK(hipFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
    return attributes;
  };
  REQUIRE(kernel_attributes(bounded_to_64).maxThreadsPerBlock == 64);
  REQUIRE(kernel_attributes(fill).maxThreadsPerBlock == 1024);
  REQUIRE(kernel_attributes(fill).numRegs > 0);
  REQUIRE(kernel_attributes(reverse_through_lds).sharedSizeBytes == kStaticLdsBytes);
  REQUIRE(kernel_attributes(hop_large_array).localSizeBytes >= kLargeArray * sizeof(unsigned));
}

TEST_CASE("a launch that cannot run is refused, and runs nothing") {
  Pinned ran(1);
  int* address = ran.get();
  void* arguments[] = {&address};
  static int not_a_kernel;
  HIP_FAILS(hipLaunchKernel(nullptr, 1, 1, arguments, 0, nullptr), hipErrorInvalidDeviceFunction);
  HIP_FAILS(hipLaunchKernel(&not_a_kernel, 1, 1, arguments, 0, nullptr), hipErrorInvalidDeviceFunction);
  HIP_FAILS(launch(fill, {1 << 23, 1024}, ran.get(), 1, 1), hipErrorInvalidConfiguration);
  // The releases of HIP, and its own tests, disagree on which error these get.
  auto is_refusal = [](hipError_t error) {
    return error == hipErrorInvalidValue || error == hipErrorInvalidConfiguration ||
           error == hipErrorOutOfMemory || error == hipErrorLaunchFailure;
  };
  for (Shape shape : {Shape{0, 1}, Shape{1, {1, 0, 1}}, Shape{1, 1025}, Shape{1, {32, 32, 2}},
                      Shape{1, 1, nullptr, 65 * KiB}}) {
    REQUIRE(is_refusal(launch(fill, shape, ran.get(), 1, 1)));
  }
  REQUIRE(is_refusal(launch(bounded_to_64, {1, 65}, ran.get())));
  HIP_OK(hipDeviceSynchronize());
  REQUIRE(ran[0] == 0);
  require_gpu_works();
}

TEST_CASE("a launch whose sizes overflow only in sum or product is refused", "[coxa]") {
  DeviceArray<int> values(256);
  REQUIRE(launch(reverse_through_lds, {1, 256, nullptr, 64 * KiB}, values.get(), 256) != hipSuccess);
  REQUIRE(launch(reverse_through_lds, {1, 256, nullptr, 4 * GiB + KiB}, values.get(), 256) != hipSuccess);
  REQUIRE(launch(nothing, {1, {65536, 65536, 1}}) != hipSuccess);
  HIP_FAILS(hipLaunchKernel(reinterpret_cast<const void*>(fill), 1, 1, nullptr, 0, nullptr),
            hipErrorInvalidValue);
  require_gpu_works();
}

TEST_CASE("device printf reaches standard output by the next synchronise") {
  std::string printed;
  {
    Captured output(1);
    HIP_OK(launch(print_values, {1, 2}, -7, 2.5));
    HIP_OK(hipDeviceSynchronize());
    printed = output.text();
  }
  REQUIRE(printed == "thread 0: -7 2.50 text\nthread 1: -7 2.50 text\n");
}

TEST_CASE("kernels can allocate from the device's heap") {
  for (int count : {10, 2000}) {
    DeviceArray<int> sums(std::vector<int>(8));
    HIP_OK(launch(sum_on_heap, {2, 4}, sums.get(), count));
    REQUIRE(sums.read() == std::vector<int>(8, count * (count + 1) / 2));
  }
}

TEST_CASE("occupancy falls as a block needs more") {
  auto blocks_for = [](int block_size, size_t shared_bytes) {
    int blocks = -1;
    HIP_OK(hipOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, reinterpret_cast<const void*>(fill),
                                                        block_size, shared_bytes));
    return blocks;
  };
  REQUIRE(blocks_for(256, 0) * 256 <= properties().maxThreadsPerMultiProcessor);
  REQUIRE(blocks_for(256, 0) > blocks_for(1024, 0));
  REQUIRE(blocks_for(256, 0) > blocks_for(256, 32 * KiB));
  REQUIRE(blocks_for(256, 64 * KiB) >= 1);
}

TEST_CASE("the advised block size stays within a kernel's launch bounds", "[coxa]") {
  int grid, block;
  HIP_OK(
      hipOccupancyMaxPotentialBlockSize(&grid, &block, reinterpret_cast<const void*>(bounded_to_64), 0, 0));
  REQUIRE(block <= 64);
  REQUIRE(grid >= properties().multiProcessorCount);
  DeviceArray<int> ran(1);
  HIP_OK(launch(bounded_to_64, {1, unsigned(block)}, ran.get()));
  REQUIRE(ran.read()[0] == 1);
}

TEST_CASE("a cooperative launch synchronises its whole grid, if that fits", "[not-amd-5]") {
  if (!properties().cooperativeLaunch) skip("a GPU with cooperative launch");
  Stream stream;
  DeviceArray<int> written(20), sums(20);
  int *written_address = written.get(), *sums_address = sums.get();
  void* arguments[] = {&written_address, &sums_address};
  const void* kernel = reinterpret_cast<const void*>(sum_across_grid);
  HIP_OK(hipMemsetAsync(written.get(), 0, written.bytes(), stream));
  HIP_OK(hipLaunchCooperativeKernel(kernel, 20, 128, arguments, 0, stream));
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(sums.read() == std::vector<int>(20, 210));
  HIP_FAILS(hipLaunchCooperativeKernel(kernel, 100000, 1024, arguments, 0, stream),
            hipErrorCooperativeLaunchTooLarge);
}

TEST_CASE("hipExtLaunchKernel records events around its kernel") {
  Stream stream;
  Event start, stop;
  Pinned word(1);
  int* address = word.get();
  void* arguments[] = {&address};
  HIP_OK(hipExtLaunchKernel(reinterpret_cast<const void*>(spin_until_set), 1, 1, arguments, 0, stream, start,
                            stop, 0));
  sleep_ms(20);
  hipError_t while_running = hipEventQuery(stop);
  word[0] = 1;
  HIP_FAILS(while_running, hipErrorNotReady);
  HIP_OK(hipEventSynchronize(stop));
  float elapsed;
  HIP_OK(hipEventElapsedTime(&elapsed, start, stop));
  REQUIRE(elapsed > 0);
}
