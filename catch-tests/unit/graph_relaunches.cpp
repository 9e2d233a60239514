// An exec that is launched again and again, whose arguments then have memory of their own.
#include "graphs.h"

namespace {

constexpr int kKernels = 4;

hipGraph_t chain(hipStream_t stream, unsigned* hash, unsigned first) {
  return capture(stream, [&] {
    for (int i = 0; i < kKernels; i++) HIP_OK(launch(mix_in, one_thread(stream), hash, first + i));
  });
}

unsigned after_chain(unsigned hash, unsigned first) {
  for (int i = 0; i < kKernels; i++) hash = mixed(hash, first + i);
  return hash;
}

}  // namespace

TEST_CASE("queued launches keep their arguments through updates and the exec's destruction", "[coxa]") {
  const bool is_held_by_host = GENERATE(false, true);
  Stream stream;
  DeviceArray<unsigned> hash(std::vector<unsigned>{0});
  hipGraph_t graphs[] = {chain(stream, hash.get(), 0), chain(stream, hash.get(), 10),
                         chain(stream, hash.get(), 20)};
  hipGraphExec_t exec = instantiate(graphs[0]);
  auto host_gate = is_held_by_host ? std::make_unique<HostGate>(stream) : nullptr;
  KernelGate gate(stream);
  unsigned expected = 0;
  for (int version = 0; version < 3; version++) {
    hipGraphNode_t node;
    hipGraphExecUpdateResult result;
    HIP_OK(hipGraphExecUpdate(exec, graphs[version], &node, &result));
    for (int i = 0; i < 3; i++) {
      HIP_OK(hipGraphLaunch(exec, stream));
      expected = after_chain(expected, 10 * version);
    }
  }
  HIP_OK(hipGraphExecDestroy(exec));
  host_gate.reset(), gate.open();
  HIP_OK(hipStreamSynchronize(stream));
  REQUIRE(hash.read()[0] == expected);
}

TEST_CASE("a launch in another stream follows the last launch, and not the work behind that", "[coxa]") {
  Stream first, second;
  DeviceArray<unsigned> hash(std::vector<unsigned>{0});
  hipGraphExec_t exec = instantiate(chain(first, hash.get(), 0));
  unsigned expected = 0;
  for (int round = 0; round < 3; round++) {
    KernelGate before(first);
    HIP_OK(hipGraphLaunch(exec, first));
    KernelGate behind(first);
    HIP_OK(hipGraphLaunch(exec, second));
    REQUIRE(hipStreamQuery(second) == hipErrorNotReady);
    before.open();
    HIP_OK(hipStreamSynchronize(second));
    expected = after_chain(after_chain(expected, 0), 0);
  }
  REQUIRE(hash.read()[0] == expected);
}
