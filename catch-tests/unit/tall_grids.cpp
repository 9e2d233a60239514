// Grids with more blocks along y or z than some GPUs can number.
#include "support/gpu.h"

// hip_ext.h has it, and takes a HIP compiler.
hipError_t hipExtModuleLaunchKernel(hipFunction_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t,
                                    size_t, hipStream_t, void**, void**, hipEvent_t = nullptr,
                                    hipEvent_t = nullptr, uint32_t = 0);

namespace {

constexpr unsigned kMostOnGfx12 = 65536;

bool is_gfx12() { return gpu_name().rfind("gfx12", 0) == 0; }

dim3 along(int axis, unsigned blocks) { return axis == 1 ? dim3(1, blocks, 1) : dim3(1, 1, blocks); }

hipFunction_t load_write_mark() {
  hipModule_t module;
  hipFunction_t function;
  HIP_OK(hipModuleLoad(&module, fixture_path("module-v5.co").c_str()));
  HIP_OK(hipModuleGetFunction(&function, module, "write_mark"));
  return function;
}

}  // namespace

TEST_CASE("a tall grid numbers its last block rightly, or is refused", "[coxa]") {
  DeviceArray<Place> places(kMostOnGfx12 + 1);
  for (int axis : {1, 2}) {
    unsigned blocks = kMostOnGfx12 + 1;
    if (is_gfx12()) {
      HIP_FAILS(launch(record_places, {along(axis, blocks)}, places.get()), hipErrorInvalidConfiguration);
      blocks = kMostOnGfx12;
    }
    HIP_OK(launch(record_places, {along(axis, blocks)}, places.get()));
    REQUIRE(places.read()[blocks - 1].block[axis] == blocks - 1);
  }
}

TEST_CASE("a grid that is given in work-items may be taller than advertised",
          "[gfx908][gfx1030][not-amd-5]") {
  hipFunction_t function = load_write_mark();
  DeviceArray<int> mark(1);
  int* address = mark.get();
  void* arguments[] = {&address};
  const unsigned height = properties().maxGridSize[1] + 1;
  HIP_FAILS(hipModuleLaunchKernel(function, 1, height, 1, 1, 1, 1, 0, nullptr, arguments, nullptr),
            hipErrorInvalidValue);
  HIP_OK(hipExtModuleLaunchKernel(function, 1, height, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
  REQUIRE(mark.read()[0] != 0);
}

TEST_CASE("every way to launch refuses a grid whose block numbers would wrap", "[coxa][gfx1201]") {
  const dim3 grid = along(1, kMostOnGfx12 + 1);
  void* kernel = reinterpret_cast<void*>(nothing);
  void* no_arguments[] = {nullptr};
  HIP_FAILS(hipLaunchCooperativeKernel(kernel, grid, dim3(1), no_arguments, 0, nullptr),
            hipErrorInvalidConfiguration);

  hipGraph_t graph;
  hipGraphNode_t node;
  hipKernelNodeParams parameters = {};
  parameters.func = kernel;
  parameters.gridDim = grid;
  parameters.blockDim = dim3(1);
  parameters.kernelParams = no_arguments;
  HIP_OK(hipGraphCreate(&graph, 0));
  REQUIRE(hipGraphAddKernelNode(&node, graph, nullptr, 0, &parameters) != hipSuccess);
  parameters.gridDim = dim3(1);
  HIP_OK(hipGraphAddKernelNode(&node, graph, nullptr, 0, &parameters));
  parameters.gridDim = grid;
  REQUIRE(hipGraphKernelNodeSetParams(node, &parameters) != hipSuccess);

  hipFunction_t function = load_write_mark();
  DeviceArray<int> mark(1);
  int* address = mark.get();
  void* arguments[] = {&address};
  HIP_FAILS(hipModuleLaunchKernel(function, 1, 1, grid.y, 1, 1, 1, 0, nullptr, arguments, nullptr),
            hipErrorInvalidValue);
}
