// The memory that graphs allocate.
#include <hip/hip_version.h>

#include <deque>
#include <set>

#include "graphs.h"
#include "support/pools.h"
#include "support/process.h"

#if HIP_VERSION_MAJOR >= 6
namespace {

using Nodes = std::vector<hipGraphNode_t>;

uint64_t graph_memory(hipGraphMemAttributeType which) {
  uint64_t value;
  HIP_OK(hipDeviceGetGraphMemAttribute(0, which, &value));
  return value;
}

void require_within_a_quarter() {
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemHigh) <= graph_memory(hipGraphMemAttrUsedMemHigh) / 4 * 5);
}

struct AllocationNode {
  AllocationNode(hipGraph_t graph, const Nodes& after, size_t bytes) {
    hipMemAllocNodeParams parameters = {};
    parameters.poolProps = pool_properties();
    parameters.bytesize = bytes;
    HIP_OK(hipGraphAddMemAllocNode(&node, graph, after.data(), after.size(), &parameters));
    address = parameters.dptr;
  }
  hipGraphNode_t node;
  void* address;
};

hipGraphNode_t add_free(hipGraph_t graph, const AllocationNode& allocation) {
  hipGraphNode_t node;
  HIP_OK(hipGraphAddMemFreeNode(&node, graph, &allocation.node, 1, allocation.address));
  return node;
}

// A graph with one temporary on each of two branches.
hipGraphExec_t two_branches(Temporaries& temporaries, size_t bytes) {
  Stream main, side;
  Event event;
  hipGraph_t graph = capture(main, [&] {
    HIP_OK(hipEventRecord(event, main));
    HIP_OK(hipStreamWaitEvent(side, event, 0));
    auto first = temporaries.make(bytes / 2, main);
    auto second = temporaries.make(bytes / 2, side);
    temporaries.free(first, main);
    temporaries.free(second, side);
    HIP_OK(hipEventRecord(event, side));
    HIP_OK(hipStreamWaitEvent(main, event, 0));
  });
  hipGraphExec_t exec = instantiate(graph);
  HIP_OK(hipGraphDestroy(graph));
  return exec;
}

}  // namespace

TEST_CASE("a graph's temporaries that follow each other have the same memory", "[coxa]") {
  Stream stream;
  Temporaries temporaries(100);
  run(instantiate(capture(stream, [&] {
    for (int layer = 0; layer < 100; layer++) temporaries.free(temporaries.make(256 * MiB, stream), stream);
  })));
  temporaries.require_intact();
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemHigh) == 256 * MiB);
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemCurrent) == 0);
}

TEST_CASE("a graph's growing temporaries take little more than their peak", "[coxa]") {
  Stream stream;
  for (size_t overlap : {0, 1, 2, 4}) {
    Temporaries temporaries(50);
    run(instantiate(capture(stream, [&] {
      std::deque<Temporaries::Block> live;
      for (size_t layer = 1; layer <= 50; layer++) {
        live.push_back(temporaries.make(layer * (4 * MiB + 4), stream));
        if (live.size() <= overlap) continue;
        temporaries.free(live.front(), stream);
        live.pop_front();
      }
      for (auto block : live) temporaries.free(block, stream);
    })));
    temporaries.require_intact();
    require_within_a_quarter();
  }
}

TEST_CASE("an allocation node reuses only what is freed before it", "[coxa]") {
  hipGraph_t graph = new_graph();
  AllocationNode first(graph, {}, MiB);
  hipGraphNode_t freed = add_free(graph, first);
  REQUIRE(AllocationNode(graph, {}, MiB).address != first.address);
  REQUIRE(AllocationNode(graph, {first.node}, MiB).address != first.address);

  hipGraphNode_t near, far, refused;
  HIP_OK(hipGraphAddEmptyNode(&near, graph, nullptr, 0));
  HIP_OK(hipGraphAddEmptyNode(&far, graph, &near, 1));
  HIP_OK(hipGraphAddDependencies(graph, &freed, &near, 1));
  AllocationNode heir(graph, {far}, MiB);
  REQUIRE(heir.address == first.address);
  REQUIRE(AllocationNode(graph, {far}, MiB).address != first.address);
  add_free(graph, heir);
  HIP_FAILS(hipGraphAddMemFreeNode(&refused, graph, nullptr, 0, heir.address), hipErrorInvalidValue);
}

TEST_CASE("layers of parallel branches reuse the addresses of the layer before", "[coxa]") {
  hipGraph_t graph = new_graph();
  Nodes layer_before;
  std::set<void*> all;
  for (int layer = 0; layer < 5; layer++) {
    Nodes frees;
    std::set<void*> addresses;
    for (int branch = 0; branch < 40; branch++) {
      AllocationNode allocation(graph, layer_before, MiB);
      addresses.insert(allocation.address);
      frees.push_back(add_free(graph, allocation));
    }
    REQUIRE(addresses.size() == 40);
    all.insert(addresses.begin(), addresses.end());
    layer_before = frees;
  }
  REQUIRE(all.size() == 40);
}

