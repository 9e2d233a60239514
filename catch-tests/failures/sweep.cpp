// Programs that must end cleanly whatever goes wrong. The harness's --sweep runs each again and again, with
// a failure injected at each of the steps that it reports.
#include <hip/hip_version.h>

#include "support/gpu.h"
#include "support/process.h"
#include "support/simulator.h"

namespace {

// Runs clean-ups in reverse, as a careful program would, also after a failure.
class Undo {
 public:
  ~Undo() {
    for (; !steps_.empty(); steps_.pop_back()) (void)steps_.back()();
  }
  void add(std::function<hipError_t()> step) { steps_.push_back(std::move(step)); }

 private:
  std::vector<std::function<hipError_t()>> steps_;
};

// Any call may fail, but if none does the result must be right.
bool typical_program() {
  constexpr int kCount = 200000;
  constexpr size_t kBytes = kCount * sizeof(int);
  std::vector<int> host = counting(kCount);
  int *large, *small, *pinned;
  hipStream_t stream;
  hipEvent_t event;
  hipModule_t module;
  hipIpcMemHandle_t handle;
  Undo undo;

  if (hipMalloc(&large, 8 * MiB)) return false;
  undo.add([=] { return hipFree(large); });
  if (hipMalloc(&small, KiB)) return false;
  undo.add([=] { return hipFree(small); });
  if (hipHostMalloc(&pinned, kBytes)) return false;
  undo.add([=] { return hipHostFree(pinned); });
  if (hipHostRegister(host.data(), 8 * KiB, 0) || hipHostUnregister(host.data())) return false;
  if (hipStreamCreate(&stream)) return false;
  undo.add([=] { return hipStreamDestroy(stream); });
  if (hipEventCreate(&event)) return false;
  undo.add([=] { return hipEventDestroy(event); });
  if (hipModuleLoad(&module, fixture_path("module-v5.co").c_str())) return false;
  undo.add([=] { return hipModuleUnload(module); });

  unsigned hopped;
  if (hipMemcpy(large, host.data(), kBytes, hipMemcpyHostToDevice) || hipMemset(small, 0, KiB) ||
      launch(add, threads(256, stream), large, 256, 7) ||
      launch(hop_small_array, one_thread(stream), reinterpret_cast<unsigned*>(small), 3) ||
      hipStreamAddCallback(
          stream, [](hipStream_t, hipError_t, void*) {}, nullptr, 0) ||
      hipMemcpyAsync(pinned, large, kBytes, hipMemcpyDeviceToHost, stream) || hipEventRecord(event, stream) ||
      hipEventSynchronize(event) || hipIpcGetMemHandle(&handle, large) ||
      hipMemcpy(&hopped, small, sizeof hopped, hipMemcpyDeviceToHost)) {
    return false;
  }
  REQUIRE(pinned[255] == 255 + 7);
  REQUIRE(pinned[kCount - 1] == kCount - 1);
  REQUIRE(hopped == hop<kSmallArray>(0, 3));
  return true;
}

struct Leftovers {
  int failed_runs;
  bool is_gpu_lost;
  long descriptors, buffers;
};

// The second run shows that what the first left behind is sound.
Leftovers run_twice(bool (*program)(), bool reports_steps) {
  Leftovers& left = new_shared<Leftovers>();
  in_child([&] {
    left.failed_runs += !program();
    if (reports_steps) {
      std::printf("to sweep: %ld ioctls, %ld packets\n", simulator_count("ioctls"),
                  simulator_count("packets"));
    }
    left.failed_runs += !program();
    // This gives back what the runtime has cached, of which the amount depends on timing.
    left.is_gpu_lost = hipDeviceReset() != hipSuccess;
    left.descriptors = open_descriptors();
    left.buffers = simulator_count("live_buffers");
  });
  return left;
}

void require_clean_end(bool (*program)()) {
  // Otherwise the number of queues, and so of buffers, depends on timing.
  setenv("GPU_MAX_HW_QUEUES", "1", 1);
  // Another process that looked for stale sockets would cost a descriptor for a moment.
  setenv("COXA_IPC_DIR", ".", 1);
  Leftovers troubled = run_twice(program, true), untroubled = run_twice(program, false);
  wait_until([] { return simulator_count("live_buffers") == 0; });
  REQUIRE(untroubled.failed_runs == 0);
  REQUIRE(troubled.descriptors <= untroubled.descriptors);
  // After a reset no call can free memory, so it goes only with the process.
  if (troubled.is_gpu_lost) return;
  // If no call reported the failure, it may have been the driver's refusal to free a buffer.
  REQUIRE(troubled.buffers <= untroubled.buffers + (troubled.failed_runs == 0));
}

}  // namespace

TEST_CASE("a typical program neither hangs, crashes nor leaks", "[coxa][simulated][sweep]") {
  require_clean_end(typical_program);
}

// HIP 5.2's structs for virtual memory changed within its soname.
#if HIP_VERSION_MAJOR >= 6
static bool maps_part_of_a_chunk() {
  constexpr size_t kPart = MiB;
  hipMemAllocationProp properties = {};
  properties.type = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, 0};
  hipMemAccessDesc writing = {properties.location, hipMemAccessFlagsProtReadWrite},
                   reading = {properties.location, hipMemAccessFlagsProtRead};
  hipMemGenericAllocationHandle_t chunk;
  void* range;
  int word = 0;
  Undo undo;

  if (hipMemCreate(&chunk, 2 * kPart, &properties, 0)) return false;
  undo.add([=] { return hipMemRelease(chunk); });
  if (hipMemAddressReserve(&range, kPart, 0, nullptr, 0)) return false;
  undo.add([=] { return hipMemAddressFree(range, kPart); });
  if (hipMemMap(range, kPart, 0, chunk, 0)) return false;
  undo.add([=] { return hipMemUnmap(range, kPart); });
  if (hipMemSetAccess(range, kPart, &writing, 1) || hipMemsetD32(range, 7, 1) ||
      hipMemSetAccess(range, kPart, &reading, 1) || hipMemcpy(&word, range, sizeof word, hipMemcpyDefault)) {
    return false;
  }
  REQUIRE(word == 7);
  return true;
}

TEST_CASE("partial and read-only mappings neither hang, crash nor leak",
          "[coxa][simulated][linux 6.12][sweep]") {
  require_clean_end(maps_part_of_a_chunk);
}
#endif