TEST_CASE("an allocation that outlives its launch keeps only its own memory", "[coxa]") {
  Stream stream;
  Temporaries temporaries(2);
  Temporaries::Block output;
  hipGraph_t graph = capture(stream, [&] {
    temporaries.free(temporaries.make(256 * MiB, stream), stream);
    output = temporaries.make(KiB, stream);
  });
  hipGraphExec_t exec;
  HIP_OK(hipGraphInstantiateWithFlags(&exec, graph, hipGraphInstantiateFlagAutoFreeOnLaunch));
  for (int round = 0; round < 3; round++) {
    run(exec);
    REQUIRE(graph_memory(hipGraphMemAttrUsedMemCurrent) == KiB);
    REQUIRE(graph_memory(hipGraphMemAttrReservedMemCurrent) <= 4 * MiB);
  }
  HIP_OK(hipGraphExecDestroy(exec));
  HIP_OK(hipGraphDestroy(graph));
  temporaries.free(output, stream);
  temporaries.require_intact();
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemCurrent) == 0);
}

TEST_CASE("graphs that follow each other in a busy stream hand their memory on", "[coxa][gfx908]") {
  Stream stream;
  Temporaries temporaries(2 * 20);
  std::vector<hipGraphExec_t> execs(20);
  for (auto& exec : execs) exec = two_branches(temporaries, 4 * GiB);
  KernelGate gate(stream);
  for (int round = 0; round < 3; round++)
    for (hipGraphExec_t exec : execs) HIP_OK(hipGraphLaunch(exec, stream));
  gate.open();
  temporaries.require_intact();
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemHigh) == 4 * GiB);
}

TEST_CASE("many small graphs between large ones do not keep those from handing their memory on",
          "[coxa][gfx908]") {
  Stream stream;
  Temporaries temporaries(2 * 330);
  KernelGate gate(stream);
  for (int count = 0; count < 330; count++)
    HIP_OK(hipGraphLaunch(two_branches(temporaries, count % 30 ? KiB : 256 * MiB), stream));
  gate.open();
  temporaries.require_intact();
  require_within_a_quarter();
}

TEST_CASE("a launch on a full GPU waits for the graphs of other streams", "[coxa][gfx908][simulated]") {
  Stream streams[3];
  Temporaries temporaries(2 * 9);
  size_t bytes = free_memory() / MiB / 5 * 2 * MiB;
  for (hipStream_t stream : streams) HIP_OK(delay(stream, 100));
  for (int count = 0; count < 9; count++)
    HIP_OK(hipGraphLaunch(two_branches(temporaries, bytes), streams[count % 3]));
  temporaries.require_intact();
}

TEST_CASE("a graph that is destroyed while it runs gives its memory back afterwards", "[coxa]") {
  Stream stream;
  Temporaries temporaries(2);
  hipGraphExec_t exec = two_branches(temporaries, 8 * MiB);
  KernelGate gate(stream);
  HIP_OK(hipGraphLaunch(exec, stream));
  HIP_OK(hipGraphExecDestroy(exec));
  HIP_OK(hipDeviceGraphMemTrim(0));
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemCurrent) == 8 * MiB);
  gate.open();
  temporaries.require_intact();
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemCurrent) == 0);
}

TEST_CASE("a program that only polls gets the memory of graphs and pools back", "[coxa]") {
  Stream stream;
  hipMemPool_t pool = new_pool(0);
  Temporaries in_graph(2), in_pool(1, pool);
  HIP_OK(hipGraphLaunch(two_branches(in_graph, 256 * MiB), stream));
  in_pool.free(in_pool.make(256 * MiB, stream), stream);
  while (hipStreamQuery(stream) == hipErrorNotReady) sleep_ms(1);
  REQUIRE(graph_memory(hipGraphMemAttrReservedMemCurrent) == 0);
  REQUIRE(attribute(pool, hipMemPoolAttrReservedMemCurrent) == 0);
}

TEST_CASE("a graph's second instance waits for the first, which has the same addresses", "[coxa]") {
  Stream first, second;
  Temporaries temporaries(1);
  hipGraph_t graph = capture(first, [&] { temporaries.free(temporaries.make(MiB, first), first); });
  hipGraphExec_t exec = instantiate(graph);
  KernelGate gate(first);
  HIP_OK(hipGraphLaunch(exec, first));
  HIP_OK(hipGraphExecDestroy(exec));
  HIP_OK(hipGraphLaunch(instantiate(graph), second));
  sleep_ms(50);
  HIP_FAILS(hipStreamQuery(second), hipErrorNotReady);
  gate.open();
  temporaries.require_intact();
}
#endif
